"""The manual's relative links must point to existing files and headings."""

import re

import pytest

from tests.packaging.artifacts import REPOSITORY

PAGE_PATHS = sorted(path for pattern in ("*.md", "docs/*.md", "roles/*/*.md") for path in REPOSITORY.glob(pattern))


def list_anchors(page_path):
    """Return the anchors that GitHub generates for the headings of a Markdown file."""
    prose = re.sub(r"^```.*?^```", "", page_path.read_text(), flags=re.M | re.S)
    return [re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in re.findall(r"^#+ (.*)", prose, re.M)]


@pytest.mark.parametrize("page_path", PAGE_PATHS, ids=lambda path: str(path.relative_to(REPOSITORY)))
def test_relative_links_resolve(page_path):
    for link in re.findall(r"\]\(([^):]+)\)", page_path.read_text()):
        relative_path, _separator, anchor = link.partition("#")
        target_path = page_path.parent / relative_path if relative_path else page_path
        assert target_path.exists(), link
        assert not anchor or anchor in list_anchors(target_path), link

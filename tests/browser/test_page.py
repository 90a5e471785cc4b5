"""The HTML report in headless Chromium, which must be on PATH. Screenshots are saved in pytest's tmp_path."""

import os
import shutil

import pytest
from playwright.sync_api import sync_playwright

from plugins.plugin_utils._model.primitives.problem import Problem
from plugins.plugin_utils._model.primitives.problem_codes import ProblemCode
from plugins.plugin_utils._report.document import write_reports
from tests.reports import (
    add_audit_data,
    make_fleet_report,
    make_hostile_report,
    make_node_report,
    make_report,
    mark_done,
)

# Playwright adds --headless and an empty profile; these disable Chromium's background network requests.
CHROMIUM_FLAGS = (
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--host-resolver-rules=MAP * ~NOTFOUND",
)


@pytest.fixture(scope="module")
def browser():
    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    assert chromium, "Install Chromium: on Debian, apt-get install chromium"
    with sync_playwright() as playwright:
        # Chromium's sandbox does not run as root.
        yield playwright.chromium.launch(
            executable_path=chromium, args=CHROMIUM_FLAGS, chromium_sandbox=os.geteuid() != 0
        )


@pytest.fixture
def open_report(browser, tmp_path):
    """Yield a function that opens a report and asserts that it loads no other URL and fits the viewport width."""
    pages = []

    def open_report(report, width=1200, **options):
        url = write_reports(report, tmp_path)[1].as_uri()
        page, requests = browser.new_page(viewport={"width": width, "height": 1400}, **options), []
        pages.append(page)
        page.on("request", lambda request: requests.append(request.url))
        page.goto(url)
        page.screenshot(path=tmp_path / f"page{len(pages)}.png")
        assert requests == [url]
        assert page.evaluate("document.documentElement.scrollWidth") <= width
        return page

    yield open_report
    for page in pages:
        page.close()


def test_findings_are_the_first_section_and_sorted_by_severity(open_report):
    problems = [
        Problem(ProblemCode.BAD_VALUE, "Cause.", "Remedy.", host="a", severity=severity)
        for severity in ("note", "error", "warning")
    ]
    page = open_report(make_report([make_node_report("a")], problems))
    assert page.locator("h2").first.inner_text() == "Findings"
    assert page.locator(".problem-group .tag").all_inner_texts() == ["Error", "Warning", "Note"]


def test_bar_segments_are_proportional_to_capacity(open_report):
    page = open_report(make_report([make_node_report("a", memory_kib=8 * 2**20)]))
    bar = page.locator(".bar").last
    bar_box = bar.bounding_box()
    for part, mebibytes in {"system": 512, "kube": 1024, "eviction": 100, "allocatable": 6556}.items():
        assert bar.locator(f".{part}").bounding_box()["width"] == pytest.approx(
            bar_box["width"] * mebibytes / 8192, abs=1
        )
    assert bar.locator(".usage-marker").bounding_box()["x"] - bar_box["x"] == pytest.approx(
        bar_box["width"] * 700 / 8192, abs=1
    )


def test_rollout_shows_each_outcome_and_duration(open_report):
    nodes = [
        mark_done(make_node_report("a")),
        make_node_report("b", outcome="reverted", seconds=75, detail="kubelet: bad flag"),
        make_node_report("c"),
    ]
    page = open_report(make_report(nodes, playbook="rollout", applied=True))
    rows = [" ".join(row.split()) for row in page.locator(".nodes tbody tr").all_inner_texts()]
    assert rows[0].startswith("b 1 drain reverted 1m15s")
    assert rows[1] == "kubelet: bad flag"
    assert rows[2] == "a 1 drain done 12s cpu memory 3800m 15902404Ki 3900m 14329540Ki 3900m 14329540Ki"
    assert "not started" in rows[3]


def test_audit_fits_a_narrow_viewport(open_report):
    text = open_report(make_report([add_audit_data(make_node_report("a"))], playbook="audit"), width=400).inner_text(
        "main"
    )
    assert "not reserved" in text
    assert "1000, expected 997" in text


@pytest.mark.parametrize("fields", [{}, {"playbook": "rollout", "applied": True}, {"playbook": "audit"}])
def test_hostile_text_is_escaped(open_report, fields):
    page = open_report(make_hostile_report(**fields))
    assert page.locator("script, img").count() == 0
    text = page.text_content("body")
    assert '<script>document.title="run"</script><img src=x>{{ 7*7 }}\\x1b' in text
    assert text.replace("\n", "").isprintable()


def test_dark_color_scheme_does_not_apply_to_print(open_report, tmp_path):
    page = open_report(make_report([make_node_report("a"), make_node_report("b", cpus=8)]), color_scheme="dark")
    background_script = "getComputedStyle(document.body).backgroundColor"
    assert page.evaluate(background_script) == "rgb(15, 19, 24)"
    page.emulate_media(media="print")
    assert page.evaluate(background_script) == "rgb(255, 255, 255)"


def test_large_fleet_lists_every_node_in_collapsed_sections(open_report):
    page = open_report(make_fleet_report(5000, playbook="rollout", applied=True))
    assert page.locator(".nodes tbody tr").count() == 5000
    assert page.evaluate("document.documentElement.scrollHeight") < 15000
    page.get_by_text("Nodes 4601 to 5000").click()
    assert page.locator(".nodes tbody tr").last.is_visible()

"""Checks of the release tarball with Galaxy's importer and the Ansible ecosystem's linters."""

import re
import sys
import tarfile
from importlib.metadata import version

import pytest
import yaml

from tests.packaging.artifacts import (
    REPOSITORY,
    build_environment,
    build_tarball,
    install_collection,
    list_source_files,
    run_command,
)

SHIPPED_DIRECTORIES = ("docs/", "meta/", "playbooks/", "plugins/", "roles/")
SHIPPED_FILES = {"CHANGELOG.rst", "COPYING", "README.md", "changelogs/changelog.yaml", "requirements.txt"}
PLUGIN_TYPES = ("module", "filter", "lookup")
PUBLIC_PLUGINS = {"allocatable", "drain", "kubelet_config", "node_facts", "qos", "qos_info", "reservation"}
# The other sanity tests download a script to create their virtualenv.
OFFLINE_SANITY_TESTS = (
    *("action-plugin-docs", "compile", "empty-init", "ignores", "line-endings", "no-assert", "no-get-exception"),
    *("no-illegal-filenames", "no-smart-quotes", "pslint", "replace-urlopen", "shebang", "shellcheck", "symlinks"),
    *("use-argspec-type-path", "use-compat-six"),
)


@pytest.fixture(scope="module")
def tarball(tmp_path_factory):
    return build_tarball(tmp_path_factory.mktemp("tarball"))


@pytest.fixture(scope="module")
def collections_path(tarball, tmp_path_factory):
    path = tmp_path_factory.mktemp("installed") / "collections"
    install_collection(tarball, path, "linters")
    return path


@pytest.fixture
def run_linter(collections_path):
    """A function that runs a linter in the installed collection and returns its output."""
    env = build_environment("linters", ANSIBLE_COLLECTIONS_PATH=collections_path)
    return lambda *command: run_command(
        *command, cwd=collections_path / "ansible_collections/headroom/kubelet", env=env
    )


def test_tarball_contains_exactly_the_shipped_files(tarball):
    with tarfile.open(tarball) as archive:
        actual_files = {member.name for member in archive if not member.isdir()}
    source_files = {name for name in list_source_files() if name.startswith(SHIPPED_DIRECTORIES)}
    assert actual_files == source_files | SHIPPED_FILES | {"FILES.json", "MANIFEST.json"}


def test_galaxy_importer_reports_no_errors_or_warnings(tarball, tmp_path):
    (tmp_path / "importer.cfg").write_text("[galaxy-importer]\nOFFLINE_ANSIBLE_LINT = True\n")
    env = build_environment("linters", GALAXY_IMPORTER_CONFIG=tmp_path / "importer.cfg")
    output = run_command("python", "-m", "galaxy_importer.main", tarball, cwd=tmp_path, env=env)
    # galaxy-importer exits with status 0 even after an error.
    assert not re.search(r"^(ERROR|WARNING)", output, re.MULTILINE), output
    assert "Importer processing completed successfully" in output


def test_plugin_docs_pass_antsibull_lint(run_linter):
    run_linter("antsibull-docs", "lint-collection-docs", "--plugin-docs", "--validate-collection-refs=self", ".")


def test_offline_sanity_tests_pass(run_linter):
    python_option = f"--python={sys.version_info.major}.{sys.version_info.minor}"
    run_linter("ansible-test", "sanity", "--local", python_option, *(f"--test={name}" for name in OFFLINE_SANITY_TESTS))


def test_every_plugin_is_either_public_or_marked_private(run_linter):
    listing = "".join(
        run_linter("ansible-doc", "--list", f"--type={kind}", "headroom.kubelet") for kind in PLUGIN_TYPES
    )
    summaries = dict(re.findall(r"^headroom\.kubelet\.(\w+) +(.*)", listing, re.MULTILINE))
    private_plugins = {name for name, summary in summaries.items() if name.startswith("_") and "private" in summary}
    assert summaries.keys() - private_plugins == PUBLIC_PLUGINS


def test_changelog_passes_lint_and_lists_the_current_version():
    for command in (("lint",), ("lint-changelog-yaml", "--strict", "changelogs/changelog.yaml")):
        run_command("antsibull-changelog", *command, cwd=REPOSITORY, env=build_environment("linters"))
    release = yaml.safe_load((REPOSITORY / "galaxy.yml").read_text())["version"]
    assert f"\nv{release}\n" in (REPOSITORY / "CHANGELOG.rst").read_text()


def test_execution_environment_requires_the_kubernetes_client(run_linter, collections_path):
    assert "kubernetes>=" in run_linter("ansible-builder", "introspect", collections_path)


def test_installed_versions_are_the_declared_minimums():
    requires_ansible = yaml.safe_load((REPOSITORY / "meta/runtime.yml").read_text())["requires_ansible"]
    assert version("ansible-core").startswith(requires_ansible.removeprefix(">=").removesuffix("0"))
    assert f"kubernetes>={version('kubernetes').rpartition('.')[0]}." in (REPOSITORY / "requirements.txt").read_text()
    assert sys.version.startswith((REPOSITORY / ".python-version").read_text().strip())

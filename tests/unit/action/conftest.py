import os
import sys

import pytest

from tests.packaging.artifacts import REPOSITORY, run_command


@pytest.fixture
def run_playbook(tmp_path):
    """Run a playbook's text for the host localhost, which SSH can't reach. Return the output, or fail with it."""
    (tmp_path / "ansible_collections/headroom").mkdir(parents=True)
    (tmp_path / "ansible_collections/headroom/kubelet").symlink_to(REPOSITORY)
    env = os.environ | {"ANSIBLE_COLLECTIONS_PATH": str(tmp_path), "ANSIBLE_SSH_EXECUTABLE": "/bin/false"}

    def run_playbook(text, *arguments):
        (tmp_path / "play.yml").write_text(text)
        command = (
            "timeout",
            "--signal=KILL",
            "30",
            sys.executable,
            "-m",
            "ansible",
            "playbook",
            "-i",
            "localhost,",
            "play.yml",
        )
        return run_command(*command, *arguments, cwd=tmp_path, env=env)

    return run_playbook

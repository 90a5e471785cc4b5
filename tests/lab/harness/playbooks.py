"""Running ansible-playbook on the lab."""

import json
import subprocess
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from .watcher.run_watcher import RunWatcher

READ_ONLY_PLAYBOOKS = ("plan", "audit")
CHANGING_PLAYBOOKS = ("rollout", "rollback")


@dataclass
class PlaybookResult:
    """The exit status, output and report of a finished ansible-playbook run."""

    rc: int
    output: str
    report_path: Path

    @cached_property
    def report(self) -> dict[str, Any]:
        """The parsed JSON report."""
        assert self.report_path.exists(), f"The run wrote no {self.report_path.name}:\n{self.output}"
        return json.loads(self.report_path.read_text())


class PlaybookProcess(subprocess.Popen):
    """A running ansible-playbook, with its own working directory and process group.

    `variables` are those that `arguments` set. A watcher records the cluster during each run that may change it.
    """

    def __init__(
        self,
        playbook: str | Path,
        arguments: list[str],
        variables: Mapping[str, object],
        cwd: Path,
        environment: dict[str, str],
    ) -> None:
        is_file = Path(playbook).suffix in (".yml", ".yaml")
        name = Path(playbook).stem if is_file else str(playbook).rpartition(".")[2]
        target = Path(playbook).resolve() if is_file else f"headroom.kubelet.{name}"
        self.cwd = cwd
        report_directory = cwd / str(variables.get("kubelet_reservation_report_dir", "headroom-reports"))
        self._report_path = report_directory / f"{name}.json"
        self._watcher = None if not is_file and name in READ_ONLY_PLAYBOOKS else RunWatcher(variables)
        # A file, because workers that outlive a killed playbook would hold a pipe open.
        self._log_path = cwd / "output.log"
        with self._log_path.open("w") as log_file:
            super().__init__(
                ["ansible-playbook", target, *arguments],
                cwd=cwd,
                env=environment,
                stdin=subprocess.DEVNULL,
                stdout=log_file,
                stderr=subprocess.STDOUT,
                start_new_session=True,
            )

    @property
    def output(self) -> str:
        """The standard output and standard error so far."""
        return self._log_path.read_text(errors="replace")

    def wait_for_result(self, timeout: float = 600) -> PlaybookResult:
        """Wait for the process to exit. Raise `subprocess.TimeoutExpired` after `timeout` seconds.

        Raise AssertionError if a rollout or rollback has exited 0 and the watcher finds damage.
        """
        result = PlaybookResult(self.wait(timeout), self.output, self._report_path)
        # A playbook file that applies the role is recognised by the role's report.
        report_paths = [self._report_path.with_stem(name) for name in CHANGING_PLAYBOOKS]
        try:
            if self._watcher and result.rc == 0:
                for path in filter(Path.exists, report_paths):
                    self._watcher.assert_no_damage(json.loads(path.read_text()), result.output)
        finally:
            self.close_watcher()
        return result

    def close_watcher(self) -> None:
        """Stop recording the cluster."""
        if self._watcher:
            self._watcher.close()
            self._watcher = None

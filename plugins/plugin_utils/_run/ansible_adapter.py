"""The only module of `_run` that uses the underscore attributes of an Ansible action.

Ansible documents most of them for action plugins, and offers no other way to run a module or a command from one.
`test_ansible_adapter.py` fails when one of them changes.
"""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from ansible.errors import AnsibleError
from ansible.plugins.action import ActionBase
from ansible.utils.display import Display

from .._conversion import to_plain


@dataclass(frozen=True)
class TaskContext:
    """One task on one host: its variables, and its connection."""

    action: ActionBase
    variables: dict[str, Any]

    @property
    def host(self) -> str:
        return str(to_plain(self.variables["inventory_hostname"]))

    @property
    def check_mode(self) -> bool:
        return bool(self.action._task.check_mode)

    @property
    def diff_mode(self) -> bool:
        return bool(self.action._task.diff)

    @property
    def strategy(self) -> str:
        """The play's strategy, without its collection."""
        return str(self.action._task.get_play().strategy).rpartition(".")[2]

    def evaluate_template(self, value: object) -> Any:
        """Return `value` with its Jinja expressions evaluated, as JSON types. Raises AnsibleError."""
        return to_plain(self.action._templar.template(value))

    def load_yaml(self, path: str) -> object:
        """Parse the file at `path` as `include_tasks` does, which decrypts a vault. Raises AnsibleError."""
        return self.action._loader.load_from_file(path)

    def execute_module(self, name: str, arguments: Mapping[str, str]) -> dict[str, Any]:
        """Run a module on the host, and keep its arguments and its result out of the output of `-vvv`.

        The task's own `no_log` would also hide our messages, so it is set on the connection alone. Raises AnsibleError.
        """
        play_context = self.action._connection._play_context
        original_no_log = play_context.no_log
        # Only where it is needed, since it also hides why a connection failed.
        play_context.no_log = original_no_log or Display().verbosity >= 3
        try:
            return dict(self.action._execute_module(name, dict(arguments), task_vars=self.variables))
        finally:
            play_context.no_log = original_no_log

    @contextmanager
    def use_own_temporary_directory(self) -> Iterator[None]:
        """Stop using the task's directory on the host, which Ansible removes when the task ends."""
        self.action._connection._shell.tmpdir = None
        try:
            yield
        finally:
            self.action.cleanup()

    def execute_command(self, command: str, stdin: bytes | None = None, *, become: bool = True) -> str:
        """Run a shell command on the host and return its output. Raises AnsibleError unless it exits with 0."""
        result = self.action._low_level_execute_command(command, sudoable=become, in_data=stdin)
        if result["rc"]:
            raise AnsibleError(result["stderr"] or result["stdout"])
        return str(result["stdout"])

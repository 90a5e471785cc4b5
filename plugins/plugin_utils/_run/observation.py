"""Start a run, and read one host and its variables."""

import getpass
import hashlib
import os
import socket
import uuid
from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from ansible.errors import AnsibleError

from .._cluster.relay_server import start_relay
from .._conversion import to_plain
from .._model.inputs.options import (
    HOOKS,
    RUN_VARIABLES,
    VARIABLES,
    HostOptions,
    check_variable_names,
    parse_host_options,
    parse_run_options,
)
from .._model.planning.observation import Observation
from .._model.planning.report import Playbook
from .._model.planning.run_setup import build_initial_report
from .._model.primitives.parsing import parse_all, reject_value
from .._model.primitives.problem import PREFIX, Problem, ProblemError
from .._model.primitives.problem_codes import ProblemCode
from . import run_state
from .ansible_adapter import TaskContext
from .live_report import start_report_writer
from .node_client import NodeClient, NodeOperationError
from .reporting import DEFAULT_REPORT_DIR, has_report


def _start_api_relay(task: TaskContext, api_host: str) -> str:
    """Start the relay and return its socket's path. `task` must be delegated to `api_host`."""
    if api_host not in task.variables["groups"]["all"]:
        remedy = "Name a control-plane host of the inventory."
        reject_value(f"{PREFIX}api_host", api_host, "which is not in the inventory", remedy)
    host_variables = task.variables["ansible_delegated_vars"][api_host]
    interpreter = str(task.evaluate_template(host_variables.get("ansible_python_interpreter", "auto")))
    socket_path = run_state.get_state_directory() / "api"
    start_relay(
        lambda command, stdin: task.execute_command(command, stdin).encode(),
        "python3" if interpreter.startswith("auto") else interpreter,
        str(task.evaluate_template(task.variables[f"{PREFIX}kubeconfig"]) or ""),
        socket_path,
        os.getppid(),
    )
    return str(socket_path)


def begin_run(task: TaskContext, playbook: Playbook, api_host: str) -> None:
    """Reset the run's state, store its RunInfo, and start the report writer and, for an `api_host`, the API relay."""
    run_state.clear_state()
    holder = f"{getpass.getuser()}@{socket.gethostname()} pid {os.getppid()} {playbook} {uuid.uuid4().hex[:6]}"
    changes_nodes = playbook in ("rollout", "rollback") and not task.check_mode
    run_info = run_state.RunInfo(playbook, changes_nodes, datetime.now(UTC), os.getppid(), holder)
    try:
        run_info = replace(run_info, relay_socket=_start_api_relay(task, api_host) if api_host else "")
    except ProblemError as error:
        run_info = replace(run_info, problems=error.problems)
    with suppress(AnsibleError):  # The host's observation reports a variable that can't be evaluated.
        directory = str(task.evaluate_template(task.variables[f"{PREFIX}report_dir"]) or DEFAULT_REPORT_DIR).strip()
        if has_report(playbook, directory):
            run_info = replace(run_info, earlier_report_directory=directory)
            run_state.PLANNED_REPORT.put((build_initial_report(playbook, run_info.started, ()), directory))
    run_state.RUN_INFO.put(run_info)
    start_report_writer(run_info)


def read_variables(task: TaskContext) -> dict[str, Any]:
    """Return the host's value of each role variable, by its name without the prefix. Raises ProblemError."""

    def evaluate_variable(variable: str, value: object) -> object:
        try:
            return task.evaluate_template(value)
        except AnsibleError as error:
            message = f"{variable} can't be evaluated: {error}"
            raise ProblemError(Problem(ProblemCode.BAD_VALUE, message, variable=variable)) from error

    return parse_all(
        {name: (evaluate_variable, PREFIX + name, task.variables.get(PREFIX + name)) for name in VARIABLES}
    )


def _resolve_hooks(task: TaskContext, options: HostOptions) -> HostOptions:
    """Return `options` with the hooks' absolute paths and digests.

    Each file is parsed now, so that no error waits for a drained node.
    """

    def resolve_hook(variable: str, name: Any) -> str:
        candidates = [Path(base, os.path.expanduser(name)) for base in (task.variables["playbook_dir"], Path.cwd())]
        path = next((str(candidate) for candidate in candidates if candidate.is_file()), None)
        if path is None:
            remedy = "Give a path relative to the playbook or to the working directory."
            reject_value(variable, name, "and there is no such file", remedy)
        try:
            tasks = task.load_yaml(path)
        except AnsibleError as error:
            reject_value(variable, name, f"which can't be read: {error}", "Fix the file.")
        if not isinstance(tasks, list) or not all(isinstance(item, Mapping) and "hosts" not in item for item in tasks):
            reject_value(variable, name, "which is not a list of tasks", "Give a file that include_tasks accepts.")
        return path

    hooks = {hook: (resolve_hook, PREFIX + hook, getattr(options, hook)) for hook in HOOKS if getattr(options, hook)}
    paths: dict[str, Any] = parse_all(hooks)
    digests = tuple((hook, hashlib.sha256(Path(path).read_bytes()).hexdigest()) for hook, path in paths.items())
    return replace(options, **paths, hook_digests=digests)


def read_other_hosts(task: TaskContext, hosts: Collection[str]) -> dict[str, str]:
    """Return the address of each inventory host that is not in `hosts`."""
    addresses = {name: name for name in sorted(set(to_plain(task.variables["groups"]["all"])) - set(hosts))}
    for name in addresses:
        with suppress(AnsibleError):
            addresses[name] = str(task.evaluate_template(task.variables["hostvars"][name].get("ansible_host", name)))
    return addresses


def observe_host(task: TaskContext, client: NodeClient) -> None:
    """Store the host's Observation. Errors become part of it, so that the plan reports all hosts' errors together."""
    run_info, host = run_state.RUN_INFO.get(), task.host
    problems = check_variable_names(task.variables)

    def collect_problems[T](function: Callable[[], T]) -> T | None:
        try:
            return function()
        except ProblemError as error:
            problems.extend(error.problems)
            return None

    address = task.evaluate_template(task.variables.get("ansible_host", host))
    observation = Observation(host, address, tuple(to_plain(task.variables["group_names"])))
    if values := collect_problems(lambda: read_variables(task)):
        groups = list(map(to_plain, task.variables["groups"]))
        observation = replace(
            observation,
            options=collect_problems(lambda: _resolve_hooks(task, parse_host_options(values))),
            run_options=collect_problems(lambda: parse_run_options(values, groups)),
            run_values={name: values[name] for name in RUN_VARIABLES},
        )
    try:
        reply = client.observe_node(
            pods=run_info.playbook == "audit",
            history=run_info.playbook == "rollback",
            after_monitoring=run_info.changes_nodes,
        )
        observation = replace(observation, raw=reply)
    except NodeOperationError as error:
        bare = not error.unreachable and client.has_no_kubelet_unit()
        observation = replace(observation, read_error=str(error), unreachable=error.unreachable, bare=bare)
    run_state.OBSERVATIONS.put(replace(observation, problems=tuple(problems)), host)

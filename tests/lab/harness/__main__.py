"""The lab's command-line interface."""

import argparse
import os
import sys
from collections.abc import Callable

from . import build, cluster, controller, hosts, optional_hosts
from .layout import get_host
from .process import LabError


def _exec_command(arguments: argparse.Namespace) -> None:
    controller.exec_in_namespace([arguments.program, *arguments.arguments])


def _exec_script(arguments: argparse.Namespace) -> None:
    command = hosts.build_shell_command(get_host(arguments.host), arguments.script)
    os.execvp(command[0], command)


def _build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="python -m tests.lab.harness", description="A real kubeadm cluster to test on."
    )
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    def add_command(name: str, summary: str, action: Callable[[argparse.Namespace], None]) -> argparse.ArgumentParser:
        subparser = commands.add_parser(name, help=summary, description=summary)
        subparser.set_defaults(action=action)
        return subparser

    build_parser = add_command(
        "build",
        "install the lab's packages and build its cached artifacts",
        lambda arguments: build.build_artifacts(benchmarks=arguments.bench),
    )
    build_parser.add_argument("--bench", action="store_true", help="also build the benchmarks' etcd")
    add_command("up", "create a cluster, replacing any existing one", lambda _: cluster.create_cluster())
    reset_parser = add_command(
        "reset", "restore the lab's initial state", lambda arguments: cluster.reset_cluster(arguments.workload)
    )
    reset_parser.add_argument(
        "--workload", action=argparse.BooleanOptionalAction, default=True, help="run the reference workload"
    )
    add_command("down", "remove the lab and keep the cache", lambda _: cluster.destroy_cluster())
    add_command("add-guest", "add a virtual machine with cgroup v2 as a Node", lambda _: optional_hosts.add_guest())
    add_command("remove-guest", "remove the virtual machine", lambda _: optional_hosts.remove_guest())
    add_command("add-control-planes", "add two control-plane Nodes", lambda _: optional_hosts.add_control_planes())
    add_command(
        "remove-control-planes",
        "remove the added control-plane Nodes",
        lambda _: optional_hosts.remove_control_planes(),
    )
    run_parser = add_command("run", "run a command in the lab's network namespace", _exec_command)
    run_parser.add_argument("program")
    run_parser.add_argument("arguments", nargs=argparse.REMAINDER)
    on_parser = add_command("on", "run a bash script on a host, as root", _exec_script)
    on_parser.add_argument("host", help="an inventory name or a Node name")
    on_parser.add_argument("script")
    return parser


def main() -> None:
    """Run the subcommand in `sys.argv`. Exit with a message on a `LabError`."""
    arguments = _build_parser().parse_args()
    if os.geteuid():
        sys.exit("lab: Network namespaces and nested containers need root. Run this with sudo.")
    try:
        arguments.action(arguments)
    except LabError as error:
        sys.exit(f"lab: {error}")


main()

"""A fake host in a temporary directory, which the real node code reads and the real model plans for.

Only systemd and the kubelet's process are simulated.
"""

import re
import tempfile
from contextlib import contextmanager
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from functools import cache
from itertools import count
from pathlib import Path
from types import SimpleNamespace

import pytest
import yaml

from plugins.module_utils._node import command, files, journal, kubelet, systemd, unloaded
from plugins.module_utils._node.host import read_host
from plugins.plugin_utils._model.host.host_parser import parse_machine
from plugins.plugin_utils._model.inputs.options import VARIABLES, parse_host_options, parse_run_options
from plugins.plugin_utils._model.kubelet.allocatable import compute_allocatable
from plugins.plugin_utils._model.kubelet.journal import JournalRecord
from plugins.plugin_utils._model.kubelet.state import Kubelet
from plugins.plugin_utils._model.objects.node import Node
from plugins.plugin_utils._model.objects.snapshot import ClusterSnapshot
from plugins.plugin_utils._model.planning.fleet_plan import RunContext, plan_fleet
from plugins.plugin_utils._model.planning.observation import Observation
from plugins.plugin_utils._model.planning.report import Report
from plugins.plugin_utils._model.primitives.problem import PREFIX, filter_errors
from plugins.plugin_utils._template import render_settings
from tests.packaging.artifacts import REPOSITORY
from tests.unit.trees import find_pid, load_recorded_tree, unpack_tree

MAIN = "/var/lib/kubelet/config.yaml"
ENV = "/etc/default/kubelet"
DROP_IN_DIRECTORY = "/etc/kubernetes/kubelet.conf.d"
DROP_IN = f"{DROP_IN_DIRECTORY}/zz-headroom.conf"
UNIT = "/etc/systemd/system/kubelet.service"
HEAD = "apiVersion: kubelet.config.k8s.io/v1beta1\nkind: KubeletConfiguration\n"
CONFIG = f"{HEAD}cgroupDriver: systemd\n# Ask Ops first.\nmaxPods: 110\nsyncFrequency: 0s\n"
KUBEADM = {
    MAIN: CONFIG,
    "/var/lib/kubelet/kubeadm-flags.env": 'KUBELET_KUBEADM_ARGS="--node-ip=10.0.0.1"\n',
    ENV: "KUBELET_EXTRA_ARGS=\n",
    UNIT: f"""[Service]
EnvironmentFile=/var/lib/kubelet/kubeadm-flags.env
EnvironmentFile={ENV}
ExecStart=/usr/bin/kubelet --config={MAIN} $KUBELET_KUBEADM_ARGS $KUBELET_EXTRA_ARGS
""",
}
_MINUTES = count()
"""Gives each run a later start time, so that change ids sort in the order of the runs."""


@cache
def _load_role_defaults():
    return yaml.safe_load((REPOSITORY / "roles/kubelet_reservation/defaults/main.yml").read_text())


def build_variables(**overrides):
    """Return the role's defaults with `overrides`, by name without the prefix."""
    return {name: _load_role_defaults().get(PREFIX + name) for name in VARIABLES} | overrides


@cache
def _read_machine():
    tree = load_recorded_tree("confined-v1")
    with tempfile.TemporaryDirectory() as root:
        raw = read_host(unpack_tree(tree, Path(root)), "/var/lib/kubelet", find_pid(tree, "kubelet"), [], pods=False)
    return raw | {"limits": {"memory": None, "quotas": [], "cpusets": []}, "storage": 100 * 2**30}


class Host:
    """A host with the files `texts`, by path. `child` is the kubelet's command if a supervisor starts it."""

    def __init__(self, root, texts=KUBEADM, *, name="w1", version="v1.34.3", child=""):
        self.root, self.name, self.version, self.child = root / name, name, version, child.split()
        self.journal, self.machine = [], _read_machine() | {"machine_id": f"machine-{name}", "boot_id": f"boot-{name}"}
        self.crashes = {"uptime": 3600.0, "crash_ages": []}
        self.resolve_path("/run/systemd/system").mkdir(parents=True)
        self.write({"/var/lib/kubelet/pods/.keep": "", **texts})
        self.restart()

    def resolve_path(self, path):
        """Return the real path of `path` on this host."""
        return self.root / str(path).lstrip("/")

    def write(self, texts):
        """Write each file of `texts`, or delete it if its text is None."""
        for path, text in texts.items():
            if text is None:
                self.resolve_path(path).unlink(missing_ok=True)
            else:
                self.resolve_path(path).parent.mkdir(parents=True, exist_ok=True)
                self.resolve_path(path).write_bytes(text.encode())

    @property
    def texts(self):
        """The content of every file, by path."""
        return {self._to_host_path(path): path.read_bytes().decode() for path in self.root.rglob("*") if path.is_file()}

    def _to_host_path(self, path):
        return f"/{path.relative_to(self.root)}"

    def _match_glob(self, pattern):
        return sorted(map(self._to_host_path, self.root.glob(pattern.lstrip("/"))))

    def _show_unit(self, name, properties):
        path, unit = f"/etc/systemd/system/{name}", dict.fromkeys(properties, "")
        if not self.resolve_path(path).exists():
            return unit | {"LoadState": "not-record", "MainPID": "0"}
        drop_ins = self._match_glob(f"{path}.d/*.conf")
        text = "\n".join(self.resolve_path(file).read_text() for file in (path, *drop_ins))
        return unit | {
            "LoadState": "loaded",
            "MainPID": "7",
            "FragmentPath": path,
            "DropInPaths": " ".join(drop_ins),
            "ExecStart": f"{{ argv[]={re.findall('^ExecStart=(.*)', text, re.M)[-1]} ; ignore_errors=no }}",
            "Environment": " ".join(re.findall("^Environment=(.*)", text, re.M)),
            "EnvironmentFiles": "\n".join(f"{file} (ignore_errors=yes)" for file in re.findall("File=(.*)", text)),
        }

    def find(self):
        """Return the result of the node's `find_kubelet` for this host."""
        read, text, drop_ins = files.read_base64, files.read_text, kubelet._list_drop_ins
        paths = {
            "exists": lambda path: self.resolve_path(path).exists(),
            "isdir": lambda path: self.resolve_path(path).is_dir(),
        }
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(files, "read_base64", lambda path: read(self.resolve_path(path)))
            patch.setattr(files, "read_text", lambda path: text(self.resolve_path(path)))
            patch.setattr(kubelet, "os", SimpleNamespace(path=SimpleNamespace(**vars(kubelet.os.path) | paths)))
            patch.setattr(kubelet, "glob", SimpleNamespace(glob=self._match_glob))
            patch.setattr(
                kubelet,
                "_list_drop_ins",
                lambda path: [self._to_host_path(Path(file)) for file in drop_ins(self.resolve_path(path))],
            )
            patch.setattr(
                systemd,
                "show_units",
                lambda names, *properties: {name: self._show_unit(name, properties) for name in names},
            )
            patch.setattr(kubelet, "_RESPAWN_TIMEOUT", 0)
            patch.setattr(command, "find_descendant", lambda pid, _name: pid)
            patch.setattr(command, "read_process_command", lambda _pid: self.child)
            record = kubelet.find_kubelet()
        return record and record | {
            "version": self.version,
            "edited": [],
            "unloaded": {"loaded_files": {}, "unknown_files": {}},
            "crashes": self.crashes,
            "error": "",
            "checkpoints": {},
        }

    @property
    def kubelet(self):
        """The model of the kubelet with the current files."""
        return Kubelet.from_node(self.find())

    def restart(self):
        """Simulate a kubelet restart: the Node reports the Allocatable that the current files give."""
        self.texts_at_start, running = self.texts, self.kubelet
        self.running_flags = running.flags
        capacity = parse_machine(self.machine, running.version, running.config).capacity
        self.node = Node(
            self.name,
            capacity={name: amount for name, amount in capacity.items() if name != "pid"},
            allocatable=compute_allocatable(capacity, running.config),
            version=self.version,
            machine_id=self.machine["machine_id"],
            boot_id=self.machine["boot_id"],
        )

    @contextmanager
    def simulate_history(self, record):
        """Give the node's code this host's journal, and the modification times of `record["edited"]`."""
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(journal, "RUN_DIR", self.resolve_path("/run/headroom"))
            patch.setattr(journal, "load_records", lambda: self.journal)
            patch.setattr(unloaded, "is_modified_since", lambda path, _since: path in record["edited"])
            patch.setattr(unloaded, "_has_lost_entry_since", lambda _directory, _since: False)
            patch.setattr(unloaded, "_find_edited_sources", lambda *_arguments: {})
            yield patch

    def observe(self, **overrides):
        """Return this host's observation under the role's defaults and `overrides`."""
        record, texts = self.find(), self.texts
        record["edited"] = [
            path for path in record["files"] if texts.get(path) not in (None, self.texts_at_start.get(path))
        ]
        record["running_flags"] = self.running_flags
        with self.simulate_history(record):
            record["unloaded"] = unloaded.find_unloaded_changes(record, {})
        raw = {"host": self.machine, "kubelet": record, "journal": self.journal, "node_name": self.name}
        return Observation(self.name, options=parse_host_options(build_variables(**overrides)), raw=raw)


class Run:
    """The plan of a rollout, or of a rollback if `undo` is a change id or is empty for the latest change."""

    def __init__(self, *hosts, undo=None, changing=True, **overrides):
        self.hosts, self.kind = hosts, "rollout" if undo is None else "rollback"
        self.observations = {host.name: host.observe(**overrides) for host in hosts}
        snapshot = ClusterSnapshot({host.name: host.node for host in hosts})
        now = datetime(2026, 1, 1, tzinfo=UTC) + timedelta(minutes=next(_MINUTES))
        report = Report(self.kind, False, now.isoformat(), "", "the cluster", (), ())
        options = parse_run_options(build_variables(change_id=undo, **overrides), ["all"])
        fleet = plan_fleet(
            report, self.observations, snapshot, options, render_settings, RunContext(changing, 5, now, now)
        )
        self.report, self.plans, self.id, self.digest = fleet.report, fleet.plans, fleet.change_id, fleet.report.digest
        self.fleet_plan = fleet
        self.actions = [plan.action for plan in self.plans.values()]
        self.problems = {problem.code: problem for problem in self.report.problems}
        self.plan = self.plans.get(hosts[0].name)

    def apply(self, *only, state="proved"):
        """Simulate a node update that reaches the journal state `state`, on the hosts in `only` or on all."""
        assert not filter_errors(self.report.problems)
        for host in only or self.hosts:
            plan = self.plans[host.name]
            if plan.action == "none":
                continue
            record = JournalRecord(self.id, self.kind, entry=plan.entry, settings=plan.settings or {}, edits=plan.edits)
            record = replace(record, obsolete_directories=plan.proposal.obsolete_directories)
            directories = {str(Path(edit.path).parent) for edit in plan.edits if edit.after is not None}
            created = sorted(directory for directory in directories if not host.resolve_path(directory).exists())
            closed = [stored for stored in host.journal if stored["state"] in ("proved", "reverted")]
            host.journal = [*closed, record.to_node() | {"state": state, "made": created}]
            if state in ("applied", "proved"):
                host.write({edit.path: edit.after for edit in plan.edits})
            if state == "proved" and plan.needs_restart:
                host.restart()
                assert host.node.allocatable == plan.predicted
        return self

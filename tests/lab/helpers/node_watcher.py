"""A check of a rollout's invariants on every Node event."""

import subprocess
import threading

from tests.lab.helpers.nodes import get_cordoned_nodes


class NodeWatcher:
    """A context manager that watches all Nodes with kubectl, and fails on exit if an invariant was violated.

    At most `budget` Nodes may be cordoned at once, apart from those that were cordoned on entry, and a Node's
    Allocatable memory may change only while it is cordoned.
    """

    def __init__(self, lab, budget):
        self.lab, self.budget = lab, budget
        self.violations = []
        self.cordoned_sets = []
        """Each non-empty set of Node names that were cordoned at the same time, in chronological order."""

    def __enter__(self):
        fields = '{.metadata.name},{.spec.unschedulable},{.status.allocatable.memory}{"\\n"}'
        command = ["kubectl", "get", "nodes", "--watch", f"--output=jsonpath={fields}"]
        self._initially_cordoned = get_cordoned_nodes(self.lab)
        self._process = subprocess.Popen(command, stdout=subprocess.PIPE, text=True)
        self._thread = threading.Thread(target=self._read_events)
        self._thread.start()
        return self

    def _read_events(self):
        cordoned, memory_by_node = set(), {}
        for line in self._process.stdout:
            name, unschedulable, memory = line.strip().split(",")
            if memory_by_node.setdefault(name, memory) != memory and not unschedulable:
                self.violations.append(f"Allocatable memory of {name} changed to {memory} while it was schedulable")
            memory_by_node[name] = memory
            cordoned = (cordoned | {name} if unschedulable else cordoned - {name}) - self._initially_cordoned
            if cordoned and self.cordoned_sets[-1:] != [cordoned]:
                self.cordoned_sets.append(cordoned)
            if len(cordoned) > self.budget:
                self.violations.append(f"{sorted(cordoned)} were cordoned at once, with a budget of {self.budget}")

    def __exit__(self, exception_type, *_exception_details):
        was_running = self._process.poll() is None
        self._process.terminate()
        self._process.wait()
        self._thread.join()
        self._process.stdout.close()
        if exception_type is None:
            assert was_running, "`kubectl get nodes --watch` exited early, so Node events may have been missed."
            assert not self.violations

    @property
    def cordon_order(self):
        """The Node names in the order of their first cordon."""
        return list(dict.fromkeys(name for cordoned in self.cordoned_sets for name in sorted(cordoned)))

    @property
    def concurrent_cordons(self):
        """The members of `cordoned_sets` that have more than one Node."""
        return [cordoned for cordoned in self.cordoned_sets if len(cordoned) > 1]

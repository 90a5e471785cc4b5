"""Kubelets that are down or have crashed, according to their health endpoint and systemd's journal."""

import json
import re
import time
from collections.abc import Iterable, Iterator, Sequence
from enum import StrEnum

from .. import containers, hosts
from ..controller import JsonObject
from ..layout import GUEST, Host
from ..process import LabError, map_concurrently, run_command


class MessageId(StrEnum):
    """The MESSAGE_ID of systemd's journal entries, from `journalctl --list-catalog`."""

    JOURNAL_STARTED = "f77379a8490b408bbe5f6940505a777b"
    UNIT_STARTED = "39f53479d3a045ac8e11786248231fbf"
    UNIT_STOPPING = "de5b426a63be47a7b6ac3eaac82e2f6f"
    UNIT_STOPPED = "9d1aaa27d60140bd96365438aad20286"
    UNIT_FAILED = "d9b373ed55a64feb8242e02dbe79a49c"
    RESTART_SCHEDULED = "5eb03494b6584870a536b337290809b3"


KUBELET_UNIT_PATTERN = re.compile(r"(kubelet|k3s-agent|rke2-agent|k0sworker|.*kubelite)\.service")
# A hook may have restarted the kubelet just before the run ended, so the health request is retried for 2 s.
INSPECT_SCRIPT = r"""
get_health() {
  exec 3<>/dev/tcp/127.0.0.1/10248 && printf 'GET /healthz HTTP/1.0\r\n\r\n' >&3 && read -rt 5 _ status _ <&3 &&
    [ "$status" = 200 ]
}
for _ in {1..10}; do (get_health) 2>/dev/null && health=up && break; sleep 0.2; done
echo "${health:-down}"
journalctl --quiet --output=json --output-fields=MESSAGE_ID,UNIT,MESSAGE """


def find_crashes(entries: Iterable[JsonObject]) -> list[str]:
    """Return the messages of the kubelet's crashes among the journal `entries` of one run.

    A failure while the unit is being stopped is no crash. Neither is one before the run's first transaction since the
    last boot: that is the fault which the run then repaired.
    """
    crashes, stopping_units, has_transaction = [], set(), False
    for entry in entries:
        message_id, unit = entry["MESSAGE_ID"], entry.get("UNIT", "")
        if message_id == MessageId.JOURNAL_STARTED:
            stopping_units, has_transaction = set(), False
        elif message_id == MessageId.UNIT_STARTED:
            if unit.startswith("headroom-") and not has_transaction:
                crashes, has_transaction = [], True
        elif message_id == MessageId.UNIT_STOPPING:
            stopping_units.add(unit)
        elif message_id == MessageId.UNIT_STOPPED:
            stopping_units.discard(unit)
        elif KUBELET_UNIT_PATTERN.fullmatch(unit) and unit not in stopping_units:
            crashes.append(entry["MESSAGE"])
    return crashes


def find_kubelet_damage(run_hosts: Sequence[Host], start_time: float) -> list[str]:
    """Describe each kubelet on `run_hosts` that is down, or has crashed since `start_time`, a `time.monotonic()`."""
    init_pids = containers.read_init_pids([host for host in run_hosts if host != GUEST])

    def inspect_host(host: Host) -> Iterator[str]:
        # The time is relative, because the guest has its own clock.
        filters = [f"--since=-{time.monotonic() - start_time:.3f}s", *(f"MESSAGE_ID={value}" for value in MessageId)]
        script = INSPECT_SCRIPT + " ".join(filters)
        try:
            if host == GUEST:
                output = hosts.run_script(host, script)
            else:
                output = run_command(*containers.build_nsenter_command(init_pids[host]), script, timeout=120)
        except LabError as error:
            yield f"The kubelet of {host.name} could not be inspected: {str(error).splitlines()[-1]}"
            return
        health, *entries = output.splitlines()
        if health != "up":
            yield f"The kubelet of {host.name} is down."
        if crashes := find_crashes(map(json.loads, entries)):
            yield f"The kubelet of {host.name} crashed: {crashes[0]}"

    return [line for lines in map_concurrently(lambda host: list(inspect_host(host)), run_hosts) for line in lines]

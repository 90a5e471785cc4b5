"""A fake Python interpreter and kubelet for a simulated host. Usage: replay.py RECORDING NODE_NAME MACHINE_ID

It reads the operation's name from the module that Ansible pipes to it, and prints a real node's recorded reply.
"""

import json
import re
import sys
import time


def patch_node_status(recording: dict, node_name: str) -> None:
    """Post the recorded Allocatable and a new heartbeat, as a restarted kubelet does."""
    # Imported lazily, so that the other operations start faster.
    import ssl
    import urllib.request

    ready = {"type": "Ready", "lastHeartbeatTime": time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime())}
    request = urllib.request.Request(
        f"{recording['server']}/api/v1/nodes/{node_name}/status",
        json.dumps({"status": {"allocatable": recording["allocatable"], "conditions": [ready]}}).encode(),
        {"Authorization": f"Bearer {recording['token']}", "Content-Type": "application/strategic-merge-patch+json"},
        method="PATCH",
    )
    urllib.request.urlopen(request, context=ssl.create_default_context(cafile=recording["certificate"])).close()


def main(path: str, node_name: str, machine_id: str) -> None:
    """Print the recorded reply to the operation on standard input."""
    with open(path) as file:
        recording = json.load(file)
    operation = re.search(r'"operation": ?"(\w+)"', sys.stdin.read())[1]
    reply = recording["replies"][operation]
    if operation == "observe":
        reply["host"]["machine_id"] = machine_id
    elif operation == "apply":
        reply["started"] = time.time()
        patch_node_status(recording, node_name)
    print(json.dumps({"reply": reply}))


main(*sys.argv[1:])

"""etcd 3.5 for the benchmarks' simulated cluster.

On the hosts' etcd 3.4, the API server serves no consistent or paginated list from its watch cache, unlike a
production Kubernetes 1.34.
"""

import shutil
from pathlib import Path

from .cache import CachedArtifact
from .images import MMDEBSTRAP
from .process import run_command

SUITE = "trixie"


def _build_etcd(output_directory: Path) -> None:
    run_command(*MMDEBSTRAP, "--variant=extract", "--include=etcd-server", SUITE, output_directory / "root")
    (output_directory / "root/usr/bin/etcd").rename(output_directory / "etcd")
    shutil.rmtree(output_directory / "root")


ETCD_ARTIFACT = CachedArtifact("etcd", f"etcd 3.5 from Debian {SUITE}, for the benchmarks only", (SUITE,), _build_etcd)

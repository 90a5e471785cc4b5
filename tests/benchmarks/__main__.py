"""The benchmarks' command-line interface. They need a running lab, and an otherwise idle machine."""

import argparse
import sys
import tempfile
from pathlib import Path

from tests.lab.harness.lab import Lab
from tests.lab.harness.process import LabError

from . import rollout, scale
from .measure import describe_machine

SUITES = {"rollout": rollout, "scale": scale}


def _build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="python -m tests.lab.harness run python -m tests.benchmarks",
        description="Benchmark the collection, and print the results as Markdown tables.",
        formatter_class=argparse.ArgumentDefaultsHelpFormatter,
    )
    rows = "; ".join(f"{name} has {', '.join(suite.ROWS)}" for name, suite in SUITES.items())
    parser.add_argument("suite", nargs="?", choices=SUITES, help="omit to run both")
    parser.add_argument("rows", nargs="*", help=f"omit to run all: {rows}")
    parser.add_argument("--runs", type=int, default=3, help="runs for each median; ping, growth and wave run once")
    parser.add_argument("--hosts", type=int, default=500, help="ping: simulated hosts")
    parser.add_argument(
        "--nodes", type=int, default=5000, help="fleet and wave: nodes in the larger cluster; the smaller has a tenth"
    )
    parser.add_argument(
        "--rollout-nodes", type=int, default=300, help="growth: nodes in the larger rollout; the smaller has a tenth"
    )
    parser.add_argument("--pods", type=int, default=250, help="facts and plugins: pods on a full node")
    return parser


def main() -> None:
    """Run the selected suites and rows, then reset the lab."""
    parser = _build_parser()
    options = parser.parse_args()
    suites = [SUITES[options.suite]] if options.suite else SUITES.values()
    if unknown_rows := options.suite and set(options.rows) - set(SUITES[options.suite].ROWS):
        parser.error(f"{options.suite} has no row {', '.join(unknown_rows)}")
    # Not /tmp, which may be a tmpfs: etcd writes over a gigabyte here.
    with tempfile.TemporaryDirectory(prefix="headroom-bench-", dir="/var/tmp") as scratch_directory:
        try:
            lab = Lab(Path(scratch_directory))
            print(describe_machine(), flush=True)
            try:
                for suite in suites:
                    suite.run_suite(lab, Path(scratch_directory), options.rows or list(suite.ROWS), options)
            finally:
                lab.reset_cluster(workload=True)
        except LabError as error:
            sys.exit(f"bench: {error}")


main()

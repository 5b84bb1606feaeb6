"""Time how long each replicator takes to work off each workload's backlog, and print a Markdown table."""

import argparse
import itertools
import sys

from . import report
from .catch_up import catch_up_seconds
from .replicators import REPLICATORS
from .rig import running_rig
from .workloads import WORKLOADS


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="scripts/bench", description=__doc__)
    parser.add_argument("-w", "--workloads", nargs="+", choices=WORKLOADS, default=list(WORKLOADS), help="default: all")
    parser.add_argument("-r", "--replicators", nargs="+", choices=REPLICATORS, default=list(REPLICATORS),
                        help="default: all")
    parser.add_argument("-n", "--runs", type=int, default=3, help="runs to take the median of (default: 3)")
    parser.add_argument("-s", "--scale", type=float, default=1.0, help="multiplies each workload's size (default: 1)")
    arguments = parser.parse_args()
    if arguments.runs < 1 or not 0 < arguments.scale < float("inf"):
        parser.error("--runs and --scale must be positive")
    return arguments


def main() -> None:
    arguments = parse_arguments()
    results: dict[str, dict[str, list[float]]] = {}
    versions: dict[str, str] = {}
    # The replicators take turns, so that a slow spell of the machine does not fall on one of them.
    turns = itertools.product(arguments.workloads, range(arguments.runs), arguments.replicators)
    for workload_name, run, name in turns:
        workload = WORKLOADS[workload_name](arguments.scale)
        with running_rig(REPLICATORS[name], workload) as rig:
            seconds = catch_up_seconds(rig, workload)
            versions[name] = rig.replicator.version()
        results.setdefault(workload_name, {}).setdefault(name, []).append(seconds)
        print(f"{workload_name}, run {run + 1}, {name}: {seconds:.2f} s", file=sys.stderr)

    print(report.table(results, list(versions)))
    print()
    print(report.conditions(arguments.runs, arguments.scale, versions.values()))


if __name__ == "__main__":
    main()

"""Measure what it takes each replicator to work off each workload's backlog, and print Markdown tables."""

import argparse
import itertools
import sys

from . import report
from .catch_up import Cost, catch_up
from .comparisons import COMPARISONS
from .rig import running_rig
from .workloads import WORKLOADS


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="scripts/bench", description=__doc__)
    parser.add_argument("-c", "--comparisons", nargs="+", choices=COMPARISONS, default=list(COMPARISONS),
                        help="default: all")
    parser.add_argument("-w", "--workloads", nargs="+", choices=WORKLOADS, default=list(WORKLOADS), help="default: all")
    parser.add_argument("-f", "--first-only", action="store_true", help="leave out what each is compared with")
    parser.add_argument("-n", "--runs", type=int, default=3, help="runs to take the median of (default: 3)")
    parser.add_argument("-s", "--scale", type=float, default=1.0, help="multiplies each workload's size (default: 1)")
    arguments = parser.parse_args()
    if arguments.runs < 1 or not 0 < arguments.scale < float("inf"):
        parser.error("--runs and --scale must be positive")
    return arguments


def main() -> None:
    arguments = parse_arguments()
    comparisons = [COMPARISONS[name] for name in arguments.comparisons]
    results: dict[tuple[str, str], list[Cost]] = {}
    versions: set[str] = set()
    # The replicators take turns, so that a slow spell of the machine does not fall on one of them.
    for workload_name, run in itertools.product(arguments.workloads, range(arguments.runs)):
        for replicator in dict.fromkeys(
                replicator for comparison in comparisons if workload_name in comparison.workloads
                for replicator in comparison.replicators[:1 if arguments.first_only else None]):
            workload = WORKLOADS[workload_name](arguments.scale)
            with running_rig(replicator, workload) as rig:
                cost = catch_up(rig, workload)
                versions.add(rig.replicator.version())
            results.setdefault((workload_name, replicator.name), []).append(cost)
            print(f"{workload_name}, run {run + 1}, {replicator.name}: {cost.seconds:.2f} s, "
                  f"{cost.source_cpu_seconds:.2f} s of the source's CPU", file=sys.stderr)

    for comparison in comparisons:
        print(report.table(comparison, results), end="\n\n")
    print(report.conditions(arguments.runs, arguments.scale, sorted(versions)))


if __name__ == "__main__":
    main()

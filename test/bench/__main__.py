"""Measure pg_streams against its peers and against itself, and print Markdown tables."""

import argparse
import itertools
import sys

from . import report
from .comparisons import COMPARISONS, Procedure
from .rig import Figures

WORKLOADS = {workload.name: workload for comparison in COMPARISONS.values() for workload in comparison.workloads}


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
    results: dict[tuple[Procedure, str, str], list[Figures]] = {}
    # The replicators take turns, so that a slow spell of the machine does not fall on one of them.
    for name, run in itertools.product(arguments.workloads, range(arguments.runs)):
        for procedure, replicator in dict.fromkeys(
                (comparison.procedure, replicator) for comparison in comparisons
                if WORKLOADS[name] in comparison.workloads
                for replicator in comparison.replicators[:1 if arguments.first_only else None]):
            figures = procedure(replicator, WORKLOADS[name](arguments.scale))
            results.setdefault((procedure, name, replicator.name), []).append(figures)
            shown = "; ".join(f"{figure}: {value:.2f}" for figure, value in figures.items())
            print(f"{name}, run {run + 1}, {replicator.name}: {shown}", file=sys.stderr)

    for comparison in comparisons:
        print(report.section(comparison, results), end="\n\n")
        if comparison is COMPARISONS["peers"]:
            print(report.chart(comparison, results), end="\n\n")
    print(report.conditions(arguments.runs, arguments.scale))


if __name__ == "__main__":
    main()

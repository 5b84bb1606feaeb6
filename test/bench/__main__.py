"""Measure pg_streams against its peers and against itself, and print Markdown tables."""

import argparse
import sys
from typing import Iterator

from . import report
from .catch_up import catch_up, catch_up_in_turns
from .comparisons import COMPARISONS, Comparison, Procedure
from .replicators import Replicator
from .rig import Figures
from .workloads import Workload

WORKLOADS = {workload.name: workload for comparison in COMPARISONS.values() for workload in comparison.workloads}


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="scripts/bench", description=__doc__)
    parser.add_argument("-c", "--comparisons", nargs="+", choices=COMPARISONS, default=list(COMPARISONS),
                        help="default: all")
    parser.add_argument("-w", "--workloads", nargs="+", choices=WORKLOADS, default=list(WORKLOADS), help="default: all")
    parser.add_argument("-f", "--first-only", action="store_true", help="leave out what each is compared with")
    parser.add_argument("-k", "--keep-servers", action="store_true",
                        help="for -c release: take turns on servers that stay up, which shows smaller differences")
    parser.add_argument("-n", "--runs", type=int, default=3, help="runs to take the median of (default: 3)")
    parser.add_argument("-s", "--scale", type=float, default=1.0, help="multiplies each workload's size (default: 1)")
    parser.add_argument("-q", "--quick", action="store_true", help="short for -n 1 -s 0.2")
    if parser.parse_args().quick:
        parser.set_defaults(runs=1, scale=0.2)
    arguments = parser.parse_args()
    if arguments.runs < 1 or not 0 < arguments.scale < float("inf"):
        parser.error("--runs and --scale must be positive")
    if arguments.keep_servers and arguments.comparisons != ["release"]:
        parser.error("--keep-servers needs -c release")
    return arguments


def measure(arguments: argparse.Namespace, comparisons: list[Comparison],
            workload: Workload) -> Iterator[tuple[Procedure, type[Replicator], Figures]]:
    run_counts = {
        (comparison.procedure, replicator): 1 if comparison.is_run_once else arguments.runs
        for comparison in comparisons for replicator in comparison.replicators[:1 if arguments.first_only else None]}
    if arguments.keep_servers:
        for replicator, figures in catch_up_in_turns([each for _, each in run_counts], workload, arguments.runs):
            yield catch_up, replicator, figures
        return
    # The replicators take turns, so that a slow spell of the machine does not fall on one of them.
    for run in range(arguments.runs):
        for (procedure, replicator), count in run_counts.items():
            if run < count:
                yield procedure, replicator, procedure(replicator, workload)


def main() -> None:
    arguments = parse_arguments()
    comparisons = [COMPARISONS[name] for name in arguments.comparisons]
    # Those that have a workload of one size share their runs.
    sharing: dict[tuple[str, float], list[Comparison]] = {}
    for comparison in comparisons:
        for workload in comparison.workloads:
            if workload.name in arguments.workloads:
                sharing.setdefault((workload.name, comparison.size), []).append(comparison)

    results: dict[report.Entrant, list[Figures]] = {}
    for (name, size), askers in sharing.items():
        for procedure, replicator, figures in measure(arguments, askers, WORKLOADS[name](size * arguments.scale)):
            runs = results.setdefault((procedure, name, size, replicator.name), [])
            runs.append(figures)
            shown = "; ".join(f"{figure}: {value:.3f}" for figure, value in figures.items())
            print(f"{name}, run {len(runs)}, {replicator.name}: {shown}", file=sys.stderr)

    for comparison in comparisons:
        print(report.section(comparison, results, arguments.scale), end="\n\n")
    print(report.conditions(arguments.runs, arguments.scale))


if __name__ == "__main__":
    main()

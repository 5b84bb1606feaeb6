"""The results as Markdown, with what they were measured on."""

import dataclasses
import os
import platform
import re
import statistics
from pathlib import Path
from typing import Mapping, Sequence

from .comparisons import Comparison, Procedure
from .rig import SETTINGS, Figures, versions_seen

# A procedure, a workload and its size, and a replicator.
Entrant = tuple[Procedure, str, float, str]
# Each run's figures.
Results = Mapping[Entrant, Sequence[Figures]]


def section(comparison: Comparison, results: Results, scale: float) -> str:
    if scale != 1:
        comparison = dataclasses.replace(comparison, targets={}, goal="")
    remarks = [f"At {comparison.size:g} of the size." * (comparison.size != 1), "One run." * comparison.is_run_once,
               f"Target: {comparison.goal}." * bool(comparison.goal)]
    tables = [_table(comparison, figure, _runs(comparison, figure, results)) for figure in comparison.figures]
    return "\n\n".join(filter(None, [f"### {comparison.title}", " ".join(filter(None, remarks)), *tables]))


def conditions(runs: int, scale: float) -> str:
    settings = ", ".join(f"`{name} = {value}`" for name, value in SETTINGS.items())
    size = "" if scale == 1 else f", at {scale:g} times the standard size"
    return "\n".join([
        f"- Each figure: median of {runs} (least to most){size}, unless its table says otherwise.",
        f"- Hardware: {_hardware()}.",
        f"- Servers on loopback, {settings}.",
        f"- {'; '.join(sorted(versions_seen))}.",
    ])


def _runs(comparison: Comparison, figure: str, results: Results) -> dict[str, list[list[float]]]:
    """For each workload that was run, each replicator's figures."""
    def runs_of(workload: str, replicator: str) -> list[float]:
        return [run[figure] for run in results.get((comparison.procedure, workload, comparison.size, replicator), [])]

    found = {workload.name: [runs_of(workload.name, each.name) for each in comparison.replicators]
             for workload in comparison.workloads}
    return {workload: runs for workload, runs in found.items() if any(runs)}


def _ratio(runs: list[list[float]]) -> float | None:
    """The best of the others over the first."""
    others = [statistics.median(each) for each in runs[1:] if each]
    return min(others) / statistics.median(runs[0]) if runs[0] and others else None


def _table(comparison: Comparison, figure: str, workloads: dict[str, list[list[float]]]) -> str:
    names = [replicator.name for replicator in comparison.replicators]
    targets = comparison.targets if figure == comparison.figures[0] else {}
    heading = [figure[0].upper() + figure[1:], *names, *["Ratio"] * (len(names) > 1), *["Target"] * bool(targets)]
    rows = [heading, ["---"] + ["---:"] * (len(heading) - 1)]
    for workload, runs in workloads.items():
        ratio = _ratio(runs)
        row = [workload, *(_cell(each) if each else "" for each in runs), f"{ratio:.2f}x" if ratio else ""]
        if target := targets.get(workload):
            row.append(f"{target:g}x" + ", missed" * bool(ratio and round(ratio, 2) < target))
        rows.append(row[:len(heading)])
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)


def _cell(runs: Sequence[float]) -> str:
    spread = f" ({min(runs):.2f} to {max(runs):.2f})" if len(runs) > 1 else ""
    return f"{statistics.median(runs):.2f}{spread}"


def _hardware() -> str:
    model = re.search(r"^model name\s*: (.*)$", Path("/proc/cpuinfo").read_text(), re.MULTILINE)
    memory_gib = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / 2**30
    processor = model[1] if model else platform.machine()
    return f"{len(os.sched_getaffinity(0))} cores of {processor}, {memory_gib:.0f} GiB of memory"

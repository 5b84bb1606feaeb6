"""The results as Markdown, with what they were measured on."""

import os
import platform
import re
import statistics
from pathlib import Path
from typing import Mapping, Sequence

from .comparisons import Comparison, Procedure
from .rig import SETTINGS, Figures, versions_seen

# Each run's figures, by procedure, workload and replicator.
Results = Mapping[tuple[Procedure, str, str], Sequence[Figures]]


def section(comparison: Comparison, results: Results) -> str:
    parts = [f"### {comparison.title}"]
    for figure in comparison.figures:
        parts.append(_table(comparison, figure, _runs(comparison, figure, results)))
    return "\n\n".join(parts)


def chart(comparison: Comparison, results: Results) -> str:
    """The ratios as a Mermaid bar chart."""
    ratios = {workload: ratio for workload, runs in _runs(comparison, comparison.figures[0], results).items()
              if (ratio := _ratio(runs))}
    return "\n".join([
        "```mermaid", "xychart-beta", f"    x-axis [{', '.join(ratios)}]",
        f'    y-axis "Times as fast as the faster peer" 0 --> {int(max(ratios.values(), default=0)) + 1}',
        f"    bar [{', '.join(f'{ratio:.2f}' for ratio in ratios.values())}]", "```"])


def conditions(runs: int, scale: float) -> str:
    settings = ", ".join(f"`{name} = {value}`" for name, value in SETTINGS.items())
    size = "" if scale == 1 else f", at {scale:g} times the standard size"
    return "\n".join([
        f"- Each figure: median of {runs} (least to most){size}.",
        f"- Hardware: {_hardware()}.",
        f"- Servers on loopback, {settings}.",
        f"- {'; '.join(sorted(versions_seen))}.",
    ])


def _runs(comparison: Comparison, figure: str, results: Results) -> dict[str, list[list[float]]]:
    """For each workload that was run, each replicator's figures."""
    found = {workload.name: [[run[figure] for run in results.get((comparison.procedure, workload.name, each.name), [])]
                             for each in comparison.replicators] for workload in comparison.workloads}
    return {workload: runs for workload, runs in found.items() if any(runs)}


def _ratio(runs: list[list[float]]) -> float | None:
    """The best of the others over the first."""
    others = [statistics.median(each) for each in runs[1:] if each]
    return min(others) / statistics.median(runs[0]) if runs[0] and others else None


def _table(comparison: Comparison, figure: str, workloads: dict[str, list[list[float]]]) -> str:
    names = [replicator.name for replicator in comparison.replicators]
    heading = [figure[0].upper() + figure[1:], *names, *(["Ratio"] if len(names) > 1 else [])]
    rows = [heading, ["---"] + ["---:"] * (len(heading) - 1)]
    for workload, runs in workloads.items():
        ratio = _ratio(runs)
        row = [workload, *(_cell(each) if each else "" for each in runs), f"{ratio:.2f}x" if ratio else ""]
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

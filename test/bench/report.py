"""The results as Markdown, with what they were measured on."""

import os
import platform
import re
import statistics
import subprocess
from pathlib import Path
from typing import Iterable, Mapping, Sequence

from .catch_up import Cost
from .comparisons import Comparison
from .rig import SETTINGS, pg_config

# Each run's cost, by workload and replicator.
Results = Mapping[tuple[str, str], Sequence[Cost]]


def table(comparison: Comparison, results: Results) -> str:
    """A row for each workload that was run. The last column is the best of the others over the first."""
    names = [replicator.name for replicator in comparison.replicators]
    rows = [["Workload", *names, "Ratio"], ["---"] + ["---:"] * (len(names) + 1)]
    for workload in comparison.workloads:
        runs = [[comparison.measure(cost) for cost in results.get((workload, name), [])] for name in names]
        if not any(runs):
            continue
        others = [statistics.median(each) for each in runs[1:] if each]
        ratio = f"{min(others) / statistics.median(runs[0]):.2f}x" if runs[0] and others else ""
        rows.append([workload, *(_cell(each) if each else "" for each in runs), ratio])
    return "\n".join([comparison.title, "", *(f"| {' | '.join(row)} |" for row in rows)])


def conditions(runs: int, scale: float, versions: Iterable[str]) -> str:
    server = subprocess.check_output([pg_config(), "--version"], text=True).strip()
    settings = ", ".join(f"`{name} = {value}`" for name, value in SETTINGS.items())
    size = "" if scale == 1 else f", at {scale:g} times the standard size"
    return "\n".join([
        f"- Each figure: median of {runs} (fastest to slowest){size}.",
        f"- Hardware: {_hardware()}.",
        f"- {server}, servers on loopback, {settings}.",
        f"- Replicators: {'; '.join(versions)}.",
    ])


def _cell(seconds: Sequence[float]) -> str:
    spread = f" ({min(seconds):.2f} to {max(seconds):.2f})" if len(seconds) > 1 else ""
    return f"{statistics.median(seconds):.2f}{spread}"


def _hardware() -> str:
    model = re.search(r"^model name\s*: (.*)$", Path("/proc/cpuinfo").read_text(), re.MULTILINE)
    memory_gib = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / 2**30
    processor = model[1] if model else platform.machine()
    return f"{len(os.sched_getaffinity(0))} cores of {processor}, {memory_gib:.0f} GiB of memory"

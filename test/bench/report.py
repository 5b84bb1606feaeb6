"""The results as Markdown, with what they were measured on."""

import os
import platform
import re
import statistics
import subprocess
from pathlib import Path
from typing import Iterable, Mapping, Sequence

from .replicators import PgStreams
from .rig import SETTINGS, pg_config

# Each run's seconds, by replicator.
Timings = Mapping[str, Sequence[float]]


def table(results: Mapping[str, Timings], replicators: Sequence[str]) -> str:
    """A row for each workload. The ratio needs pg_streams and a peer."""
    compared = PgStreams.name in replicators and len(replicators) > 1
    header = ["Workload", *replicators] + (["Against the faster peer"] if compared else [])
    rows = [header, ["---"] + ["---:"] * (len(header) - 1)]
    for workload, timings in results.items():
        cells = [_cell(timings[name]) for name in replicators]
        rows.append([workload, *cells] + ([f"{_speed_up(timings):.2f}x"] if compared else []))
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)


def conditions(runs: int, scale: float, versions: Iterable[str]) -> str:
    server = subprocess.check_output([pg_config(), "--version"], text=True).strip()
    settings = ", ".join(f"`{name} = {value}`" for name, value in SETTINGS.items())
    size = "" if scale == 1 else f", at {scale:g} times the standard size"
    return "\n".join([
        f"- Seconds to work off the backlog: median of {runs} (fastest to slowest){size}.",
        f"- Hardware: {_hardware()}.",
        f"- {server}, two servers on loopback, {settings}.",
        f"- Replicators: {'; '.join(versions)}.",
    ])


def _cell(seconds: Sequence[float]) -> str:
    spread = f" ({min(seconds):.2f} to {max(seconds):.2f})" if len(seconds) > 1 else ""
    return f"{statistics.median(seconds):.2f}{spread}"


def _speed_up(timings: Timings) -> float:
    medians = {name: statistics.median(seconds) for name, seconds in timings.items()}
    ours = medians.pop(PgStreams.name)
    return min(medians.values()) / ours


def _hardware() -> str:
    model = re.search(r"^model name\s*: (.*)$", Path("/proc/cpuinfo").read_text(), re.MULTILINE)
    memory_gib = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / 2**30
    processor = model[1] if model else platform.machine()
    return f"{len(os.sched_getaffinity(0))} cores of {processor}, {memory_gib:.0f} GiB of memory"

"""What it takes a replicator to work off a backlog."""

import os
import time
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Iterator, NamedTuple

from harness import Database, Server

from .rig import Rig
from .workloads import Workload


class Cost(NamedTuple):
    seconds: float
    source_cpu_seconds: float


def catch_up(rig: Rig, workload: Workload) -> Cost:
    """From the command that starts the replicator until the backlog's last row is visible at every destination."""
    rig.replicator.stop()
    with _asynchronous_commits(rig.source):
        workload.write_backlog(rig.source)
    marker = rig.mark()
    rig.checkpoint()

    cpu_before = _cpu_seconds(rig.source.server)
    started = time.perf_counter()
    rig.replicator.start()
    rig.wait_for(marker)
    cost = Cost(time.perf_counter() - started, _cpu_seconds(rig.source.server) - cpu_before)

    rig.assert_same_contents()
    return cost


def _cpu_seconds(server: Server) -> float:
    """User and system time of all the server's processes. The postmaster's includes those that have ended."""
    ticks = 0
    for pid in (server.pid, *server.children()):
        with suppress(FileNotFoundError, ProcessLookupError):
            ticks += sum(map(int, Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[11:15]))
    return ticks / os.sysconf("SC_CLK_TCK")


@contextmanager
def _asynchronous_commits(database: Database) -> Iterator[None]:
    """Writing the backlog is not timed, so it need not wait for a flush at each commit."""
    database.server.reload({"synchronous_commit": "off"})
    yield
    database.server.reload({"synchronous_commit": "on"})

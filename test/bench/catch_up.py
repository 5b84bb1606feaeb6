"""What it takes a replicator to work off a backlog, and the source to write one."""

import os
import time
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Iterator, Sequence

from harness import Database, MemoryWatch, Server

from .replicators import Replicator
from .rig import Figures, Rig, running_rig
from .workloads import Workload


def catch_up(replicator: type[Replicator], workload: Workload) -> Figures:
    with _rig_with_backlog(replicator, workload) as (rig, marker):
        return _work_off(rig, marker)


def catch_up_in_turns(replicators: Sequence[type[Replicator]], workload: Workload,
                      runs: int) -> Iterator[tuple[type[Replicator], Figures]]:
    """For small differences: the servers stay up, and the backlogs are worked off within moments of each other."""
    with ExitStack() as servers:
        rigs = [servers.enter_context(running_rig(replicator, workload)) for replicator in replicators]
        for _ in range(runs):
            rigs.reverse()
            for rig in rigs:
                workload.make_room(rig.source)
                rig.wait_for(rig.mark())
                for database in (rig.source, *rig.destinations):
                    database.execute("VACUUM")
            for rig, marker in [(rig, _write_backlog(rig, workload)) for rig in rigs]:
                yield type(rig.replicator), _work_off(rig, marker)
        for rig in rigs:
            rig.assert_same_contents()


def catch_up_watching_memory(replicator: type[Replicator], workload: Workload) -> Figures:
    with _rig_with_backlog(replicator, workload) as (rig, marker):
        # The connection that wrote the backlog is no part of the replicator.
        rig.source.close()
        with MemoryWatch(rig.source.server, rig.destinations[0].server) as watch:
            figures = _work_off(rig, marker)
        return {**figures, "peak private MB of a process": watch.peak_bytes / 2**20}


def writing(replicator: type[Replicator], workload: Workload) -> Figures:
    """The workload itself, with the replicator stopped, so that only what it adds to the source's backends counts."""
    with running_rig(replicator, workload) as rig:
        rig.replicator.stop()
        rig.checkpoint()
        with _asynchronous_commits(rig.source):
            started = time.perf_counter()
            workload.write_backlog(rig.source)
            return {"seconds": time.perf_counter() - started}


@contextmanager
def _rig_with_backlog(replicator: type[Replicator], workload: Workload) -> Iterator[tuple[Rig, int]]:
    with running_rig(replicator, workload) as rig:
        yield rig, _write_backlog(rig, workload)
        rig.assert_same_contents()


def _write_backlog(rig: Rig, workload: Workload) -> int:
    """Returns its last marker."""
    for destination in rig.destinations:
        workload.cool(destination)
    rig.wait_for(rig.mark())
    rig.replicator.stop()
    with _asynchronous_commits(rig.source):
        workload.write_backlog(rig.source)
    marker = rig.mark()
    rig.checkpoint()
    return marker


def _work_off(rig: Rig, marker: int) -> Figures:
    """From the command that starts the replicator until the backlog's last row is visible at every destination."""
    cpu_before = _cpu_seconds(rig.source.server)
    started = time.perf_counter()
    rig.replicator.start()
    rig.wait_for(marker)
    return {"seconds": time.perf_counter() - started,
            "CPU seconds at the source": _cpu_seconds(rig.source.server) - cpu_before}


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

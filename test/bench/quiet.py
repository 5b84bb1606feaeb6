"""What a replicator costs with no backlog: the delay of a lone transaction, and the CPU of doing nothing."""

import statistics
import time
from pathlib import Path

from harness import Database

from .replicators import Replicator
from .rig import Figures, Rig, running_rig
from .workloads import Workload

_TRANSACTIONS = 500
_RATE_PER_SECOND = 50
_IDLE_SECONDS = 20


class Markers(Workload):
    """Nothing but the rig's own table, whose inserts are the lone transactions."""

    name = "markers"

    def load(self, database: Database) -> None:
        pass

    def write_backlog(self, source: Database) -> None:
        pass


def lone_transactions(replicator: type[Replicator], workload: Workload) -> Figures:
    """From the return of a commit until the first query at the destination that sees it."""
    delays_ms = []
    with running_rig(replicator, workload) as rig:
        began = time.perf_counter()
        for number in range(_TRANSACTIONS):
            time.sleep(max(0, began + number / _RATE_PER_SECOND - time.perf_counter()))
            marker = rig.mark()
            committed = time.perf_counter()
            rig.wait_for(marker, poll_seconds=0)
            delays_ms.append(1000 * (time.perf_counter() - committed))
        rig.assert_same_contents()
    return {"median, ms": statistics.median(delays_ms),
            "99th percentile, ms": statistics.quantiles(delays_ms, n=100)[-1]}


def idling(replicator: type[Replicator], workload: Workload) -> Figures:
    with running_rig(replicator, workload) as rig:
        before = _cpu_seconds_by_worker(rig)
        time.sleep(_IDLE_SECONDS)
        used = sum(seconds - before.get(pid, 0) for pid, seconds in _cpu_seconds_by_worker(rig).items())
    return {"percent of a core": 100 * used / _IDLE_SECONDS}


def _cpu_seconds_by_worker(rig: Rig) -> dict[int, float]:
    workers = """SELECT pid FROM pg_stat_activity
                 WHERE starts_with(backend_type, 'pg_streams') OR starts_with(application_name, 'pg_streams')"""
    return {pid: int(Path(f"/proc/{pid}/schedstat").read_text().split()[0]) / 1e9
            for database in (rig.source, *rig.destinations) for pid in database.column(workers)}

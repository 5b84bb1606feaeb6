"""What a replicator costs with no backlog: the delay of a lone transaction, and the CPU of doing nothing."""

import statistics
import time
from pathlib import Path

from harness import Database, Pgbench

from .replicators import Replicator
from .rig import Figures, Rig, running_rig
from .workloads import Workload

_TRANSACTIONS = 500
_FEWEST_TRANSACTIONS = 100
_RATE_PER_SECOND = 50
_LOAD_PER_SECOND = 1500
_IDLE_SECONDS = 20


class Markers(Workload):
    """Nothing but the rig's own table, whose inserts are the lone transactions."""

    name = "markers"

    def load(self, database: Database) -> None:
        pass

    def write_backlog(self, source: Database) -> None:
        pass


def lone_transactions(replicator: type[Replicator], workload: Workload) -> Figures:
    with running_rig(replicator, workload) as rig:
        figures = _delays(rig, workload, poll_seconds=0)
        rig.assert_same_contents()
    return figures


def transactions_under_load(replicator: type[Replicator], workload: Workload) -> Figures:
    with running_rig(replicator, workload) as rig:
        with Pgbench(rig.source).running(rate=_LOAD_PER_SECOND, clients=4):
            # Looking without a pause would take the core that the load and the replicator need.
            figures = _delays(rig, workload, poll_seconds=0.0001)
        rig.wait_for(rig.mark())
        rig.assert_same_contents()
    return figures


def _delays(rig: Rig, workload: Workload, poll_seconds: float) -> Figures:
    """From the return of a commit until the first query at the destination that sees it."""
    delays_ms = []
    began = time.perf_counter()
    for number in range(max(_FEWEST_TRANSACTIONS, workload.scaled(_TRANSACTIONS))):
        time.sleep(max(0, began + number / _RATE_PER_SECOND - time.perf_counter()))
        marker = rig.mark()
        committed = time.perf_counter()
        rig.wait_for(marker, poll_seconds)
        delays_ms.append(1000 * (time.perf_counter() - committed))
    percentiles = statistics.quantiles(delays_ms, n=100)
    return {"median, ms": statistics.median(delays_ms), "95th percentile, ms": percentiles[94],
            "99th percentile, ms": percentiles[98]}


def idling(replicator: type[Replicator], workload: Workload) -> Figures:
    with running_rig(replicator, workload) as rig:
        before = _cpu_seconds_by_worker(rig)
        time.sleep(workload.scaled(_IDLE_SECONDS))
        used = sum(seconds - before.get(pid, 0) for pid, seconds in _cpu_seconds_by_worker(rig).items())
    return {"percent of a core": 100 * used / workload.scaled(_IDLE_SECONDS)}


def _cpu_seconds_by_worker(rig: Rig) -> dict[int, float]:
    workers = """SELECT pid FROM pg_stat_activity
                 WHERE starts_with(backend_type, 'pg_streams') OR starts_with(application_name, 'pg_streams')"""
    return {pid: int(Path(f"/proc/{pid}/schedstat").read_text().split()[0]) / 1e9
            for database in (rig.source, *rig.destinations) for pid in database.column(workers)}

"""What it takes a replicator to fill an empty table that has two indexes."""

import time

from harness import Database

from .replicators import Replicator
from .rig import Figures, running_rig
from .workloads import CREATE_T, ROW, Workload

_POLL_SECONDS = 0.02


class LargeTable(Workload):
    """3,000,000 rows that are there before the replicator is set up."""

    name = "copy"

    def load(self, database: Database) -> None:
        database.run(CREATE_T, "CREATE INDEX ON t (a)")

    def write_backlog(self, source: Database) -> None:
        source.run(f"INSERT INTO t SELECT {ROW} FROM generate_series(1, {self._scaled(3_000_000)}) i",
                   "VACUUM ANALYZE t")


def initial_copy(replicator: type[Replicator], workload: Workload) -> Figures:
    """From the command that sets the replicator up until it reports the table as filled."""
    with running_rig(replicator, workload, is_set_up=False) as rig:
        workload.write_backlog(rig.source)
        rig.checkpoint()
        started = time.perf_counter()
        rig.replicator.start_copy("t")
        while not rig.replicator.has_copied():
            time.sleep(_POLL_SECONDS)
        seconds = time.perf_counter() - started
        assert rig.destinations[0].value("SELECT count(*) FROM pg_indexes WHERE tablename = 't'") == 2
        rig.assert_same_contents()
    return {"seconds": seconds}

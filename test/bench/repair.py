"""What resync_destination takes for a table in which few rows differ, beside a new copy of that table."""

import time

from harness import Database

from .replicators import Replicator
from .rig import Figures, running_rig
from .workloads import BulkInsert, Workload


class MillionRows(BulkInsert):
    """1,000,000 rows, ten of which differ."""

    name = "million_rows"


def _seconds_until_in_sync(source: Database, statement: str) -> float:
    started = time.perf_counter()
    source.execute(statement)
    # wait_for_sync alone looks ever less often, which would blur a second or two.
    while source.value("SELECT bool_or(status <> 'DONE') FROM dba_streams_instantiation"):
        time.sleep(0.01)
    source.call("streams_adm.wait_for_sync")
    return time.perf_counter() - started


def repair(replicator: type[Replicator], workload: Workload) -> Figures:
    with running_rig(replicator, workload, is_set_up=False) as rig:
        source, destination = rig.source, rig.destinations[0]
        workload.write_backlog(source)
        source.execute("VACUUM ANALYZE t")
        source.call("streams_adm.create_database_link", "far", destination.conninfo)
        rig.checkpoint()
        copy = _seconds_until_in_sync(source, "SELECT streams_adm.maintain_tables('t', destination_database => 'far')")
        destination.execute("UPDATE t SET a = -1 WHERE id IN (SELECT id FROM t ORDER BY md5(id::text) LIMIT 10)")
        rig.checkpoint()
        seconds = _seconds_until_in_sync(source, "SELECT streams_adm.resync_destination('far')")
        rig.assert_same_contents()
        sent, inserted = source.rows(
            "SELECT 100.0 * bytes_copied / pg_relation_size('t'), rows_inserted FROM dba_streams_instantiation")[0]
        assert inserted == 10
    return {"seconds of the copy": copy, "seconds of the repair": seconds, "percent of the table sent": float(sent)}

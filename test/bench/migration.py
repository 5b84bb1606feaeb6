"""What it takes to copy a database, and how long a cut-over pauses the writers."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import suppress
from pathlib import Path

import psycopg

from harness import Database, Pgbench

from .replicators import Replicator
from .rig import Figures, Rig, running_rig
from .workloads import CREATE_T, Workload, insert_rows

_POLL_SECONDS = 0.02


class LargeTable(Workload):
    """3,000,000 rows with two indexes."""

    name = "large_table"

    def load(self, database: Database) -> None:
        """The destination starts empty."""

    def write_backlog(self, source: Database) -> None:
        source.execute(CREATE_T)
        insert_rows(source, self.scaled(3_000_000))
        source.run("CREATE INDEX ON t (a)", "VACUUM ANALYZE t")


class SmallTables(Workload):
    """500 tables with a primary key and 100 rows each."""

    name = "500_tables"
    count = 500

    def load(self, database: Database) -> None:
        """The destination starts empty."""

    def write_backlog(self, source: Database) -> None:
        for number in range(self.scaled(self.count)):
            source.execute(f"""SET LOCAL synchronous_commit = off; CREATE TABLE t{number} {self.definition(number)};
                INSERT INTO t{number} SELECT i, md5(i::text) FROM generate_series({number}00, {number}99) i""")

    def definition(self, number: int) -> str:
        return "(id int PRIMARY KEY, v text)"


class VeryManyTables(SmallTables):
    """10,000 such tables."""

    name = "10000_tables"
    count = 10_000


class VeryManyPartitions(VeryManyTables):
    """One table with 10,000 such partitions."""

    name = "10000_partitions"

    def write_backlog(self, source: Database) -> None:
        source.execute("CREATE TABLE whole (id int PRIMARY KEY, v text) PARTITION BY RANGE (id)")
        super().write_backlog(source)

    def definition(self, number: int) -> str:
        return f"PARTITION OF whole FOR VALUES FROM ({number}00) TO ({number + 1}00)"


def _private_megabytes(rig: Rig) -> float:
    def of(pid: int) -> float:
        with suppress(OSError, IndexError):
            return int(Path(f"/proc/{pid}/status").read_text().partition("RssAnon:")[2].split()[0]) / 1024
        return 0
    return max(of(pid) for database in (rig.source, *rig.destinations) for pid in database.server.children())


def copy_database(replicator: type[Replicator], workload: Workload) -> Figures:
    """From the first command until the destination is complete: for pg_streams, until its stream has caught up too."""
    with running_rig(replicator, workload, is_set_up=False) as rig:
        for database in (rig.source, *rig.destinations):
            database.execute("DROP TABLE marker")
        workload.write_backlog(rig.source)
        rig.checkpoint()
        with ThreadPoolExecutor() as threads:
            started = time.perf_counter()
            copy = threads.submit(rig.replicator.copy_database)
            peak = 0.0
            while not wait([copy], 10 * _POLL_SECONDS).done:
                peak = max(peak, _private_megabytes(rig))
            seconds = time.perf_counter() - started
            copy.result()
        indexes = "SELECT indexdef FROM pg_indexes WHERE schemaname = 'public' AND tablename = 't' ORDER BY 1"
        assert rig.destinations[0].rows(indexes) == rig.source.rows(indexes)
        rig.tables = rig.source.column("SELECT tablename FROM pg_tables WHERE tablename ~ '^t\\d*$'")
        rig.assert_same_contents()
    return {"seconds": seconds, "peak private MB of a process": peak}


def cut_over(replicator: type[Replicator], workload: Workload) -> Figures:
    """Under 1,000 pgbench transactions a second: from a client's last commit at one end to its first at the other."""
    with running_rig(replicator, workload, is_set_up=False) as rig:
        old, new = rig.source, rig.destinations[0]
        new.execute("DROP TABLE marker, " + ", ".join(Pgbench.TABLES))
        new.call("streams_adm.create_database_link", "old", old.conninfo)
        rig.replicator.copy_database()
        commits: list[float] = []

        def write() -> None:
            with old.session() as at_old, new.session() as at_new:
                while True:
                    for session in (at_old, at_new):
                        with suppress(psycopg.errors.ReadOnlySqlTransaction):
                            session.execute("INSERT INTO marker VALUES (%s)", len(commits))
                            commits.append(time.perf_counter())
                            if session is at_new:
                                return
                            break
                    time.sleep(_POLL_SECONDS / 4)

        writer = threading.Thread(target=write)
        with Pgbench(old).running(rate=1000, clients=4):
            writer.start()
            old.call("streams_adm.cut_over", "new")
            writer.join()
        new.call("streams_adm.wait_for_sync")
        rig.assert_same_contents()
    return {"longest pause, seconds": max(later - earlier for earlier, later in zip(commits, commits[1:]))}

"""What is replicated. A workload knows nothing of the replicator or of the clock."""

from abc import ABC, abstractmethod

from harness import Database, Pgbench

CREATE_T = "CREATE TABLE t (id bigint PRIMARY KEY, a int, b numeric(12,2), c timestamptz, d text)"
# A row of t as a function of i, so that both sides can load the same rows.
ROW = "i, i % 1000, i / 100.0, timestamptz '2024-01-01 00:00+00' + i * interval '1 s', md5(i::text)"


class Workload(ABC):
    name: str
    size = 1.0

    def __init__(self, scale: float) -> None:
        self._scale = scale * self.size

    @abstractmethod
    def load(self, database: Database) -> None:
        """Create the tables and their starting rows, the same in any database."""

    @abstractmethod
    def write_backlog(self, source: Database) -> None:
        """Commit the changes to be replicated."""

    def cool(self, destination: Database) -> None:
        """Before the backlog: drop from the destination's caches what the workload must not find there."""

    def make_room(self, source: Database) -> None:
        """Prepare for another backlog."""

    def scaled(self, count: int) -> int:
        return max(1, round(count * self._scale))


class Oltp(Workload):
    """100,000 pgbench TPC-B transactions at scale 5."""

    name = "oltp"

    def load(self, database: Database) -> None:
        Pgbench(database).initialize(self.scaled(5))
        database.execute("ALTER TABLE pgbench_history ADD id bigserial PRIMARY KEY")

    def write_backlog(self, source: Database) -> None:
        clients = 2
        Pgbench(source).run(clients * self.scaled(100_000 // clients), clients)


class Small(Workload):
    """300,000 transactions of one insert."""

    name = "small"

    def load(self, database: Database) -> None:
        database.execute(CREATE_T)

    def write_backlog(self, source: Database) -> None:
        commit_each(source, self.scaled(300_000), f"INSERT INTO t VALUES ({ROW})")

    def make_room(self, source: Database) -> None:
        source.execute("TRUNCATE t")


class BulkInsert(Workload):
    """One transaction of 1,000,000 rows."""

    name = "bulk_insert"

    def load(self, database: Database) -> None:
        database.execute(CREATE_T)

    def write_backlog(self, source: Database) -> None:
        insert_rows(source, self.scaled(1_000_000))

    def make_room(self, source: Database) -> None:
        source.execute("TRUNCATE t")


class BulkUpdate(Workload):
    """500 transactions, each updating one column of 1,000 rows. No row is updated twice, so nothing can be merged."""

    name = "bulk_update"
    _TRANSACTIONS = 500
    _ROWS_EACH = 1000

    def load(self, database: Database) -> None:
        database.execute(CREATE_T)
        insert_rows(database, self.scaled(self._TRANSACTIONS) * self._ROWS_EACH)

    def write_backlog(self, source: Database) -> None:
        rows = f"id > (i - 1) * {self._ROWS_EACH} AND id <= i * {self._ROWS_EACH}"
        commit_each(source, self.scaled(self._TRANSACTIONS), f"UPDATE t SET a = a + 1 WHERE {rows}")


def insert_rows(database: Database, count: int) -> None:
    database.execute(f"INSERT INTO t SELECT {ROW} FROM generate_series(1, {count}) i")


def commit_each(database: Database, count: int, statement: str) -> None:
    """Run the statement for each i from 1 to `count`, in a transaction of its own."""
    # The table grows within the one call, so a plan made while it was empty must not scan it.
    database.run("SET enable_seqscan = off",
                 f"DO $$ BEGIN FOR i IN 1..{count} LOOP {statement}; COMMIT; END LOOP; END $$", "RESET enable_seqscan")


HEADLINE: list[type[Workload]] = [Oltp, Small, BulkInsert, BulkUpdate]

"""Workloads beyond the four headline ones, which show whether the gains are general, and how they grow."""

from harness import Database
from harness.samples import noise

from .workloads import CREATE_T, ROW, BulkInsert, Small, Workload, commit_each, insert_rows


class SecondIndexes(Workload):
    """On a table with a second unique index and a plain one: 20,000 transactions that insert 5 rows and move 5."""

    name = "second_indexes"

    def load(self, database: Database) -> None:
        database.run(CREATE_T, "CREATE UNIQUE INDEX ON t (d)", "CREATE INDEX ON t (c)")
        insert_rows(database, 5 * self._scaled(20_000))

    def write_backlog(self, source: Database) -> None:
        commit_each(source, self._scaled(20_000), """
            INSERT INTO t SELECT -id, a, b, c, d || '+' FROM t WHERE id > 5 * i - 5 AND id <= 5 * i;
            UPDATE t SET c = c + interval '1 day' WHERE id > 5 * i - 5 AND id <= 5 * i""")


class Mixed(Workload):
    """60,000 transactions of an insert, an update and a delete, each of another row."""

    name = "mixed"

    def load(self, database: Database) -> None:
        database.execute(CREATE_T)
        insert_rows(database, 2 * self._scaled(60_000))

    def write_backlog(self, source: Database) -> None:
        commit_each(source, self._scaled(60_000), f"""
            INSERT INTO t VALUES (-{ROW});
            UPDATE t SET a = a + 1 WHERE id = 2 * i; DELETE FROM t WHERE id = 2 * i - 1""")


class Wide(Workload):
    """5,000 transactions that insert a row with 32 kB out of line, and update another column of an earlier row."""

    name = "wide"

    def load(self, database: Database) -> None:
        database.execute("CREATE TABLE t (id int PRIMARY KEY, a int, body text)")

    def write_backlog(self, source: Database) -> None:
        source.execute(f"CREATE TEMPORARY TABLE sample AS SELECT {noise(32 * 1024)} AS body")
        commit_each(source, self._scaled(5000), """
            INSERT INTO t SELECT i, 0, body || i FROM sample; UPDATE t SET a = a + 1 WHERE id = i / 2""")


class TextKeys(Workload):
    """100,000 transactions that insert a row and update an earlier one, with keys in random order."""

    name = "text_keys"
    _type = "text"

    def load(self, database: Database) -> None:
        database.execute(f"CREATE TABLE t (id {self._type} PRIMARY KEY, a int, d text)")

    def write_backlog(self, source: Database) -> None:
        commit_each(source, self._scaled(100_000), f"""
            INSERT INTO t VALUES (md5(i::text)::{self._type}, 0, 'row ' || i);
            UPDATE t SET a = a + 1 WHERE id = md5((i / 2)::text)::{self._type}""")


class UuidKeys(TextKeys):
    name = "uuid_keys"
    _type = "uuid"


class ManyTables(Workload):
    """100 transactions of one insert for each of 1,000 tables, which take turns."""

    name = "many_tables"

    def load(self, database: Database) -> None:
        for number in range(self._scaled(1000)):
            database.execute(f"CREATE TABLE t{number} (id int PRIMARY KEY, a int)")

    def write_backlog(self, source: Database) -> None:
        tables = self._scaled(1000)
        commit_each(source, 100 * tables, f"EXECUTE format('INSERT INTO t%s VALUES ($1, 0)', i % {tables}) USING i")


def tenth_of(workload: type[Workload]) -> type[Workload]:
    return type(f"TenthOf{workload.__name__}", (workload,), {"name": f"{workload.name}/10", "size": 0.1})


GENERAL: list[type[Workload]] = [SecondIndexes, Mixed, Wide, TextKeys, UuidKeys, ManyTables]
GROWING: list[type[Workload]] = [
    tenth_of(Small), Small, tenth_of(BulkInsert), BulkInsert, tenth_of(ManyTables), ManyTables]

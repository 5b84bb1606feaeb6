"""Workloads beyond the four headline ones, which show whether the gains are general, and how they grow."""

from harness import Database
from harness.samples import noise

from .real_workloads import ManyTables
from .workloads import CREATE_T, ROW, BulkInsert, Small, Workload, commit_each, insert_rows


class Mixed(Workload):
    """60,000 transactions of an insert, an update and a delete, each of another row."""

    name = "mixed"

    def load(self, database: Database) -> None:
        database.execute(CREATE_T)
        insert_rows(database, 2 * self.scaled(60_000))

    def write_backlog(self, source: Database) -> None:
        commit_each(source, self.scaled(60_000), f"""
            INSERT INTO t VALUES (-{ROW});
            UPDATE t SET a = a + 1 WHERE id = 2 * i; DELETE FROM t WHERE id = 2 * i - 1""")


class Wide(Workload):
    """5,000 transactions that insert a row with 32 kB out of line, and update another column of an earlier row."""

    name = "wide"

    def load(self, database: Database) -> None:
        database.execute("CREATE TABLE t (id int PRIMARY KEY, a int, body text)")

    def write_backlog(self, source: Database) -> None:
        source.execute(f"CREATE TEMPORARY TABLE sample AS SELECT {noise(32 * 1024)} AS body")
        commit_each(source, self.scaled(5000), """
            INSERT INTO t SELECT i, 0, body || i FROM sample; UPDATE t SET a = a + 1 WHERE id = i / 2""")


class TextKeys(Workload):
    """100,000 transactions that insert a row and update an earlier one, with keys in random order."""

    name = "text_keys"
    _type = "text"

    def load(self, database: Database) -> None:
        database.execute(f"CREATE TABLE t (id {self._type} PRIMARY KEY, a int, d text)")

    def write_backlog(self, source: Database) -> None:
        commit_each(source, self.scaled(100_000), f"""
            INSERT INTO t VALUES (md5(i::text)::{self._type}, 0, 'row ' || i);
            UPDATE t SET a = a + 1 WHERE id = md5((i / 2)::text)::{self._type}""")


class UuidKeys(TextKeys):
    name = "uuid_keys"
    _type = "uuid"


def tenth_of(workload: type[Workload]) -> type[Workload]:
    return type(f"TenthOf{workload.__name__}", (workload,), {"name": f"{workload.name}/10", "size": 0.1})


GENERAL: list[type[Workload]] = [Mixed, Wide, TextKeys, UuidKeys]
GROWING: list[type[Workload]] = [
    tenth_of(Small), Small, tenth_of(BulkInsert), BulkInsert, tenth_of(ManyTables), ManyTables]

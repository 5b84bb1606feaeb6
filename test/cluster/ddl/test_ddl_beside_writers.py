"""DDL that locks no table keeps its place among the transactions that it affects, and never holds them up."""

from concurrent.futures import Future, ThreadPoolExecutor
from typing import Iterator

import psycopg
import pytest

from harness import Stream, wait_until
from harness.database import Session
from harness.schemas import assert_converged, replicate_with_ddl

SCHEMA = """
    CREATE SCHEMA live; CREATE SCHEMA next;
    CREATE TABLE live.t (id int PRIMARY KEY); CREATE TABLE next.t (id int PRIMARY KEY);
    CREATE TYPE mood AS ENUM ('sad', 'glad'); CREATE DOMAIN moods AS mood[]; CREATE TYPE pair AS (a int, b int);
    CREATE DOMAIN amount AS int; CREATE TABLE model (a int PRIMARY KEY);
    CREATE FUNCTION rate() RETURNS int IMMUTABLE LANGUAGE plpgsql AS 'BEGIN RETURN 2; END';
    CREATE FUNCTION gross(int) RETURNS int IMMUTABLE LANGUAGE plpgsql AS 'BEGIN RETURN $1 * public.rate(); END';
    CREATE TABLE typed (id int PRIMARY KEY, m moods, p pair, a amount, r model,
                        g int GENERATED ALWAYS AS (gross(id)) STORED) PARTITION BY HASH (id);
    CREATE TABLE part PARTITION OF typed FOR VALUES WITH (MODULUS 1, REMAINDER 0);
    CREATE TABLE other (id int PRIMARY KEY)"""
RENAME = "ALTER TYPE mood RENAME VALUE 'sad' TO 'blue'"


class Migration:
    """A connection whose statements run while the test goes on."""

    def __init__(self, stream: Stream, pool: ThreadPoolExecutor, session: Session) -> None:
        self.source, self.pool, self.session = stream.source, pool, session
        self.pid = session.value("SELECT pg_backend_pid()")

    def start(self, statement: str) -> "Future[None]":
        """Return once the statement has ended, or waits."""
        future = self.pool.submit(self.session.run, statement)
        wait_until(lambda: future.done() or self.source.value(
            "SELECT wait_event_type IN ('Extension', 'Lock') FROM pg_stat_activity WHERE pid = %s", self.pid),
            f"{statement} to end or wait")
        return future


@pytest.fixture
def migration(stream: Stream) -> Iterator[Migration]:
    stream.create_tables(SCHEMA)
    replicate_with_ddl(stream, "global")
    with stream.source.session() as session, ThreadPoolExecutor(1) as pool:
        yield Migration(stream, pool, session)


@pytest.mark.core
def test_open_writers_commit_first_and_new_ones_pass(stream: Stream, migration: Migration) -> None:
    for number, (write, statement) in enumerate([
        ("INSERT INTO live.t VALUES (%s)", "ALTER SCHEMA live RENAME TO retired; ALTER SCHEMA next RENAME TO live"),
        ("INSERT INTO typed (id, m) VALUES (%s, '{sad}')", RENAME),
        ("INSERT INTO typed (id, p) VALUES (%s, '(1,2)')", "ALTER TYPE pair ADD ATTRIBUTE c int"),
        ("INSERT INTO typed (id, p) VALUES (%s, '(1,2,3)')", "ALTER TYPE pair DROP ATTRIBUTE a"),
        ("INSERT INTO typed (id, r) VALUES (%s, '(1)')", "ALTER TABLE model ADD b int"),
        ("INSERT INTO typed (id, a) VALUES (%s, -1)", "ALTER DOMAIN amount ADD CHECK (VALUE > 0) NOT VALID"),
        ("INSERT INTO typed (id) VALUES (%s)",
         "CREATE OR REPLACE FUNCTION rate() RETURNS int IMMUTABLE LANGUAGE plpgsql AS 'BEGIN RETURN 3; END'"),
        ("CREATE TABLE live.made_%s AS SELECT 1 AS n", "ALTER SCHEMA live RENAME TO current"),
        ("CREATE VIEW view_%s AS SELECT NULL::pair", "ALTER TYPE pair RENAME TO couple"),
    ]):
        with stream.source.session() as writer:
            writer.run("BEGIN", write % (2 * number))
            running = migration.start(statement)
            assert not running.done(), statement
            stream.source.execute("SET LOCAL lock_timeout = 1; " + write % (2 * number + 1))
            writer.execute("COMMIT")
        running.result()
        stream.sync()
    assert_converged(stream)


def test_a_writer_that_begins_after_the_statement_commits_first_too(stream: Stream, migration: Migration) -> None:
    with stream.source.session() as writer, stream.source.session() as unaffected:
        unaffected.run("BEGIN", "INSERT INTO other VALUES (1)")
        migration.session.run("BEGIN", RENAME)
        writer.run("BEGIN", "INSERT INTO typed (id, m) VALUES (1, '{sad}')")
        committing = migration.start("COMMIT")
        writer.execute("COMMIT")
        committing.result()
        unaffected.run("INSERT INTO typed (id, m) VALUES (2, '{blue}')", "COMMIT")
    assert_converged(stream)


def test_the_ddl_gives_way_and_the_writer_never_fails(stream: Stream, migration: Migration) -> None:
    with stream.source.session() as writer:
        migration.session.run("BEGIN", "ALTER TABLE other ADD n int", RENAME)
        writer.run("BEGIN", "INSERT INTO typed (id, m) VALUES (1, '{sad}')")
        committing = migration.start("COMMIT")
        writer.execute("INSERT INTO other VALUES (1)")
        with pytest.raises(psycopg.errors.DeadlockDetected) as failure:
            committing.result()

        refusal = migration.session.refusal(f"SET LOCAL lock_timeout = 20; {RENAME}")
        assert "public.part" in refusal and "lock_timeout" in refusal
        migration.session.run("BEGIN", "SAVEPOINT s", "ALTER TYPE mood ADD VALUE 'calm'", "ROLLBACK")
        writer.execute("COMMIT")

        migration.session.run("BEGIN", "SAVEPOINT s", RENAME, "ROLLBACK TO s")
        writer.run("BEGIN", "INSERT INTO typed (id, m) VALUES (2, '{sad}')")
        migration.session.execute("COMMIT")
        writer.execute("COMMIT")
    lock = str(failure.value.diag.message_hint).split("with: ")[1]
    migration.session.run("BEGIN", lock, "ALTER TABLE other ADD n int", RENAME, "COMMIT")
    assert_converged(stream)


@pytest.mark.slow
def test_ddl_that_never_finds_a_pause_fails_with_the_remedy(stream: Stream, migration: Migration) -> None:
    with stream.source.session() as first, stream.source.session() as second:
        writers = [first, second]
        first.run("BEGIN", "DELETE FROM typed")
        running = migration.start(RENAME)
        while not running.done():
            writers[1].run("BEGIN", "DELETE FROM typed")
            writers[0].execute("COMMIT")
            writers.reverse()
    with pytest.raises(psycopg.errors.LockNotAvailable) as failure:
        running.result()
    migration.session.run("BEGIN", str(failure.value.diag.message_hint).split("with: ")[1], RENAME, "COMMIT")
    assert_converged(stream)


def test_of_two_statements_that_wait_for_each_other_one_fails(stream: Stream, migration: Migration) -> None:
    def migrate(session: Session, statement: str) -> str:
        try:
            session.run(statement, "COMMIT")
        except psycopg.errors.DeadlockDetected:
            session.run("ROLLBACK")
            return "gave way"
        return "committed"

    with stream.source.session() as other, ThreadPoolExecutor(2) as pool:
        for key, session in enumerate([migration.session, other]):
            session.run("BEGIN", f"INSERT INTO typed (id) VALUES ({key})")
        outcomes = pool.map(migrate, [migration.session, other],
                            ["ALTER FUNCTION rate COST 5", "ALTER FUNCTION gross COST 5"])
        assert sorted(outcomes) == ["committed", "gave way"]
    assert_converged(stream)

"""OK means equal: drawn schemas under concurrent DDL and DML, with and without DDL rules.

A seed fixes the schema and each connection's choices, but not how the connections interleave.
"""

import random
import re
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import Callable, Iterator

import psycopg
import pytest

from differential.migrator import Migrator
from differential.schema import SchemaDraw
from differential.writer import Writer
from harness import Database, wait_until
from harness.contents import assert_same_contents
from harness.one_call import OneCall
from harness.schemas import assert_same_databases

QUICK_SEEDS, LONG_SEEDS = range(1, 3), range(3, 201)
ROUNDS, STEPS = 2, 14


def create_database(draw: SchemaDraw, source: Database, destination: Database) -> None:
    for database in (source, destination):
        database.run(*draw.settings.statements(f"ALTER DATABASE {database.name}"))
    with source.session() as session:
        session.run(*draw.settings.statements(), draw.library(source.server.installation.major))
        for _ in range(draw.random.randint(3, 5)):
            session.run(*draw.table(draw.random.choice(["app", '"Sales Data"'])))


@contextmanager
def writing(source: Database, draw: SchemaDraw, seed: str) -> Iterator[Callable[[], None]]:
    """Run two writers. Yields a function that waits until they have ended another transaction."""
    writers = [Writer(source, draw.settings, f"{seed} {number}") for number in range(2)]
    end = threading.Event()
    with ThreadPoolExecutor(len(writers)) as pool:
        runs = [pool.submit(writer.work_until, end) for writer in writers]

        def let_write() -> None:
            before = sum(writer.commits for writer in writers)
            wait_until(lambda: sum(writer.commits for writer in writers) > before + 1 or any(r.done() for r in runs),
                       "the writers")

        try:
            yield let_write
        finally:
            end.set()
        for run in runs:
            run.result()


def try_to_maintain(stream: OneCall, ddl_travels: bool) -> bool:
    try:
        stream.maintain("global", include_ddl=ddl_travels)
    except psycopg.errors.LockNotAvailable:
        return False
    return True


def follow_advice(stream: OneCall) -> None:
    """With no DDL rule, a table may be reported as out of step. Then resync_table must mend it."""
    for _ in range(20):
        try:
            return stream.sync()
        except psycopg.Error as error:
            assert stream.source.value("SELECT status FROM dba_streams_status") != "OK"
            calls = re.findall(r"streams_adm\.resync_table\('.*?'\)", str(error))
            assert calls, f"the stream stopped: {error}"
            for call in calls:
                stream.source.execute(f"SELECT {call}")
    raise AssertionError("resync_table does not end the trouble")


def check_indexes(destination: Database, draw: SchemaDraw) -> None:
    with destination.session() as session:
        session.run(*draw.settings.statements(), "BEGIN")
        # amcheck has a search_path of its own, so the functions get the application's.
        session.run(*session.column("""
            SELECT format('ALTER FUNCTION %s SET search_path FROM CURRENT', oid::regprocedure) FROM pg_proc
            WHERE pronamespace = 'lib'::regnamespace AND probin IS NULL AND prokind = 'f'"""))
        checked = session.column("""
            SELECT lib.bt_index_check(c.oid, heapallindexed => true)
            FROM pg_class c JOIN pg_am a ON a.oid = relam JOIN pg_index ON indexrelid = c.oid
            WHERE amname = 'btree' AND relkind = 'i' AND indisvalid
              AND relnamespace::regnamespace::text !~ '^(pg_|streams)'""")
        session.execute("ROLLBACK")
    assert checked


@pytest.mark.parametrize("seed", [*QUICK_SEEDS, *(pytest.param(seed, marks=pytest.mark.soak) for seed in LONG_SEEDS)])
def test_ok_means_equal(source: Database, destination: Database, seed: int) -> None:
    draw, chance, ddl_travels = SchemaDraw(seed), random.Random(-seed), seed % 2 == 1
    create_database(draw, source, destination)
    stream = OneCall(source, destination)
    with writing(source, draw, f"{seed} copy"):
        wait_until(lambda: try_to_maintain(stream, ddl_travels), "the writers to let go of the tables with no key")
        stream.sync()

    migrator = Migrator(source, draw, f"{seed} ddl", ddl_travels)
    for number in range(ROUNDS):
        # A backlog is applied in groups, and decoded long after the catalog has moved on.
        stage = chance.choice(["capture", "apply", None])
        home = destination if stage == "apply" else source
        if stage:
            home.execute(f"SELECT {stage}_adm.stop_{stage}({stage}_name) FROM dba_{stage}")
        try:
            with writing(source, draw, f"{seed} {number}") as let_write, migrator.session:
                migrator.session.run(*draw.settings.statements())
                for _ in range(STEPS):
                    let_write()
                    migrator.step()
        finally:
            print(f"round {number}, {draw.settings}, stopped: {stage}", *migrator.history[-STEPS:], sep="\n")
        if stage:
            home.execute(f"SELECT {stage}_adm.start_{stage}({stage}_name) FROM dba_{stage}")

        if ddl_travels:
            stream.sync()
            assert_same_databases(source, destination)
        else:
            follow_advice(stream)
            assert_same_contents(source, destination, source.tables())
        source.wait_for("SELECT status = 'OK' FROM dba_streams_status")
        check_indexes(destination, draw)

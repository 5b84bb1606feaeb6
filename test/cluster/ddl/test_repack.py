"""pg_repack is maintenance: nothing of it reaches a destination."""

import threading

import pytest

from harness import Database
from harness.one_call import OneCall

TABLE = """CREATE EXTENSION pg_repack;
           CREATE TABLE t (id int PRIMARY KEY, gone int, v int, body text); CREATE INDEX ON t (v);
           ALTER TABLE t DROP gone;
           INSERT INTO t SELECT i, 0, repeat(md5(i::text), i % 500) FROM generate_series(1, 2000) i"""
LEFT_OVER = """SELECT relname FROM pg_class WHERE relname ~ '^(table|log|index|pk)_[0-9]+'
               UNION ALL SELECT tgname FROM pg_trigger WHERE tgrelid = 't'::regclass"""


@pytest.fixture
def call(source: Database, destination: Database) -> OneCall:
    if not (source.server.installation.bindir / "pg_repack").exists():
        pytest.skip("pg_repack is not installed for this version")
    source.execute(TABLE)
    return OneCall(source, destination)


def repack(database: Database, *options: str) -> None:
    database.server.installation.run(
        "pg_repack", "--no-kill-backend", "--table=t", *options, "--host=127.0.0.1", f"--port={database.server.port}",
        "--username=postgres", database.name)


def leave_interrupted_run(database: Database) -> None:
    """Make what a run that is killed in its copy leaves, with pg_repack's own statements."""
    database.run(*database.rows("""
        SELECT create_pktype, create_log, create_trigger, enable_trigger,
               create_table_1 || tablespace_orig || create_table_2
        FROM repack.tables WHERE relid = 't'::regclass""")[0])
    database.execute(database.value("SELECT repack.repack_indexdef('t_v_idx'::regclass, 't'::regclass, NULL, true)"))


@pytest.mark.parametrize(("scope", "include_ddl"), [
    (("global",), True), (("global",), False), (("schemas", "public"), True), (("tables", "t"), True)])
def test_a_table_that_is_being_written_is_repacked(call: OneCall, scope: tuple[str, ...], include_ddl: bool) -> None:
    source = call.source
    call.maintain(*scope, include_ddl=include_ddl)
    call.sync()
    is_done = threading.Event()

    def write() -> None:
        with source.session() as session:
            while not is_done.wait(0.005):
                session.execute("""UPDATE t SET v = v + 1 WHERE id = (SELECT 1 + (random() * 1999)::int);
                                   INSERT INTO t SELECT max(id) + 1, 0, repeat('x', 9000) FROM t""")

    writer = threading.Thread(target=write)
    writer.start()
    storage = source.value("SELECT pg_relation_filenode('t')")
    try:
        repack(source)
        repack(source, "--only-indexes")
    finally:
        is_done.set()
        writer.join()
    assert source.value("SELECT pg_relation_filenode('t')") != storage
    source.execute("UPDATE t SET body = body || 'y' WHERE id % 100 = 99")
    call.assert_in_sync("t")
    assert call.destination.column(LEFT_OVER) == []


def test_what_an_interrupted_run_leaves_is_neither_copied_nor_streamed(call: OneCall) -> None:
    source = call.source
    leave_interrupted_run(source)
    call.maintain("global", include_ddl=True)
    source.execute("UPDATE t SET v = 1 WHERE id < 10")
    call.assert_in_sync("t")
    assert call.destination.column(LEFT_OVER) == []
    source.execute(source.value("SELECT format('DROP INDEX index_%s', 't_v_idx'::regclass::oid)"))
    source.run("DROP EXTENSION pg_repack CASCADE", "CREATE EXTENSION pg_repack")
    leave_interrupted_run(source)
    source.execute("UPDATE t SET v = 2 WHERE id < 10")
    call.assert_in_sync("t")
    assert call.destination.column(LEFT_OVER) == []
    assert source.column("SELECT finding FROM streams_adm.health_check() WHERE component ~ 'repack'") == []

"""Where replication of a table begins: instantiation SCNs, and transactions that are open when a rule is added."""

from concurrent.futures import ThreadPoolExecutor

import psycopg
import pytest

from harness import Sandbox, Session, Stream, wait_until
from harness.samples import EVENTS, KV

LATE = "CREATE TABLE late (id int PRIMARY KEY);"


def assert_scn_is_withheld(session: Session) -> None:
    with pytest.raises(psycopg.errors.QueryCanceled):
        session.execute("SET LOCAL statement_timeout = '300ms'; SELECT streams.get_system_change_number()")


def copy_late(stream: Stream) -> None:
    """Instantiate by hand, which is sound while nobody writes to the table."""
    scn = stream.scn()
    stream.destination.execute("INSERT INTO late SELECT unnest(%s::int[])", stream.source.column("TABLE late"))
    stream.instantiate(["late"], scn)


@pytest.mark.core
@pytest.mark.parametrize("first_write", ["INSERT INTO late VALUES (1)", "INSERT INTO kv VALUES (1, 1)"])
def test_table_added_while_a_transaction_is_open(sandbox: Sandbox, stream: Stream, first_write: str) -> None:
    stream.create_tables(KV + LATE)
    stream.set_up(["kv"])
    writer = sandbox.session(stream.source)
    writer.run("BEGIN", first_write)

    # An apply stops at a table that has no SCN yet.
    stream.stop("apply")
    stream.add_rules("apply", "table", "late")
    stream.add_rules("capture", "table", "late")
    writer.execute("INSERT INTO late VALUES (2)")
    assert_scn_is_withheld(stream.source)
    writer.execute("COMMIT")

    copy_late(stream)
    stream.start("apply")
    writer.execute("INSERT INTO late VALUES (3)")
    stream.assert_in_sync()


def test_capture_created_while_a_transaction_is_open(sandbox: Sandbox, stream: Stream) -> None:
    stream.create_tables(LATE)
    writer = sandbox.session(stream.source)
    writer.run("BEGIN", "INSERT INTO late VALUES (1)")
    stream.configure(["late"])
    assert_scn_is_withheld(stream.source)
    writer.run("INSERT INTO late VALUES (2)", "COMMIT")

    copy_late(stream)
    writer.execute("INSERT INTO late VALUES (3)")
    stream.start("capture", "apply")
    stream.assert_in_sync()


def test_waiting_for_an_scn_names_the_blocker(sandbox: Sandbox, stream: Stream) -> None:
    stream.create_tables(LATE)
    writer, asker = sandbox.session(stream.source), sandbox.session(stream.source)
    writer.run("BEGIN", "INSERT INTO late VALUES (1)")
    names = writer.rows("SELECT pg_backend_pid()::text, pg_current_xact_id()::xid::text")[0]
    stream.configure(["late"])

    with ThreadPoolExecutor() as pool:
        scn = pool.submit(asker.call, "streams.get_system_change_number")
        try:
            wait_until(lambda: any(name in notice for name in names for notice in asker.notices), "a notice")
            last_write = writer.value("INSERT INTO late VALUES (2) RETURNING pg_current_wal_insert_lsn()")
        finally:
            writer.execute("COMMIT")
        assert stream.source.value("SELECT %s::pg_lsn > %s", scn.result(), last_write)


def test_scn_is_refused_to_the_transaction_that_blocks_it(stream: Stream) -> None:
    stream.create_tables(KV)
    stream.create_queues()
    stream.source.execute("BEGIN")
    stream.add_rules("capture", "table", "kv")
    assert "commit" in stream.source.refusal("SELECT streams.get_system_change_number()").lower()


@pytest.mark.core
def test_only_commits_after_the_instantiation_scn_are_applied(sandbox: Sandbox, stream: Stream) -> None:
    stream.create_tables(EVENTS + KV)
    stream.configure(["events", "kv"])
    stream.instantiate(["kv"])
    spanning = sandbox.session(stream.source)
    spanning.run("BEGIN", "INSERT INTO events VALUES (2, 'written before, committed after')")
    stream.source.execute("INSERT INTO events VALUES (1, 'before'); INSERT INTO kv VALUES (1, 1)")
    stream.instantiate(["events"])
    spanning.execute("COMMIT")
    stream.source.execute("INSERT INTO events VALUES (3, 'after')")

    stream.start("capture", "apply")
    stream.assert_in_sync("kv")
    assert stream.destination.column("SELECT id FROM events ORDER BY id") == [2, 3]


@pytest.mark.parametrize("level, name", [("schema", ["public"]), ("global", [])])
def test_recursive_scn_covers_tables_without_their_own(stream: Stream, level: str, name: list[str]) -> None:
    stream.create_tables(KV + LATE)
    stream.configure(["kv", "late"])
    stream.destination.call(f"apply_adm.set_{level}_instantiation_scn", *name, stream.source_name, stream.scn(),
                            recursive=True)
    stream.source.execute("INSERT INTO kv VALUES (1, 1); INSERT INTO late VALUES (1)")
    stream.instantiate(["late"])
    stream.source.execute("INSERT INTO late VALUES (2)")

    stream.start("capture", "apply")
    stream.assert_in_sync("kv")
    assert stream.destination.column("TABLE late") == [2]


@pytest.mark.parametrize("schema_scn", [False, True], ids=["none", "schema_only"])
def test_table_without_an_scn_is_queued_until_it_has_one(stream: Stream, schema_scn: bool) -> None:
    stream.create_tables(KV)
    stream.configure(["kv"])
    scn = stream.scn()
    if schema_scn:
        stream.destination.call("apply_adm.set_schema_instantiation_scn", "public", stream.source_name, scn)
    stream.start("capture", "apply")
    stream.source.execute("INSERT INTO kv VALUES (1, 1)")

    message = stream.wait_for_queued_error()["error_message"]
    assert "kv" in message and "instantiation" in message
    assert stream.wait_for_queued_error()["error_number"] == 26687

    stream.instantiate(["kv"], scn)
    stream.retry_errors()
    stream.assert_in_sync()

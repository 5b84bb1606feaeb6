"""Comparing and converging tables while streams run between them."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness import Sandbox, Stream, assert_same_contents
from test_comparison import FILL, KV, compare, converge, differing


def set_up(stream: Stream, rows: int) -> None:
    stream.replicate(f"{KV}; ALTER TABLE t REPLICA IDENTITY FULL; {FILL % rows}")
    stream.source.call("comparison.create_comparison", "c", "public", "t", stream.destination_name,
                       min_rows_in_bucket=50)


@pytest.mark.parametrize("at", ["source", "destination"])
def test_rows_in_flight_are_not_reported(sandbox: Sandbox, stream: Stream, at: str) -> None:
    source, destination = stream.source, stream.destination
    set_up(stream, 200)
    destination.call("streams_adm.create_database_link", "back", source.conninfo)
    destination.call("comparison.create_comparison", "c", "public", "t", "back")
    destination.execute("UPDATE t SET v = 'wrong' WHERE id = 150")
    blocker, local = sandbox.session(destination), sandbox.session(getattr(stream, at))
    blocker.run("BEGIN", "LOCK t IN SHARE MODE")
    source.execute("UPDATE t SET v = 'new' WHERE id < 20; DELETE FROM t WHERE id = 99; INSERT INTO t VALUES (500)")
    with ThreadPoolExecutor() as pool:
        result = pool.submit(compare, local)
        source.wait_for("""SELECT count(*) > 0 FROM pg_stat_activity
                           WHERE wait_event = 'PgSleep' AND datname = current_database()""")
        blocker.execute("COMMIT")
        assert differing(local, result.result()[1]) == {"150"}


def test_busy_rows_are_not_reported(sandbox: Sandbox, stream: Stream) -> None:
    set_up(stream, 200)
    stream.destination.execute("DELETE FROM t WHERE id = 150")
    writer, done = sandbox.session(stream.source), threading.Event()

    def write() -> None:
        while not done.is_set():
            writer.execute("""UPDATE t SET v = random() WHERE id <= 3 OR id = (SELECT (random() * 100)::int);
                              DELETE FROM t WHERE id > 200; INSERT INTO t VALUES (1000 + txid_current())""")

    with ThreadPoolExecutor() as pool:
        writing = pool.submit(write)
        try:
            for _ in range(3):
                scan_id = compare(stream.source)[1]
                assert differing(stream.source, scan_id) == {"150"}
            assert converge(stream.source, scan_id, "LOCAL") == (0, 1, 0, 0)
        finally:
            done.set()
        writing.result()
    stream.assert_in_sync()


def test_a_stopped_stream_is_named_and_not_overtaken(stream: Stream) -> None:
    source = stream.source
    set_up(stream, 10)
    stream.stop("apply")
    source.execute("INSERT INTO t VALUES (11)")
    scan_id = compare(source)[1]
    assert differing(source, scan_id) == {"11"}
    assert any("THE_APPLY" in notice and "is stopped" in notice for notice in source.notices)
    assert "holds changes back" in source.refusal("SELECT comparison.converge('c', %s)", scan_id)
    stream.start("apply")
    assert converge(source, scan_id, "LOCAL") == (0, 0, 0, 0)
    stream.assert_in_sync()


@pytest.mark.slow
def test_a_transaction_that_was_given_up_is_made_good(stream: Stream) -> None:
    source, destination = stream.source, stream.destination
    set_up(stream, 10)
    destination.execute("DELETE FROM t WHERE id = 1")
    source.execute("UPDATE t SET v = 'new' WHERE id <= 3")
    stream.wait_for_queued_error()
    scan_id = compare(source)[1]
    assert "holds changes back" in source.refusal("SELECT comparison.converge('c', %s)", scan_id)
    destination.call("apply_adm.delete_all_errors")
    stream.start("apply")
    assert converge(source, scan_id, "LOCAL") == (0, 3, 0, 0)
    source.execute("UPDATE t SET v = 'newer'")
    stream.assert_in_sync()


def test_a_row_that_changes_during_the_repair_is_left_alone(sandbox: Sandbox, stream: Stream) -> None:
    source, destination = stream.source, stream.destination
    set_up(stream, 10)
    destination.execute("UPDATE t SET v = 'wrong' WHERE id <= 2")
    scan_id = compare(source)[1]
    writer, local = sandbox.session(source), sandbox.session(source)
    writer.run("BEGIN", "SELECT streams.set_tag('\\x17')", "UPDATE t SET v = 'newest' WHERE id = 1")
    with ThreadPoolExecutor() as pool:
        result = pool.submit(converge, local, scan_id, "REMOTE")
        source.wait_for("SELECT count(*) > 0 FROM pg_locks WHERE NOT granted AND locktype = 'transactionid'")
        writer.execute("COMMIT")
        assert result.result() == (1, 0, 0, 0)
    assert source.column("SELECT v FROM t WHERE id <= 2 ORDER BY id") == ["newest", "wrong"]
    assert differing(source, scan_id) == {"1"} and any("still differ" in notice for notice in local.notices)


def test_repairs_stay_where_they_are_made(stream: Stream) -> None:
    source, destination = stream.source, stream.destination
    set_up(stream, 10)
    destination.call("streams_adm.create_database_link", stream.source_name, source.conninfo)
    for database in (source, destination):
        database.call("streams_adm.set_up_queue")
        database.execute("""CREATE FUNCTION spoil() RETURNS trigger LANGUAGE plpgsql AS
                                $$ BEGIN NEW.v := 'spoilt'; RETURN NEW; END $$;
                            CREATE TRIGGER spoil BEFORE INSERT ON t FOR EACH ROW EXECUTE FUNCTION spoil()""")
    destination.call("streams_adm.add_table_rules", "t", "capture", "back")
    source.call("streams_adm.add_table_rules", "t", "apply", "back", source_database=stream.destination_name)
    destination.call("propagation_adm.create_propagation", "back", "streams_queue", "streams_queue", stream.source_name)
    source.call("apply_adm.set_table_instantiation_scn", "t", stream.destination_name,
                destination.call("streams.get_system_change_number"))
    destination.call("capture_adm.start_capture", "back")
    source.call("apply_adm.start_apply", "back")

    for winner, loser, counts in (("LOCAL", destination, (0, 2, 0, 1)), ("REMOTE", source, (2, 0, 1, 0))):
        loser.execute("""SELECT streams.set_tag('\\x17'); DELETE FROM t WHERE id = 1; UPDATE t SET v = '' WHERE id = 2;
                         INSERT INTO t VALUES (20); SELECT streams.set_tag()""")
        scan_id = compare(source)[1]
        assert converge(source, scan_id, winner) == counts
        for database in (source, destination):
            database.call("streams_adm.wait_for_sync")
            assert database.rows("TABLE dba_apply_error") == []
        assert_same_contents(source, destination, ["t"])
    assert source.call("streams.get_tag") is None

    stream.add_rules("capture", "table", "t", include_tagged_lcr=True)
    assert "could send the repair back" in source.refusal("SELECT comparison.converge('c', %s, 'REMOTE')", scan_id)

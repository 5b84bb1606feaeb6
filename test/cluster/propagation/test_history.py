"""A source that is set back to a copy of its files reuses SCNs. That is a gap, however late it is looked at."""

import pytest

from harness import Database, Sandbox, Stream, assert_same_contents, wait_until
from harness.file_copy import FileCopy
from harness.one_call import OneCall
from harness.samples import KV
from harness.server import StopMode

ROWS = "SELECT id, v FROM kv ORDER BY id"
RECEIVERS = "SELECT FROM pg_stat_activity WHERE datname = current_database() AND query ~ 'streams_catalog[.]receive[(]'"


def insert(database: Database, first: int, last: int) -> None:
    database.run(*(f"INSERT INTO kv VALUES ({key}, {key})" for key in range(first, last + 1)))


def outrun_old_history(source: Database, old_end: str) -> None:
    """Commit rows until the WAL is well past what the destination has of the other history."""
    key = 1000
    while source.value("SELECT pg_current_wal_lsn() < %s::pg_lsn + 20000", old_end):
        source.execute("INSERT INTO kv SELECT n, n FROM generate_series(%s, %s) n", key, key + 199)
        key += 200


def wal_end(source: Database) -> str:
    return str(source.value("SELECT pg_current_wal_insert_lsn()"))


def wait_for_gap(sender: Database) -> str:
    return str(sender.wait_for(
        "SELECT error_message FROM dba_propagation WHERE (status, sqlstate) = ('ABORTED', '55S01')"))


def start_propagations(sender: Database) -> None:
    sender.execute("SELECT propagation_adm.start_propagation(propagation_name) FROM dba_propagation")


def one_call(sandbox: Sandbox) -> OneCall:
    source, destination = sandbox.server("source").database(), sandbox.database("destination")
    stream = OneCall(source, destination)
    source.execute(KV)
    stream.maintain("tables", "kv")
    insert(source, 1, 2)
    stream.assert_in_sync()
    return stream


def instantiate_again(stream: OneCall) -> None:
    stream.source.call("streams_adm.remove_destination", stream.LINK, force=True)
    stream.destination.execute("TRUNCATE kv")
    stream.maintain("tables", "kv")
    stream.sync()


def follow_the_hint(stream: OneCall, hint: str) -> None:
    assert "resync_destination" in hint
    stream.source.call("streams_adm.resync_destination", stream.LINK)
    insert(stream.source, 900, 901)
    stream.assert_in_sync()
    for end in (stream.source, stream.destination):
        end.wait_for("SELECT array_agg(status) = '{OK}' FROM dba_streams_status")


@pytest.mark.core
def test_cold_copy_is_a_gap_until_the_stream_is_instantiated_again(sandbox: Sandbox) -> None:
    stream = one_call(sandbox)
    source = stream.source
    copy = FileCopy(source.server)
    insert(source, 3, 100)
    stream.assert_in_sync()
    dead_rows, old_end = stream.destination.rows(ROWS), wal_end(source)

    copy.put_back()
    wait_for_gap(source)
    outrun_old_history(source, old_end)
    start_propagations(source)
    assert "gap" in stream.sync_refusal()
    source.call("streams_adm.resync_table", "kv", stream.LINK)
    assert "gap" in stream.sync_refusal()
    assert stream.destination.rows(ROWS) == dead_rows
    follow_the_hint(stream, wait_for_gap(source))


@pytest.mark.core
def test_snapshot_that_first_runs_without_the_library(sandbox: Sandbox, destination: Database) -> None:
    stream = Stream(sandbox.server("source").database(), destination)
    source = stream.source
    stream.replicate(KV)
    copy = FileCopy(source.server, running=True)
    insert(source, 1, 100)
    stream.assert_in_sync()
    dead_rows, old_end = destination.rows(ROWS), wal_end(source)

    copy.put_back({"shared_preload_libraries": ""})
    outrun_old_history(source, old_end)
    source.server.restart(settings={"shared_preload_libraries": "pg_streams"})
    assert "gap" in source.refusal("SELECT streams_adm.wait_for_sync(timeout => '20 s')")
    assert destination.rows(ROWS) == dead_rows

    # The hint's way for a stream that was made by hand.
    stream.stop("capture")
    source.call("capture_adm.drop_capture", "the_capture")
    for end in (source, destination):
        end.execute("TRUNCATE kv")
    stream.add_rules("capture", "table", "kv")
    stream.start("capture", "propagation")
    stream.instantiate(["kv"])
    insert(source, 1, 2)
    stream.assert_in_sync()
    destination.wait_for("SELECT array_agg(status) = '{OK}' FROM dba_streams_status")


def test_status_and_wait_for_sync_do_not_rely_on_the_propagation(sandbox: Sandbox, destination: Database) -> None:
    stream = Stream(sandbox.server("source").database(), destination)
    source = stream.source
    stream.replicate(KV)
    source.call("aqadm.unschedule_propagation", "capture_queue", stream.destination_name)
    source.execute("""SELECT aqadm.schedule_propagation('capture_queue', %s, start_time => now() + interval '1 day')""",
                   stream.destination_name)
    copy = FileCopy(source.server)
    source.call("aqadm.unschedule_propagation", "capture_queue", stream.destination_name)
    source.call("aqadm.schedule_propagation", "capture_queue", stream.destination_name)
    source.execute("INSERT INTO kv SELECT n, n FROM generate_series(1, 20000) n")
    stream.sync()

    copy.put_back()
    source.worker("propagation")
    assert "timed out" in source.refusal("SELECT streams_adm.wait_for_sync(timeout => '0.2 s')")
    assert source.value("SELECT status FROM dba_streams_status") != "OK"


@pytest.mark.slow
def test_table_copied_from_the_lost_history_is_a_gap(sandbox: Sandbox) -> None:
    stream = one_call(sandbox)
    source = stream.source
    # Nothing after the snapshot travels in the stream.
    source.execute("SELECT capture_adm.stop_capture(capture_name) FROM dba_capture")
    wait_until(lambda: not source.workers("capture"), "the capture to end")
    source.execute("SELECT propagation_adm.stop_propagation(propagation_name) FROM dba_propagation")
    wait_until(lambda: not source.workers("propagation"), "the propagation to end")
    copy = FileCopy(source.server, running=True)
    insert(source, 3, 100)
    source.call("streams_adm.resync_table", "kv", stream.LINK)
    stream.wait_for_status("kv", "DONE")
    old_end = wal_end(source)

    copy.put_back()
    outrun_old_history(source, old_end)
    source.execute("SELECT capture_adm.start_capture(capture_name) FROM dba_capture")
    start_propagations(source)
    assert "gap" in stream.sync_refusal()


@pytest.mark.slow
def test_same_files_started_twice_do_not_both_feed_the_destination(sandbox: Sandbox, destination: Database) -> None:
    stream = Stream(sandbox.server("source").database(), destination)
    source = stream.source
    stream.replicate(KV)
    common = FileCopy(source.server)
    insert(source, 1, 50)
    stream.assert_in_sync()
    stream.stop("propagation")
    first, old_end = FileCopy(source.server), wal_end(source)

    common.put_back({"pg_streams.enabled": "off"})
    outrun_old_history(source, old_end)
    source.server.reload({"pg_streams.enabled": "on"})
    assert "remove_streams_configuration" in wait_for_gap(source)

    first.put_back()
    insert(source, 51, 52)
    stream.start("propagation")
    stream.assert_in_sync()


@pytest.mark.slow
def test_destination_that_is_set_back_is_mended_by_the_hint(sandbox: Sandbox, source: Database) -> None:
    stream = OneCall(source, sandbox.server("destination").database())
    source.execute(KV)
    stream.maintain("tables", "kv")
    stream.sync()
    copy = FileCopy(stream.destination.server, running=True)
    insert(source, 1, 10)
    written = wal_end(source)
    stream.sync()
    source.wait_for("SELECT acked_scn >= %s FROM dba_propagation", written)

    copy.put_back()
    wait_for_gap(source)
    start_propagations(source)
    assert "gap" in stream.sync_refusal()
    follow_the_hint(stream, wait_for_gap(source))


@pytest.mark.slow
def test_stream_that_was_replaced_does_not_return(sandbox: Sandbox) -> None:
    stream = one_call(sandbox)
    source = stream.source
    copy = FileCopy(source.server, running=True)
    insert(source, 3, 100)
    stream.sync()
    instantiate_again(stream)
    dead_rows, old_end = stream.destination.rows(ROWS), wal_end(source)

    copy.put_back({"pg_streams.enabled": "off"})
    outrun_old_history(source, old_end)
    source.server.reload({"pg_streams.enabled": "on"})
    hint = wait_for_gap(source)
    assert stream.destination.rows(ROWS) == dead_rows
    follow_the_hint(stream, hint)


def test_source_that_is_set_back_without_a_start(sandbox: Sandbox, source: Database) -> None:
    stream = Stream(source, sandbox.server("destination").database())
    stream.replicate(KV)
    stream.sync()
    stream.stop("propagation", "apply")
    # This is how the destination looks to a machine that was resumed from a snapshot of its memory.
    ahead = source.value("SELECT (pg_current_wal_insert_lsn() + 2000000)::text")
    stream.destination.execute("UPDATE streams_catalog.subscription SET scn = %s", ahead)
    stream.destination.server.restart()
    stream.start("apply")
    start_propagations(source)
    wait_for_gap(source)

    outrun_old_history(source, ahead)
    start_propagations(source)
    assert "another history" in wait_for_gap(source)


def forward(hub: Stream, end: Database) -> None:
    """Pass what the stream's destination receives on to a third database."""
    end.execute(KV)
    hub.destination.call("streams_adm.create_database_link", "far", end.conninfo)
    start_forwarding(hub, end)


def start_forwarding(hub: Stream, end: Database) -> None:
    end.call("streams_adm.set_up_queue", queue_name="end_queue")
    end.call("streams_adm.add_table_rules", "kv", "apply", "end_apply", "end_queue", source_database=hub.source_name)
    hub.destination.call("propagation_adm.create_propagation", "onward", "apply_queue", "end_queue", "far")
    end.call("apply_adm.set_table_instantiation_scn", "kv", hub.source_name, hub.scn())
    end.call("apply_adm.start_apply", "end_apply")
    hub.sync()


@pytest.mark.slow
def test_hub_passes_the_history_on(sandbox: Sandbox, destination: Database) -> None:
    server = sandbox.server("both")
    stream = Stream(server.database(), server.database())
    source = stream.source
    stream.replicate(KV)
    forward(stream, destination)
    modes: tuple[StopMode, ...] = ("immediate", "fast")
    for key, mode in enumerate(modes):
        insert(source, key, key)
        server.restart(mode)
        insert(source, key + 10, key + 10)
        stream.assert_in_sync()
        assert_same_contents(source, destination, ["kv"])

    # The hub is set back with its source, so only the last destination has the lost rows.
    copy = FileCopy(server, running=True)
    insert(source, 20, 100)
    stream.sync()
    dead_rows, old_end = destination.rows(ROWS), wal_end(source)
    copy.put_back({"pg_streams.enabled": "off"})
    outrun_old_history(source, old_end)
    server.reload({"pg_streams.enabled": "on"})
    wait_for_gap(stream.destination)
    assert "gap" in source.refusal("SELECT streams_adm.wait_for_sync(timeout => '20 s')")
    assert destination.rows(ROWS) == dead_rows


@pytest.mark.slow
@pytest.mark.parametrize("has_apply", [True, False], ids=["with an apply", "only forwarding"])
@pytest.mark.parametrize("first_hop", ["into the hub", "out of the hub"])
def test_hub_that_is_set_back_with_its_source_has_no_gap_itself(sandbox: Sandbox, destination: Database,
                                                                first_hop: str, has_apply: bool) -> None:
    """Only the last destination has the lost rows, whichever hop connects first."""
    server = sandbox.server("both")
    stream = Stream(server.database(), server.database())
    source, hub = stream.source, stream.destination
    stream.replicate(KV)
    forward(stream, destination)
    if not has_apply:
        stream.stop("apply")
        hub.call("apply_adm.drop_apply", "the_apply")
    copy = FileCopy(server, running=True)
    # So many that the new history stays behind the old one.
    source.execute("INSERT INTO kv SELECT n, n FROM generate_series(100, 20000) n")
    stream.sync()
    dead_rows = destination.rows(ROWS)

    copy.put_back({"pg_streams.enabled": "off"})
    insert(source, 1, 2)
    late_sender = hub if first_hop == "into the hub" else source
    late_sender.execute("SELECT propagation_adm.stop_propagation(propagation_name) FROM dba_propagation")
    destination.wait_for(f"SELECT NOT EXISTS ({RECEIVERS})")
    server.reload({"pg_streams.enabled": "on"})
    if late_sender is hub:
        hub.wait_for("SELECT total_msgs >= 2 FROM v$propagation_receiver")
    else:
        destination.wait_for(f"SELECT EXISTS ({RECEIVERS} AND state = 'idle')")
        server.restart()
    start_propagations(late_sender)

    wait_for_gap(hub)
    assert "gap" in source.refusal("SELECT streams_adm.wait_for_sync(timeout => '20 s')")
    assert destination.rows(ROWS) == dead_rows

    # Where the hints lead.
    assert "by hand" in source.refusal("SELECT streams_adm.resync_destination('far')")
    hub.call("propagation_adm.drop_propagation", "onward")
    destination.call("streams_adm.remove_queue", "end_queue", cascade=True)
    destination.execute("TRUNCATE kv")
    insert(destination, 1, 2)
    start_forwarding(stream, destination)
    insert(source, 3, 4)
    stream.sync()
    for end in [destination, hub] if has_apply else [destination]:
        assert_same_contents(source, end, ["kv"])


@pytest.mark.slow
def test_hub_that_is_set_back_goes_on_from_retained_wal(sandbox: Sandbox, destination: Database) -> None:
    stream = sandbox.own_stream()
    source, hub = stream.source, stream.destination
    stream.replicate(KV)
    source.call("capture_adm.alter_capture", "the_capture", checkpoint_retention_time=1)
    forward(stream, destination)
    before = stream.scn()
    insert(source, 100, 101)
    source.call("streams_adm.wait_for_sync")
    # The far end has the rows before the hub has saved that it sent them. A copy made in between stands further back.
    source.wait_for("SELECT applied_scn >= %s FROM dba_capture", before)
    copy = FileCopy(hub.server)
    source.server.restart()
    insert(source, 1, 10)
    stream.start("propagation")
    stream.sync()

    stream.stop("capture", "propagation")
    copy.put_back()
    hub.wait_for("SELECT status = 'ENABLED' AND error_message ~ 'has yet to hear' FROM dba_propagation")
    source.call("capture_adm.alter_capture", "the_capture", start_scn=before)
    stream.start("capture", "propagation")
    insert(source, 11, 12)
    stream.assert_in_sync()
    assert_same_contents(source, destination, ["kv"])


@pytest.mark.slow
def test_table_loaded_by_hand_belongs_to_its_history(sandbox: Sandbox) -> None:
    stream = sandbox.own_stream()
    source = stream.source
    stream.replicate(KV)

    def load_by_hand(first: int, last: int) -> None:
        for database in (source, stream.destination):
            insert(database, first, last)
        stream.instantiate(["kv"], stream.scn())

    stream.sync()
    stream.stop("capture", "propagation")
    source.server.restart()
    load_by_hand(1, 2)
    stream.start("capture", "propagation")
    stream.assert_in_sync()

    stream.stop("capture", "propagation")
    copy = FileCopy(source.server, running=True)
    load_by_hand(3, 50)
    old_end = wal_end(source)
    copy.put_back()
    outrun_old_history(source, old_end)
    stream.start("capture", "propagation")
    assert "another history" in wait_for_gap(source)

"""What may happen around a source's upgrade. Dropping the slot stands for pg_upgrade, which test_versions runs."""

from concurrent.futures import ThreadPoolExecutor

from harness import Sandbox, Stream, same_contents, wait_until
from harness.samples import KV


def lose_the_slot(stream: Stream) -> None:
    stream.source.call("streams_adm.prepare_upgrade")
    stream.source.wait_for("SELECT NOT active FROM pg_replication_slots WHERE database = current_database()")
    stream.source.call("pg_drop_replication_slot", *stream.source.slots())


def wait_for_the_new_slot(stream: Stream) -> None:
    stream.source.wait_for("SELECT resumed_scn IS NOT NULL FROM streams_catalog.capture")


def test_client_that_comes_and_goes_during_the_drain_is_replicated(sandbox: Sandbox, stream: Stream) -> None:
    stream.replicate(KV)
    source, holder = stream.source, sandbox.session(stream.destination)
    holder.run("BEGIN", "LOCK kv")
    source.execute("INSERT INTO kv VALUES (1, 1)")
    pid = source.value("SELECT pg_backend_pid()")
    activity = source.server.admin
    with ThreadPoolExecutor() as pool:
        preparing = pool.submit(source.call, "streams_adm.prepare_upgrade")
        activity.wait_for("SELECT wait_event = 'PgSleep' FROM pg_stat_activity WHERE pid = %s", pid)
        with source.session() as late:
            late_pid, written = late.rows(
                "INSERT INTO kv VALUES (2, 2) RETURNING pg_backend_pid(), pg_current_wal_insert_lsn()")[0]
        activity.wait_for("SELECT NOT EXISTS (SELECT FROM pg_stat_activity WHERE pid = %s)", late_pid)
        holder.execute("COMMIT")
        preparing.result()
    assert source.value("SELECT drained_scn > %s FROM streams_catalog.capture", written)
    wait_until(lambda: same_contents(source, stream.destination, "kv"), "the late row to be applied")


def test_propagation_connects_before_the_new_slot_is_made(sandbox: Sandbox, stream: Stream) -> None:
    stream.replicate(KV)
    blocker = sandbox.session(stream.source.server.admin)
    lose_the_slot(stream)
    wait_until(lambda: not stream.destination.workers("receiver"), "the old receiver to end")
    blocker.run("BEGIN", "SELECT txid_current()")
    stream.source.call("streams_adm.adopt_configuration")
    stream.destination.wait_for("SELECT EXISTS (SELECT FROM v$propagation_receiver WHERE session_id IS NOT NULL)")
    blocker.execute("COMMIT")
    wait_for_the_new_slot(stream)
    stream.source.execute("INSERT INTO kv VALUES (1, 1)")
    stream.assert_in_sync()


def test_stream_is_split_off_before_it_has_passed_the_upgrade(sandbox: Sandbox) -> None:
    stream = sandbox.own_stream()
    stream.replicate(KV)
    source = stream.source
    lose_the_slot(stream)
    source.call("aqadm.disable_propagation_schedule", "capture_queue", stream.destination_name)
    # As if the new server had another system identifier.
    for database in (source, stream.destination):
        database.execute("UPDATE streams_catalog.lane SET system_id = 1")
    source.call("streams_adm.adopt_configuration")
    wait_for_the_new_slot(stream)

    source.call("apply_adm.create_apply", "capture_queue", "other_subscriber")
    source.call("streams_adm.split_streams", "the_propagation", cloned_capture_name="clone")
    source.wait_for("SELECT status = 'SPLIT DONE' FROM dba_streams_split_merge")
    source.call("capture_adm.start_capture", "clone")
    source.call("aqadm.enable_propagation_schedule", "capture_queue", stream.destination_name)
    source.execute("INSERT INTO kv VALUES (1, 1)")
    wait_until(lambda: same_contents(source, stream.destination, "kv"), "the clone to deliver")

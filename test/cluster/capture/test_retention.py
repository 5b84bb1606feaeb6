"""Holding WAL for later: checkpoint_retention_time, going back with start_scn, and builds."""

import shutil

import pytest

from harness import Sandbox, Stream, assert_same_contents, wait_until
from harness.samples import EVENTS, KV, insert_events


def alter(stream: Stream, **settings: object) -> None:
    stream.source.call("capture_adm.alter_capture", "the_capture", **settings)


def write_and_acknowledge(stream: Stream, statement: str) -> str:
    stream.source.execute(statement)
    scn = stream.scn()
    stream.assert_in_sync()
    stream.source.wait_for("SELECT applied_scn >= %s FROM dba_capture", scn)
    return scn


def test_destination_restored_from_an_older_backup(sandbox: Sandbox) -> None:
    stream = sandbox.own_stream()
    stream.replicate(EVENTS)
    alter(stream, checkpoint_retention_time=1)
    stream.source.execute(insert_events(1, 10))
    stream.assert_in_sync()

    server = stream.destination.server
    backup = server.data.with_suffix(".backup")
    server.stop()
    shutil.copytree(server.data, backup)
    server.start()
    stream.start("propagation")
    write_and_acknowledge(stream, insert_events(11, 500))
    stream.source.server.restart()

    server.stop()
    shutil.rmtree(server.data)
    backup.rename(server.data)
    server.installation.hand_over(server.data)
    server.start()
    stream.start("propagation")
    assert "gap" in stream.wait_for_abort("propagation")

    alter(stream, start_scn=stream.destination.value("SELECT applied_message_number FROM dba_apply_progress"))
    stream.start("propagation")
    stream.source.execute(insert_events(501, 510))
    stream.assert_in_sync()


def test_subscribers_that_are_ahead_get_nothing_twice(stream: Stream) -> None:
    stream.replicate(EVENTS)
    source = stream.source
    alter(stream, checkpoint_retention_time=0.5)
    assert stream.view("capture")["checkpoint_retention_time"] == 0.5
    before = write_and_acknowledge(stream, insert_events(1, 10))
    between = source.value("SELECT clock_timestamp()")
    after = write_and_acknowledge(stream, insert_events(11, 20))

    alter(stream, start_time=between)
    assert source.value("SELECT start_scn >= %s AND start_scn < %s FROM dba_capture", before, after)
    write_and_acknowledge(stream, insert_events(21, 30))
    alter(stream, start_scn=stream.view("capture")["first_scn"])
    write_and_acknowledge(stream, insert_events(31, 40))
    assert source.value("SELECT total_messages_enqueued FROM v$streams_capture") == 40

    alter(stream, first_scn=after)
    stream.wait_for_acknowledgement(after)
    refusal = "SELECT capture_adm.alter_capture('the_capture', {} => %s)".format
    assert f"before first_scn {after}" in source.refusal(refusal("start_scn"), before)
    assert "before first_scn" in source.refusal(refusal("start_time"), between)

    # The same once the slot has let go of the WAL of that time.
    def has_let_go() -> bool:
        source.execute("CHECKPOINT")
        alter(stream, first_scn=write_and_acknowledge(stream, "UPDATE events SET id = id WHERE id = 1"))
        return bool(source.value("SELECT required_checkpoint_scn > %s FROM dba_capture", after))

    wait_until(has_let_go, "the slot to move")
    assert "before first_scn" in source.refusal(refusal("start_time"), between)
    assert "only moves forward" in source.refusal(refusal("first_scn"), before)
    assert "acknowledged" in source.refusal(refusal("first_scn"), "FF/0")


def test_first_scn_moves_on_as_checkpoints_age(stream: Stream) -> None:
    stream.replicate(KV)
    alter(stream, checkpoint_retention_time=1)
    scn = write_and_acknowledge(stream, "INSERT INTO kv VALUES (1, 1)")
    assert stream.source.value("SELECT first_scn < %s FROM dba_capture", scn)
    alter(stream, checkpoint_retention_time=1 / 86400)
    stream.wait_for_acknowledgement(scn)
    assert stream.source.value("SELECT first_scn >= %s FROM dba_capture", scn)


def test_skipping_forward_is_loud(stream: Stream) -> None:
    stream.replicate(KV)
    stream.stop("capture")
    stream.source.execute("INSERT INTO kv VALUES (1, 1)")
    alter(stream, start_scn=stream.scn())
    assert any("skips what committed" in notice for notice in stream.source.notices)
    stream.start("capture")
    assert "gap" in stream.wait_for_abort("propagation")


@pytest.mark.core
def test_capture_made_later_starts_at_a_build(stream: Stream) -> None:
    stream.create_tables(EVENTS + KV)
    source = stream.source
    source.call("capture_adm.prepare_table_instantiation", "events")
    first_scn = source.call("capture_adm.build")
    assert source.rows("SELECT first_scn, status FROM dba_capture_builds") == [(first_scn, "USABLE")]
    source.run(insert_events(1, 20), "DELETE FROM events WHERE id < 5", "INSERT INTO kv VALUES (1, 1)")

    stream.create_queues()
    source.call("capture_adm.create_capture", "capture_queue", "the_capture", first_scn=first_scn)
    stream.add_rules("apply", "global")
    stream.create_propagation()
    stream.instantiate(["events"], first_scn)
    # The rule comes in a later transaction, and still holds from the start.
    stream.add_rules("capture", "table", "events")
    source.call("capture_adm.drop_build", first_scn)
    stream.start("capture", "apply")
    stream.sync()
    assert_same_contents(source, stream.destination, ["events"])
    assert stream.destination.rows("TABLE kv") == []
    wait_until(lambda: source.slots() == [stream.view("capture")["slot_name"]], "the build's slot to go")


def test_build_goes_when_it_expires_or_is_rolled_back(stream: Stream) -> None:
    source = stream.source
    source.call("capture_adm.build", "200 ms")
    wait_until(lambda: not source.slots(), "the build to expire")
    assert source.rows("TABLE dba_capture_builds") == []

    with source.session() as builder:
        builder.run("BEGIN", "SELECT capture_adm.build()")
        [slot] = source.slots()
        # The manager drops this orphan, and so has looked at the open build's slot too.
        source.execute("SELECT pg_copy_logical_replication_slot(%s, %s)", slot, slot.split("build")[0] + "999")
        source.call("streams_adm.set_up_queue")
        wait_until(lambda: source.slots() == [slot], "the orphan to go")
        builder.execute("ROLLBACK")
    wait_until(lambda: not source.slots(), "the slot of the build to go")

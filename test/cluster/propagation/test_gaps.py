"""Changes that can no longer be had stop the stream loudly; nothing after them is applied."""

import pytest

from harness import Database, Sandbox, Stream, wait_until
from harness.samples import EVENTS, KV
from harness.stream import STAGES


def miss_a_row(stream: Stream) -> str:
    """Replicate row 1, write row 2 with the capture stopped, and return the slot's name."""
    stream.replicate(KV)
    stream.source.execute("INSERT INTO kv VALUES (1, 1)")
    stream.sync()
    stream.stop("capture")
    wait_until(lambda: not stream.source.workers("capture"), "the capture to end")
    [slot] = stream.source.slots()
    stream.source.wait_for("SELECT NOT active FROM pg_replication_slots WHERE slot_name = %s", slot)
    stream.source.execute("INSERT INTO kv VALUES (2, 2)")
    return slot


def assert_gap_on_start(stream: Stream) -> str:
    stream.source.execute("INSERT INTO kv VALUES (3, 3)")
    stream.start("capture")
    message = stream.wait_for_abort(*STAGES)
    assert "gap" in message
    assert stream.destination.rows("TABLE kv") == [(1, 1)]
    return message


@pytest.mark.core
def test_dropped_slot(stream: Stream) -> None:
    slot = miss_a_row(stream)
    stream.source.call("pg_drop_replication_slot", slot)
    assert slot in assert_gap_on_start(stream)

    stream.start("capture")
    assert slot in stream.wait_for_abort("capture")
    assert stream.source.slots() == []
    assert slot in stream.source.refusal("SELECT streams_adm.wait_for_sync(timeout => '60 s')")


def test_slot_dropped_and_made_again(stream: Stream) -> None:
    slot = miss_a_row(stream)
    stream.source.call("pg_drop_replication_slot", slot)
    stream.source.call("pg_create_logical_replication_slot", slot, "pg_streams")
    assert_gap_on_start(stream)


def test_slot_advanced_by_hand(stream: Stream) -> None:
    slot = miss_a_row(stream)
    stream.source.execute("SELECT pg_replication_slot_advance(%s, pg_current_wal_lsn())", slot)
    assert_gap_on_start(stream)


@pytest.mark.core
def test_invalidated_slot(sandbox: Sandbox) -> None:
    stream = sandbox.own_stream()
    slot = miss_a_row(stream)
    stream.source.server.reload({"max_slot_wal_keep_size": "1MB"})

    def outrun() -> bool:
        stream.source.run("SELECT pg_current_xact_id()", "SELECT pg_switch_wal()", "CHECKPOINT")
        return bool(stream.source.value("SELECT wal_status = 'lost' FROM pg_replication_slots"))

    wait_until(outrun, "the slot to be invalidated")
    assert slot in assert_gap_on_start(stream)


def test_source_failed_over_without_its_slot(sandbox: Sandbox) -> None:
    stream = sandbox.own_stream()
    slot = miss_a_row(stream)
    standby = sandbox.standby(stream.source.server)
    stream.source.server.stop()
    standby.promote()
    stream.source = Database(standby, stream.source.name)
    assert slot in assert_gap_on_start(stream)


def test_destination_set_back_to_an_older_copy(sandbox: Sandbox) -> None:
    stream = sandbox.own_stream()
    proxy = sandbox.proxy(stream)
    stream.replicate(KV)
    stream.source.execute("INSERT INTO kv VALUES (1, 1)")
    stream.sync()
    older = sandbox.standby(stream.destination.server, "older")
    older.promote()
    stream.source.execute("INSERT INTO kv VALUES (2, 2)")
    scn = stream.scn()
    stream.sync()
    stream.wait_for_acknowledgement(scn)

    stream.destination.server.stop()
    stream.destination = Database(older, stream.destination.name)
    proxy.redirect(stream.destination)
    stream.source.execute("INSERT INTO kv VALUES (3, 3)")
    assert "gap" in stream.wait_for_abort(*STAGES)
    assert stream.destination.rows("TABLE kv") == [(1, 1)]


@pytest.mark.core
def test_instantiation_scn_older_than_the_capture(stream: Stream) -> None:
    stream.create_tables(KV)
    too_early = stream.scn()
    stream.source.execute("INSERT INTO kv VALUES (1, 1)")
    stream.configure(["kv"])
    in_time = stream.scn()
    stream.instantiate(["kv"], too_early)
    stream.source.execute("INSERT INTO kv VALUES (2, 2)")
    stream.start("capture", "apply")
    assert "gap" in stream.wait_for_abort("apply")
    assert stream.destination.rows("TABLE kv") == []

    stream.destination.execute("INSERT INTO kv VALUES (1, 1)")
    stream.instantiate(["kv"], in_time)
    stream.start("apply")
    stream.assert_in_sync()


def test_instantiation_scn_older_than_the_tables_rule(stream: Stream) -> None:
    stream.create_tables(KV + EVENTS)
    stream.set_up(["events"])
    stream.instantiate(["kv"])
    stream.source.execute("INSERT INTO kv VALUES (1, 1)")
    stream.add_rules("apply", "table", "kv")
    stream.add_rules("capture", "table", "kv")
    stream.source.execute("INSERT INTO kv VALUES (2, 2)")
    message = stream.wait_for_abort("apply")
    assert "gap" in message and "kv" in message
    assert stream.destination.rows("TABLE kv") == []

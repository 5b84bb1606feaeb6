"""The source lets go only of what the destination, and its synchronous standby, cannot lose."""

from contextlib import suppress

import pytest

from harness import Database, Sandbox, Stream, assert_same_contents, wait_until
from harness.faults import fault
from harness.samples import EVENTS, insert_events


def is_acknowledged_soon(stream: Stream, scn: str) -> bool:
    """Nothing signals that no acknowledgement is coming, so this gives a stream that is at work some time."""
    def is_acknowledged() -> bool:
        assert [stream.view(stage)["status"] for stage in ("capture", "propagation")] == ["ENABLED", "ENABLED"]
        return bool(stream.source.value("SELECT applied_scn >= %s FROM dba_capture", scn))

    with suppress(TimeoutError):
        return wait_until(is_acknowledged, "an acknowledgement", timeout=1.5)
    return False


@pytest.mark.slow
def test_acknowledged_work_survives_a_crash_despite_asynchronous_commit(sandbox: Sandbox) -> None:
    stream = sandbox.own_stream(destination={"synchronous_commit": "off", "wal_writer_delay": "10s"})
    stream.replicate(EVENTS)
    # The set-up's own commits are asynchronous too.
    stream.destination.execute("CHECKPOINT")
    stream.source.execute(insert_events(1, 3))
    scn = stream.scn()
    stream.sync()
    stream.wait_for_acknowledgement(scn)

    stream.stop("propagation")
    stream.destination.server.restart("immediate")
    assert_same_contents(stream.source, stream.destination, ["events"])


def test_work_that_was_visible_but_not_durable_is_sent_again(sandbox: Sandbox) -> None:
    stream = sandbox.own_stream(destination={"wal_writer_delay": "10s"})
    stream.replicate(EVENTS)
    with fault(stream.destination, "apply_after_commit", "wait"):
        before = stream.scn()
        stream.source.execute(insert_events(1, 3))
    # A new connection asks where the destination stands, and must not be told of the unflushed commit.
    receiver = stream.destination.worker("receiver")
    stream.source.call("pg_terminate_backend", stream.source.worker("propagation"))
    wait_until(lambda: set(stream.destination.workers("receiver")) - {receiver}, "a new receiver")
    # If one comes, the commit has been flushed meanwhile, and the crash cannot lose it.
    is_acknowledged_soon(stream, stream.source.value("SELECT %s::pg_lsn + 100", before))

    stream.destination.server.restart("immediate")
    stream.assert_in_sync()


@pytest.mark.parametrize("apply_runs", [pytest.param(True, marks=pytest.mark.core), False], ids=["applied", "stored"])
def test_failover_to_a_synchronous_standby_loses_nothing(sandbox: Sandbox, apply_runs: bool) -> None:
    stream = sandbox.own_stream(destination={"pg_streams.pool_size": "1MB"})
    proxy = sandbox.proxy(stream)
    primary = stream.destination.server
    standby = sandbox.standby(primary)
    primary.reload({"synchronous_standby_names": standby.name})
    primary.admin.wait_for("SELECT sync_state = 'sync' FROM pg_stat_replication")
    stream.replicate(EVENTS)
    stream.source.execute(insert_events(1, 3))
    stream.assert_in_sync()
    if not apply_runs:
        stream.stop("apply")

    standby.reload({"primary_conninfo": ""})
    primary.admin.wait_for("SELECT NOT EXISTS (TABLE pg_stat_replication)")
    stream.source.execute(insert_events(4, 2000))
    scn = stream.scn()
    stream.source.execute(insert_events(0, 0))
    stream.destination.wait_for("""
        SELECT EXISTS (SELECT FROM events WHERE id = 4)
            OR EXISTS (SELECT FROM streams_catalog.lanes() WHERE stored_bytes > 0)
            OR EXISTS (SELECT FROM pg_stat_activity WHERE wait_event = 'SyncRep')""")
    assert not is_acknowledged_soon(stream, scn)
    assert stream.source.value("SELECT confirmed_flush_lsn < %s FROM pg_replication_slots", scn)

    primary.stop("immediate")
    standby.promote()
    stream.destination = Database(standby, stream.destination.name)
    proxy.redirect(stream.destination)
    if not apply_runs:
        stream.start("apply")
    stream.assert_in_sync()


@pytest.mark.parametrize("is_behind", [False, True], ids=["level", "behind"])
def test_failover_to_an_asynchronous_standby_goes_on_or_reports_its_loss(sandbox: Sandbox, is_behind: bool) -> None:
    stream = sandbox.own_stream()
    proxy = sandbox.proxy(stream)
    primary = stream.destination.server
    standby = sandbox.standby(primary)
    stream.replicate(EVENTS)
    stream.source.execute(insert_events(1, 3))
    stream.assert_in_sync()
    stream.stop("propagation")
    primary.admin.execute("CHECKPOINT")
    level = primary.admin.value("SELECT pg_current_wal_flush_lsn()")
    standby.admin.wait_for("SELECT pg_last_wal_replay_lsn() >= %s", level)
    standby.reload({"primary_conninfo": ""})
    primary.admin.wait_for("SELECT NOT EXISTS (TABLE pg_stat_replication)")

    stream.source.execute(insert_events(4, 6))
    if is_behind:
        scn = stream.scn()
        stream.start("propagation")
        stream.sync()
        stream.wait_for_acknowledgement(scn)
        stream.stop("propagation")
    primary.stop("immediate")
    standby.promote()
    stream.destination = Database(standby, stream.destination.name)
    proxy.redirect(stream.destination)
    stream.source.execute(insert_events(7, 9))
    stream.start("propagation")
    if is_behind:
        assert "gap" in stream.wait_for_abort("propagation")
        assert stream.destination.column("SELECT id FROM events ORDER BY id") == [1, 2, 3]
    else:
        stream.assert_in_sync()

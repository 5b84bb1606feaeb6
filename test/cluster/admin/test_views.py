"""The views, and wait_for_sync, tell the truth about a running stream."""

import re

import pytest

from harness import Sandbox, Stream
from harness.samples import KV
from harness.stream import STAGES, Stage


def write(stream: Stream, key: int) -> str:
    """Commit a row, and return a position inside its transaction."""
    return str(stream.source.value("INSERT INTO kv VALUES (%s, 0) RETURNING pg_current_wal_insert_lsn()", key))


@pytest.mark.core
def test_positions_follow_the_changes(stream: Stream) -> None:
    stream.replicate(KV)
    for key in (1, 2):
        began = stream.source.value("SELECT now()")
        written = write(stream, key)
        stream.sync()
        for column in ("captured_scn", "last_enqueued_scn", "applied_scn"):
            stream.source.wait_for(f"SELECT {column} > %s FROM dba_capture", written)
        stream.source.wait_for("SELECT acked_scn > %s FROM dba_propagation", written)
        progress = stream.destination.record("SELECT *, applied_message_number > %s AS past FROM dba_apply_progress",
                                             written)
        assert progress["past"]
        assert (progress["apply_name"], progress["source_database"]) == ("THE_APPLY", "HQ.EXAMPLE.COM")
        assert began <= progress["applied_message_create_time"] <= progress["apply_time"]
    assert stream.source.value("""SELECT first_scn <= start_scn AND required_checkpoint_scn <= captured_scn
                                         AND captured_scn <= pg_current_wal_insert_lsn() FROM dba_capture""")


def test_positions_downstream_of_a_stopped_stage_stand_still(stream: Stream) -> None:
    stream.replicate(KV)
    stream.stop("propagation")
    write(stream, 1)
    written = write(stream, 2)
    stream.source.wait_for("SELECT last_enqueued_scn > %s FROM dba_capture", written)
    assert stream.source.value("SELECT applied_scn < %s FROM dba_capture", written)
    assert stream.source.value("SELECT acked_scn < %s FROM dba_propagation", written)
    assert stream.destination.value("SELECT applied_message_number < %s FROM dba_apply_progress", written)


def test_configuration_is_shown(stream: Stream) -> None:
    stream.replicate(KV)
    source, destination = stream.source, stream.destination
    assert source.rows("TABLE global_name") == [("HQ.EXAMPLE.COM",)]
    assert source.rows("SELECT queue_name, source_database, status FROM dba_capture") == [
        ("CAPTURE_QUEUE", "HQ.EXAMPLE.COM", "ENABLED")]
    assert source.rows("SELECT source_queue_name, destination_queue_name, destination_dblink FROM dba_propagation") == [
        ("CAPTURE_QUEUE", "APPLY_QUEUE", "EAST.EXAMPLE.COM")]
    assert destination.rows("SELECT streams_type, streams_name, schema_name, object_name FROM dba_streams_rules") == [
        ("APPLY", "THE_APPLY", "public", "kv")]
    assert destination.rows("""SELECT source_database, source_object_owner, source_object_name
                               FROM dba_apply_instantiated_objects""") == [("HQ.EXAMPLE.COM", "public", "kv")]


@pytest.mark.parametrize("stage, prefix", [("capture", r"CP\d\d"), ("propagation", r"P\d\d\d"), ("apply", r"AP\d\d")])
def test_workers_show_in_pg_stat_activity(stream: Stream, stage: Stage, prefix: str) -> None:
    stream.replicate(KV)
    home = stream.home(stage)
    name = home.value("SELECT application_name FROM pg_stat_activity WHERE pid = %s", home.worker(stage))
    assert re.search(f"{prefix}.*THE_{stage.upper()}", name)


@pytest.mark.parametrize("stage", STAGES)
def test_wait_for_sync_names_a_stopped_stage(stream: Stream, stage: Stage) -> None:
    stream.replicate(KV)
    stream.stop(stage)
    write(stream, 1)
    assert f"THE_{stage.upper()}" in stream.source.refusal("SELECT streams_adm.wait_for_sync(timeout => '60 s')")


def test_wait_for_sync_gives_the_cause_of_an_abort(stream: Stream) -> None:
    stream.replicate(KV, f"{KV} ALTER TABLE kv ADD CONSTRAINT never CHECK (false)")
    write(stream, 1)
    assert "never" in stream.source.refusal("SELECT streams_adm.wait_for_sync(timeout => '60 s')")


def test_wait_for_sync_times_out_while_the_apply_is_blocked(sandbox: Sandbox, stream: Stream) -> None:
    stream.replicate(KV)
    holder = sandbox.session(stream.destination)
    holder.run("BEGIN", "LOCK kv")
    write(stream, 1)
    assert "time" in stream.source.refusal("SELECT streams_adm.wait_for_sync(timeout => '0.5 s')").lower()

    holder.execute("ROLLBACK")
    stream.assert_in_sync()

"""The parameters that stop a capture or make it pass over a transaction, and its counters."""

import pytest

from harness import Stream, wait_until
from harness.samples import EVENTS, KV, insert_events


def set_parameter(stream: Stream, name: str, value: object) -> None:
    stream.source.call("capture_adm.set_parameter", "the_capture", name, None if value is None else str(value))


def stopped_stream(stream: Stream) -> None:
    stream.replicate(KV + EVENTS)
    stream.stop("capture")
    wait_until(lambda: not stream.source.workers("capture"), "the capture to end")


def wait_for_limit(stream: Stream, parameter: str) -> None:
    """Wait until the capture is down and the destination has all that it enqueued."""
    stream.wait_for_error("capture", parameter)
    capture = stream.view("capture")
    assert capture["status"] == "DISABLED"
    stream.destination.wait_for("SELECT applied_message_number >= %s FROM dba_apply_progress",
                                capture["last_enqueued_scn"])


@pytest.mark.core
def test_maximum_scn(stream: Stream) -> None:
    stopped_stream(stream)
    with stream.source.session() as straddler:
        straddler.run("BEGIN", "INSERT INTO kv VALUES (2, 2)")
        stream.source.execute("INSERT INTO kv VALUES (1, 1)")
        scn = stream.scn()
        straddler.execute("COMMIT")
    # One byte into the straddler's commit record.
    set_parameter(stream, "maximum_scn", stream.source.value("SELECT %s::pg_lsn + 1", scn))
    stream.start("capture")
    wait_for_limit(stream, "maximum_scn")
    assert stream.destination.rows("TABLE kv") == [(1, 1)]

    set_parameter(stream, "maximum_scn", None)
    stream.start("capture")
    stream.assert_in_sync()


def test_message_limit_ends_with_a_whole_transaction(stream: Stream) -> None:
    stopped_stream(stream)
    stream.source.run(*(f"INSERT INTO kv SELECT id, 0 FROM generate_series({n}, {n + 2}) id" for n in range(0, 30, 3)))
    set_parameter(stream, "message_limit", 4)
    set_parameter(stream, "disable_on_limit", "yes")
    stream.start("capture")
    wait_for_limit(stream, "message_limit")
    assert stream.destination.column("SELECT id FROM kv ORDER BY 1") == list(range(6))

    set_parameter(stream, "disable_on_limit", "n")
    set_parameter(stream, "message_limit", 10)
    stream.start("capture")
    stream.assert_in_sync()
    assert stream.view("capture")["status"] == "ENABLED"


def test_time_limit(stream: Stream) -> None:
    stream.replicate(KV)
    first = stream.source.worker("capture")
    set_parameter(stream, "time_limit", 1)
    wait_until(lambda: stream.source.worker("capture") != first, "the capture to be started again")
    stream.source.execute("INSERT INTO kv VALUES (1, 1)")
    stream.assert_in_sync()
    set_parameter(stream, "disable_on_limit", "Y")
    wait_for_limit(stream, "time_limit")


def test_ignore_transaction(stream: Stream) -> None:
    stream.replicate(KV + EVENTS)
    with stream.source.session() as small, stream.source.session() as large:
        small.run("BEGIN", "INSERT INTO kv VALUES (1, 1)")
        large.run("BEGIN", insert_events(1, 6000), "SAVEPOINT s", "INSERT INTO kv VALUES (2, 2)")
        stream.source.execute("INSERT INTO kv VALUES (3, 3)")
        # The capture has spooled part of the large one by now.
        stream.sync()
        for session in (small, large):
            set_parameter(stream, "ignore_transaction", session.value("SELECT txid_current()"))
            session.execute("COMMIT")
    stream.source.execute("INSERT INTO kv VALUES (4, 4)")
    stream.sync()
    assert stream.destination.column("SELECT id FROM kv ORDER BY 1") == [3, 4]
    assert stream.destination.rows("TABLE events") == []


def test_counters(stream: Stream) -> None:
    stream.replicate(KV)
    stream.source.run("CREATE TABLE other (id int)", "INSERT INTO other SELECT generate_series(1, 100)",
                      "INSERT INTO kv SELECT id, 0 FROM generate_series(1, 7) id")
    stream.assert_in_sync()
    stream.source.wait_for("SELECT state = 'WAITING FOR REDO' AND elapsed_redo_wait_time > 0 FROM v$streams_capture")
    row = stream.source.record("TABLE v$streams_capture")
    assert (row["sid"], row["capture_name"]) == (stream.source.worker("capture"), "THE_CAPTURE")
    assert row["total_messages_enqueued"] == 7
    assert row["total_messages_captured"] >= 107
    assert row["startup_time"] < row["enqueue_message_create_time"] <= row["enqueue_time"]
    assert stream.source.value("""SELECT enqueue_message_number <= capture_message_number
                                         AND capture_message_number <= available_message_number
                                  FROM v$streams_capture""")
    stream.stop("capture")
    stream.source.wait_for("SELECT NOT EXISTS (TABLE v$streams_capture)")

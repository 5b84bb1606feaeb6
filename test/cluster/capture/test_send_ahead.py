"""Under a backlog a large transaction is sent while it is being decoded, and still arrives once, whole and in order."""

from contextlib import contextmanager
from typing import Iterator

import pytest

from harness import Sandbox, Stream, wait_until
from harness.faults import fault, release
from harness.samples import EVENTS, KV
from harness.schemas import assert_converged, replicate_with_ddl
from harness.undecoded import stop_and_wait, undecoded

# This code reads the reorder buffer, which any major version may change.
pytestmark = pytest.mark.core

# A capture is handed an open transaction in blocks of 4 MB. This many rows fill two, and part of a third.
LARGE = 5000
POINT = "capture_after_enqueue"
SMALL_QUEUE = {"pg_streams.pool_size": "1MB", "pg_streams.max_spill_size": "4MB"}


def insert(label: str, rows: int = LARGE) -> str:
    """Rows of just under the size at which they would be compressed."""
    return f"INSERT INTO events SELECT id, rpad('{label}', 1900) FROM generate_series(1, {rows}) id"


def set_parameter(stream: Stream, name: str, value: object) -> None:
    stream.source.call("capture_adm.set_parameter", "the_capture", name, None if value is None else str(value))


def arrived(stream: Stream) -> dict[str, int]:
    return dict(stream.destination.rows("SELECT rtrim(payload), count(*) FROM events GROUP BY 1"))


@contextmanager
def held_while_sending(stream: Stream, rows: int = LARGE) -> Iterator[None]:
    """The block commits a transaction of `rows` changes. The capture then waits at POINT, having sent some ahead."""
    stop_and_wait(stream, "capture")
    # It saves its position at times, and nothing is sent ahead of that commit.
    stop_and_wait(stream, "propagation")
    yield
    stream.start("propagation")
    with fault(stream.source, POINT, "wait", skip=5):
        stream.start("capture")
    counters = stream.source.record("TABLE v$streams_capture")
    assert 0 < counters["total_messages_enqueued"] <= counters["total_messages_captured"] < rows


def wait_for_limit(stream: Stream, parameter: str) -> None:
    """Wait until the capture is down and the destination has all the whole transactions that it enqueued."""
    stream.wait_for_error("capture", parameter)
    stream.destination.wait_for("SELECT applied_message_number >= %s FROM dba_apply_progress",
                                stream.view("capture")["last_enqueued_scn"])


def test_it_is_sent_before_it_is_decoded_and_shows_only_when_whole(stream: Stream) -> None:
    stream.replicate(EVENTS)
    with held_while_sending(stream):
        stream.source.run(insert("small", 1), insert("large"), insert("later", 1))
    wait_until(lambda: arrived(stream) == {"small": 1}, "the earlier transaction")
    release(stream.source, POINT)
    stream.assert_in_sync()


def test_subtransactions_that_roll_back_before_it_is_sent(stream: Stream) -> None:
    stream.replicate(EVENTS)
    with held_while_sending(stream, rows=3 * LARGE):
        stream.source.run("BEGIN", insert("first"), "SAVEPOINT s", insert("undone"), "ROLLBACK TO s",
                          insert("second"), "RELEASE s", "SAVEPOINT t", insert("third", 10), "COMMIT")
    release(stream.source, POINT)
    stream.assert_in_sync()


def test_what_rolls_back_at_the_end_is_not_sent(stream: Stream) -> None:
    stream.replicate(EVENTS)
    with undecoded(stream):
        stream.source.run("BEGIN", insert("aborted"), "ROLLBACK", insert("small", 1),
                          "BEGIN", insert("kept", 10), "SAVEPOINT s", insert("undone"), "ROLLBACK TO s", "COMMIT")
    stream.assert_in_sync()
    assert stream.source.value("SELECT total_messages_enqueued FROM v$streams_capture") == 11


def test_others_end_in_between(sandbox: Sandbox, stream: Stream) -> None:
    stream.replicate(EVENTS, "CREATE TABLE events (id int, payload text, arrival serial)")
    outer, inner, loser = (sandbox.session(stream.source) for _ in range(3))
    elsewhere = sandbox.database("source", extension=False)
    with undecoded(stream):
        outer.run("BEGIN", insert("outer"))
        stream.source.execute(insert("one", 1))
        loser.run("BEGIN", insert("loser"))
        inner.run("BEGIN", insert("inner"))
        # This one is decoded while the inner one is being sent.
        outer.execute(insert("outer"))
        elsewhere.run(EVENTS, insert("elsewhere", 10))
        inner.execute("COMMIT")
        stream.source.execute(insert("two", 1))
        loser.execute("ROLLBACK")
        outer.run(insert("outer"), "COMMIT")
        stream.source.execute(insert("three", 1))
    stream.assert_in_sync()
    order = stream.destination.column("SELECT rtrim(payload) FROM events GROUP BY 1 ORDER BY min(arrival)")
    assert order == ["one", "inner", "two", "outer", "three"]


def test_with_ddl_and_truncate(stream: Stream) -> None:
    stream.create_tables(EVENTS + KV + "ALTER TABLE events REPLICA IDENTITY FULL")
    replicate_with_ddl(stream, "global")
    with held_while_sending(stream):
        stream.source.run("INSERT INTO kv VALUES (1, 1)", "BEGIN", insert("first"),
                          "ALTER TABLE events ADD note text DEFAULT 'added'", "TRUNCATE kv", insert("second"),
                          "INSERT INTO kv VALUES (1, 2)", "CREATE TABLE made AS SELECT 1 AS id", "COMMIT",
                          insert("later", 1))
    release(stream.source, POINT)
    assert_converged(stream)


def test_prepared(stream: Stream) -> None:
    stream.replicate(EVENTS)
    with held_while_sending(stream):
        stream.source.run("BEGIN", insert("committed"), "PREPARE TRANSACTION 'a'", "COMMIT PREPARED 'a'",
                          "BEGIN", insert("dropped"), "PREPARE TRANSACTION 'b'", "ROLLBACK PREPARED 'b'",
                          "BEGIN", insert("undecided"), "PREPARE TRANSACTION 'c'")
    release(stream.source, POINT)
    stream.assert_in_sync()
    stream.source.execute("COMMIT PREPARED 'c'")
    stream.assert_in_sync()


def test_a_commit_that_is_marked_as_not_to_be_replicated(sandbox: Sandbox) -> None:
    """Other extensions commit under the reserved origin, and decoding then drops the transaction."""
    stream = sandbox.own_stream()
    stream.replicate(EVENTS)
    stream.source.execute("INSERT INTO pg_replication_origin VALUES (65535, 'reserved')")
    other = sandbox.session(stream.source)
    other.execute("SELECT pg_replication_origin_session_setup('reserved')")
    stop_and_wait(stream, "propagation")
    with undecoded(stream):
        stream.source.run("BEGIN", insert("marked"), "PREPARE TRANSACTION 'a'")
        other.execute("COMMIT PREPARED 'a'")
        stream.source.execute(insert("later", 1))
    stream.start("propagation")
    stream.sync()
    assert arrived(stream) == {"later": 1}


def test_it_is_kept_back_while_an_open_change_of_rules_hides_its_commit(sandbox: Sandbox) -> None:
    stream = sandbox.own_stream()
    stream.replicate(EVENTS)
    stream.create_tables(KV)
    stream.sync()
    stop_and_wait(stream, "propagation")
    writer, administrator = sandbox.session(stream.source), sandbox.session(stream.source)
    with fault(stream.source, "capture_before_enqueue", "wait"):
        stream.source.execute(insert("first", 1))
    stream.source.execute(insert("second", 1000))
    writer.run("BEGIN", insert("large"), "SELECT pg_switch_wal()")
    # The capture learns that it may read all those rows, and stops again before it gets to them.
    with fault(stream.source, POINT, "wait", skip=1):
        release(stream.source, "capture_before_enqueue")
    writer.execute("COMMIT")
    administrator.run("BEGIN", "SELECT streams_adm.add_table_rules('kv', 'capture', 'the_capture', 'capture_queue')",
                      "SET CONSTRAINTS ALL IMMEDIATE")
    release(stream.source, POINT)
    enqueued = stream.source.wait_for(
        "SELECT total_messages_enqueued FROM v$streams_capture WHERE state = 'WAITING FOR REDO'")
    assert enqueued == 1001
    administrator.execute("COMMIT")
    stream.start("propagation")
    stream.assert_in_sync("events")


def test_message_limit_lets_it_finish_and_no_other_begin(sandbox: Sandbox, stream: Stream) -> None:
    stream.replicate(EVENTS)
    second, third = sandbox.session(stream.source), sandbox.session(stream.source)
    with undecoded(stream):
        stream.source.execute(insert("first"))
        second.run("BEGIN", insert("second"))
        third.run("BEGIN", insert("third"))
        # With this in the way, the second is sent at its commit, when the third is known to come next.
        second.run("SAVEPOINT s", insert("undone", 1), "ROLLBACK TO s", insert("second", 1), "COMMIT")
        third.execute("COMMIT")
        set_parameter(stream, "message_limit", 10)
        set_parameter(stream, "disable_on_limit", "Y")
    wait_for_limit(stream, "message_limit")
    assert arrived(stream) == {"first": LARGE}

    stream.start("capture")
    wait_until(lambda: "second" in arrived(stream), "the second transaction")
    wait_for_limit(stream, "message_limit")
    assert arrived(stream) == {"first": LARGE, "second": LARGE + 1}

    set_parameter(stream, "message_limit", None)
    stream.start("capture")
    stream.assert_in_sync()


def test_time_limit_lets_it_finish(stream: Stream) -> None:
    stream.replicate(EVENTS)
    with held_while_sending(stream):
        stream.source.execute(insert("large"))
    set_parameter(stream, "disable_on_limit", "Y")
    set_parameter(stream, "time_limit", 1)
    stream.source.wait_for("SELECT clock_timestamp() > startup_time + '1.1 s' FROM v$streams_capture")
    release(stream.source, POINT)
    wait_for_limit(stream, "time_limit")
    assert arrived(stream) == {"large": LARGE}


@pytest.mark.parametrize("is_set_late", [False, True], ids=["beforehand", "while_sending"])
def test_maximum_scn_inside_it(stream: Stream, is_set_late: bool) -> None:
    stream.replicate(EVENTS)
    with (held_while_sending if is_set_late else undecoded)(stream):
        stream.source.run(insert("small", 1), "BEGIN", insert("large"))
        inside = stream.source.value("SELECT pg_current_wal_insert_lsn()")
        stream.source.run(insert("large", 1), "COMMIT")
        if not is_set_late:
            set_parameter(stream, "maximum_scn", inside)
    if is_set_late:
        set_parameter(stream, "maximum_scn", inside)
        release(stream.source, POINT)
    wait_for_limit(stream, "maximum_scn")
    assert stream.view("capture")["last_enqueued_scn"] == inside
    assert arrived(stream) == {"small": 1}

    set_parameter(stream, "maximum_scn", None)
    stream.start("capture")
    stream.assert_in_sync()


def test_it_is_ignored_while_it_is_being_sent(stream: Stream) -> None:
    stream.replicate(EVENTS)
    with held_while_sending(stream):
        stream.source.run("BEGIN", insert("large"))
        xid = stream.source.value("SELECT txid_current()")
        stream.source.run("COMMIT", insert("later", 1))
    set_parameter(stream, "ignore_transaction", xid)
    release(stream.source, POINT)
    stream.sync()
    assert arrived(stream) == {"later": 1}


@pytest.mark.parametrize("blow", ["stop the capture", "kill the source", "kill the destination"])
def test_broken_off_in_the_middle(sandbox: Sandbox, blow: str) -> None:
    stream = sandbox.own_stream(SMALL_QUEUE, SMALL_QUEUE)
    stream.replicate(EVENTS)
    with held_while_sending(stream):
        stream.source.run(insert("small", 1), insert("large"), insert("later", 1))
    stream.destination.wait_for("SELECT total_messages_dequeued > 100 FROM v$streams_apply_reader")
    if blow == "kill the source":
        stream.source.server.restart("immediate")
    elif blow == "kill the destination":
        stream.destination.server.restart("immediate")
    else:
        with undecoded(stream):
            wait_until(lambda: arrived(stream) == {"small": 1}, "the earlier transaction alone")
    release(stream.source, POINT)
    stream.assert_in_sync()


def test_larger_than_the_queue_and_behind_a_discarded_transaction(sandbox: Sandbox) -> None:
    stream = sandbox.own_stream(SMALL_QUEUE, SMALL_QUEUE)
    stream.replicate(EVENTS + KV)
    stream.add_rules("propagation", "table", "kv", inclusion_rule=False)
    with undecoded(stream):
        stream.source.run("INSERT INTO kv VALUES (1, 1)", insert("large"))
    stream.assert_in_sync("events")


@pytest.mark.slow
def test_larger_than_the_queue_and_sent_again_after_the_apply_gave_up_waiting(sandbox: Sandbox) -> None:
    stream = sandbox.own_stream(SMALL_QUEUE, SMALL_QUEUE)
    stream.replicate(EVENTS)
    with held_while_sending(stream):
        stream.source.run("BEGIN", insert("large"))
        inside = stream.source.value("SELECT pg_current_wal_insert_lsn()")
        stream.source.run(insert("large", 1), "COMMIT")
    for is_writing in (True, False):
        stream.destination.wait_for("SELECT EXISTS (SELECT FROM pg_locks WHERE relation = 'events'::regclass) = %s",
                                    is_writing)
    # This puts a mark between the two attempts.
    set_parameter(stream, "maximum_scn", inside)
    release(stream.source, POINT)
    stream.wait_for_error("capture", "maximum_scn")
    set_parameter(stream, "maximum_scn", None)
    stream.start("capture")
    stream.assert_in_sync()

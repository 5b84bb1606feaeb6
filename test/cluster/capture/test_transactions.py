"""Transactions arrive whole and in commit order, and what was rolled back does not arrive."""

import random

import pytest

from harness import Sandbox, Stream
from harness.samples import EVENTS, KV, insert_events, noise

pytestmark = pytest.mark.both_captures


@pytest.fixture
def streamed(sandbox: Sandbox) -> Stream:
    """A stream whose source decodes any transaction of more than about 60 events before it has ended."""
    stream = sandbox.own_stream(source={"logical_decoding_work_mem": "64kB"})
    stream.replicate(EVENTS + KV)
    return stream


def wait_until_decoded(stream: Stream) -> None:
    """Have the capture read what open transactions have written, so that it must take it back on a rollback."""
    stream.source.execute("INSERT INTO kv VALUES (0, 0) ON CONFLICT (id) DO UPDATE SET v = kv.v + 1")
    stream.sync()


@pytest.mark.core
def test_commit_order_is_kept(sandbox: Sandbox, stream: Stream) -> None:
    stream.replicate(EVENTS, "CREATE TABLE events (id int, payload text, arrival serial)")
    writers = [sandbox.session(stream.source) for _ in range(4)]
    for number, writer in enumerate(writers):
        writer.run("BEGIN", f"INSERT INTO events VALUES ({number}, 'first')")
    for number in (2, 0, 3, 1):
        writers[number].run(f"INSERT INTO events VALUES ({number}, 'second')", "COMMIT")
    stream.assert_in_sync()
    assert stream.destination.column("SELECT id FROM events ORDER BY arrival") == [2, 2, 0, 0, 3, 3, 1, 1]


def test_copied_rows_inside_an_older_transaction_survive_restarts(sandbox: Sandbox, stream: Stream) -> None:
    stream.replicate(EVENTS)
    older = sandbox.session(stream.source)
    older.run("BEGIN", "INSERT INTO events VALUES (0, 'older')")
    # COPY logs many rows under one LSN.
    stream.source.execute("COPY events (id) FROM PROGRAM 'seq 1 2000'")
    stream.sync()

    stream.stop("capture", "propagation", "apply")
    older.execute("COMMIT")
    stream.start("capture", "propagation", "apply")
    stream.assert_in_sync()


@pytest.mark.core
def test_rollback_to_a_savepoint_in_a_streamed_transaction(sandbox: Sandbox, streamed: Stream) -> None:
    writer = sandbox.session(streamed.source)
    writer.run("BEGIN", insert_events(1, 300), "SAVEPOINT outer_one", insert_events(301, 600),
               "SAVEPOINT inner_one", insert_events(601, 900), "RELEASE inner_one", "SAVEPOINT last_one",
               "INSERT INTO kv SELECT generate_series(1, 2000)")
    wait_until_decoded(streamed)
    # The description of kv was first sent in the part that is undone.
    writer.run("ROLLBACK TO outer_one", "INSERT INTO kv VALUES (1, 1)", insert_events(901, 1200), "COMMIT")
    streamed.assert_in_sync()


def test_ddl_undone_with_a_savepoint_leaves_no_trace(sandbox: Sandbox, streamed: Stream) -> None:
    writer = sandbox.session(streamed.source)
    writer.run("BEGIN", insert_events(1, 300), "SAVEPOINT s", "ALTER TABLE events ADD undone int DEFAULT 1",
               insert_events(301, 600))
    wait_until_decoded(streamed)
    writer.run("ROLLBACK TO s", insert_events(601, 900), "COMMIT", insert_events(901, 902))
    streamed.assert_in_sync()


def test_streamed_transaction_that_rolls_back_leaves_no_trace(sandbox: Sandbox, streamed: Stream) -> None:
    loser, winner = sandbox.session(streamed.source), sandbox.session(streamed.source)
    for first in (0, 1000):
        loser.run("BEGIN" if first == 0 else "SAVEPOINT s", insert_events(first, first + 300))
        winner.run("BEGIN" if first == 0 else "SAVEPOINT s", insert_events(first + 400, first + 700))
        wait_until_decoded(streamed)
    assert streamed.destination.rows("TABLE events") == []
    loser.execute("ROLLBACK")
    winner.execute("COMMIT")
    streamed.assert_in_sync()


def test_capture_restarts_in_the_middle_of_a_streamed_transaction(sandbox: Sandbox, streamed: Stream) -> None:
    writer = sandbox.session(streamed.source)
    writer.run("BEGIN", insert_events(1, 500))
    wait_until_decoded(streamed)
    streamed.hub.call("pg_terminate_backend", streamed.hub.worker("capture"))
    writer.run(insert_events(501, 1000), "COMMIT")
    streamed.assert_in_sync()


def test_many_subtransactions_with_exception_handlers(streamed: Stream) -> None:
    streamed.source.execute(f"""DO $$ BEGIN
        FOR n IN 1..3000 LOOP
            BEGIN
                INSERT INTO events VALUES (n, {noise(256, 'n')});
                PERFORM 1 / (n % 3);
            EXCEPTION WHEN division_by_zero THEN
                INSERT INTO kv VALUES (n, n);
            END;
        END LOOP; END $$""")
    streamed.assert_in_sync()


@pytest.mark.parametrize("seed", [1, 2])
def test_random_interleaving_of_savepoints_and_rollbacks(sandbox: Sandbox, streamed: Stream, seed: int) -> None:
    chance = random.Random(seed)
    writers = [sandbox.session(streamed.source) for _ in range(3)]
    savepoints = [0] * len(writers)
    for writer in writers:
        writer.execute("BEGIN")
    for step in range(200):
        who = chance.randrange(len(writers))
        action = chance.choices(["write", "SAVEPOINT", "ROLLBACK TO", "RELEASE", "COMMIT", "ROLLBACK"],
                                [20, 8, 4, 2, 2, 1])[0]
        if action == "write":
            writers[who].execute(insert_events(step * 100, step * 100 + chance.choice([0, 5, 90])))
        elif action in ("COMMIT", "ROLLBACK"):
            writers[who].execute(f"{action} AND CHAIN")
            savepoints[who] = 0
        elif action == "SAVEPOINT":
            writers[who].execute(f"SAVEPOINT s{savepoints[who]}")
            savepoints[who] += 1
        elif savepoints[who]:
            level = chance.randrange(savepoints[who])
            writers[who].execute(f"{action} s{level}")
            savepoints[who] = level if action == "RELEASE" else level + 1
    for writer in writers:
        writer.execute("COMMIT")
    streamed.assert_in_sync()


@pytest.mark.core
@pytest.mark.parametrize("rows", [1, 500], ids=["small", "streamed"])
def test_prepared_transactions_travel_when_they_commit(streamed: Stream, rows: int) -> None:
    streamed.source.run("BEGIN", insert_events(1, rows), "PREPARE TRANSACTION 'kept'",
                        "BEGIN", insert_events(1001, 1000 + rows), "PREPARE TRANSACTION 'dropped'")
    wait_until_decoded(streamed)
    assert streamed.destination.rows("TABLE events") == []

    streamed.source.server.restart()
    streamed.source.run("ROLLBACK PREPARED 'dropped'", "COMMIT PREPARED 'kept'")
    streamed.assert_in_sync()


def test_messages_that_users_emit_are_ignored(streamed: Stream) -> None:
    streamed.source.run("SELECT pg_logical_emit_message(false, 'pg_streams', 'hello')",
                        f"""SELECT pg_logical_emit_message(true, 'pg_streams', {noise(200_000)});
                            {insert_events(1, 200)}""")
    streamed.assert_in_sync()

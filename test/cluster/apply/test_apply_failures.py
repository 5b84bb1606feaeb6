"""A transaction that cannot be applied is queued and stops the apply; a passing error is retried, never queued."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from harness import Sandbox, Stream
from harness.samples import EVENTS, KV, insert_events


def test_failure_in_a_backlog_stops_exactly_at_the_failing_transaction(stream: Stream) -> None:
    stream.replicate(KV + EVENTS, f"{KV} {EVENTS} ALTER TABLE kv ADD CONSTRAINT modest CHECK (v < 100)")
    stream.stop("capture")
    stream.source.run(*(f"INSERT INTO kv VALUES ({key}, 0)" for key in range(20)),
                      "INSERT INTO events VALUES (1, 'kept')",
                      "TRUNCATE events; INSERT INTO kv VALUES (20, 0), (21, 100), (22, 0)",
                      "UPDATE kv SET v = 1 WHERE id = 21", "INSERT INTO events VALUES (2, 'later')")
    stream.start("capture")

    assert "modest" in stream.wait_for_abort("apply")
    assert (stream.view("apply")["sqlstate"], stream.view("apply")["error_number"]) == ("23514", 26714)
    errors = "SELECT message_number, message_count, sqlstate FROM dba_apply_error ORDER BY source_commit_scn"
    assert stream.destination.rows(errors) == [(3, 4, "23514")]

    # Started without a fix, it stops again at the transaction that depends on the queued one.
    stream.start("apply")
    assert "queued behind" in stream.wait_for_abort("apply")
    assert stream.destination.rows(errors) == [(3, 4, "23514"), (1, 1, "55000")]
    assert stream.destination.column("SELECT id FROM kv ORDER BY id") == list(range(20))
    assert stream.destination.rows("TABLE events") == [(1, "kept")]

    stream.destination.execute("ALTER TABLE kv DROP CONSTRAINT modest")
    stream.retry_errors()
    stream.assert_in_sync()
    assert stream.view("apply")["error_message"] is None


@pytest.mark.parametrize("damage, change, repair", [
    ("INSERT INTO kv VALUES (2, 0)", "INSERT INTO kv VALUES (2, 2)", "DELETE FROM kv WHERE id = 2"),
    ("DELETE FROM kv", "UPDATE kv SET v = 2", "INSERT INTO kv VALUES (1, 1)"),
    ("DELETE FROM kv", "DELETE FROM kv", "INSERT INTO kv VALUES (1, 1)"),
    ("ALTER TABLE kv ALTER v SET NOT NULL", "UPDATE kv SET v = NULL", "ALTER TABLE kv ALTER v DROP NOT NULL"),
    ("ALTER TABLE kv RENAME TO away", "UPDATE kv SET v = 2", "ALTER TABLE away RENAME TO kv"),
    ("ALTER TABLE kv RENAME TO away; CREATE VIEW kv AS TABLE away", "INSERT INTO kv VALUES (2, 2)",
     "DROP VIEW kv; ALTER TABLE away RENAME TO kv"),
], ids=["duplicate_key", "update_of_missing_row", "delete_of_missing_row", "not_null", "missing_table", "view"])
def test_error_is_executed_after_the_repair(stream: Stream, damage: str, change: str, repair: str) -> None:
    stream.replicate(KV + EVENTS)
    stream.source.execute("INSERT INTO kv VALUES (1, 1)")
    stream.sync()
    stream.destination.execute(damage)
    stream.source.execute(f"INSERT INTO events VALUES (1, 'same transaction'); {change}")
    assert "kv" in stream.wait_for_queued_error()["error_message"]
    assert stream.destination.rows("TABLE events") == []

    stream.destination.execute(repair)
    stream.retry_errors()
    stream.assert_in_sync()


def test_deadlock_is_retried(sandbox: Sandbox, stream: Stream) -> None:
    stream.replicate(KV)
    stream.source.execute("INSERT INTO kv VALUES (1, 0), (2, 0), (3, 0)")
    stream.sync()

    # The gate holds the apply back until the rival waits for it, so the apply closes the cycle and is the victim.
    gate, rival = sandbox.session(stream.destination), sandbox.session(stream.destination)
    gate.run("BEGIN", "SELECT FROM kv WHERE id = 2 FOR UPDATE")
    rival.run("SET deadlock_timeout = '1h'", "BEGIN", "SELECT FROM kv WHERE id = 3 FOR UPDATE")
    rival_pid = rival.value("SELECT pg_backend_pid()")
    stream.source.execute("UPDATE kv SET v = 1")
    stream.destination.wait_until_blocked("apply")
    with ThreadPoolExecutor() as pool:
        first_row = pool.submit(rival.value, "SELECT v FROM kv WHERE id = 1 FOR UPDATE")
        stream.destination.wait_for("SELECT pg_blocking_pids(%s) <> '{}'", rival_pid)
        gate.execute("ROLLBACK")
        assert first_row.result() == 0
    rival.execute("ROLLBACK")

    stream.assert_in_sync()
    stream.destination.wait_for("SELECT status = 'ENABLED' AND error_message IS NULL FROM dba_apply")


@pytest.mark.parametrize("condition", ["lock_not_available", "disk_full"])
def test_passing_error_shows_while_the_apply_stays_enabled(stream: Stream, condition: str) -> None:
    stream.replicate(KV)
    stream.destination.execute(f"""
        CREATE FUNCTION busy() RETURNS trigger LANGUAGE plpgsql
            AS $$ BEGIN RAISE {condition} USING MESSAGE = 'try later'; END $$;
        CREATE TRIGGER busy BEFORE INSERT ON kv FOR EACH ROW EXECUTE FUNCTION busy();
        ALTER TABLE kv ENABLE ALWAYS TRIGGER busy""")
    stream.source.execute("INSERT INTO kv VALUES (1, 1)")
    stream.wait_for_error("apply", "try later")
    assert stream.view("apply")["status"] == "ENABLED"
    assert stream.destination.rows("TABLE dba_apply_error") == []

    stream.destination.execute("DROP TRIGGER busy ON kv")
    stream.assert_in_sync()
    stream.destination.wait_for("SELECT error_message IS NULL FROM dba_apply")


@pytest.mark.parametrize("interruption", ["pg_terminate_backend", "pg_cancel_backend", "cut", "stop"])
def test_transaction_interrupted_halfway_is_applied_once(sandbox: Sandbox, stream: Stream, interruption: str) -> None:
    proxy = sandbox.proxy(stream)
    stream.replicate(KV + EVENTS)
    gate = sandbox.session(stream.destination)
    gate.run("BEGIN", "INSERT INTO kv VALUES (1, 0)")
    stream.source.execute(f"{insert_events(1, 3000)}; INSERT INTO kv VALUES (1, 1); {insert_events(3001, 6000)}")
    pid = stream.destination.wait_until_blocked("apply")
    assert stream.destination.rows("TABLE events") == []

    if interruption == "cut":
        proxy.cut()
    elif interruption == "stop":
        stream.destination.call("apply_adm.stop_apply", "the_apply", force=True)
        stream.destination.wait_for("SELECT NOT EXISTS (SELECT FROM pg_stat_activity WHERE pid = %s)", pid)
        stream.start("apply")
    else:
        stream.destination.call(interruption, pid)
    gate.execute("ROLLBACK")
    stream.assert_in_sync()

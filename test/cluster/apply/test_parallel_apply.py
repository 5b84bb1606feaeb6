"""An apply's servers: whatever their number and the order of their work, the tables end as the source's."""

import pytest

from harness import Sandbox, Stream, wait_until
from harness.backlog import (MANY_WORKERS, backlog, commit_each, coordinator, messages_by_servers,
                             set_apply_parameters, wait_for_arrival)
from harness.faults import Action, fault

# A transaction that changes one row of `wide` takes 4 kB in a batch, so about 250 make a group.
PAD = "repeat('x', 4000)"
WIDE = "CREATE TABLE wide (id int PRIMARY KEY, v int, pad text);"
INSERT_WIDE = f"INSERT INTO wide VALUES (n, n, {PAD})"
# No key refuses a transaction that is applied twice, and the hot row counts those that are applied at all.
LEDGER = "CREATE TABLE entry (id int, pad text); CREATE TABLE total (id int PRIMARY KEY, entries int);"

SHOP = """
    CREATE TABLE customer (id int PRIMARY KEY, email text UNIQUE, badge int UNIQUE, visits int);
    CREATE TABLE purchase (id int PRIMARY KEY, customer int REFERENCES customer ON UPDATE CASCADE ON DELETE CASCADE);
    CREATE TABLE stock (id int PRIMARY KEY, amount int);
    CREATE TABLE price (id numeric PRIMARY KEY, amount int);
    CREATE TABLE note (id int, amount int); ALTER TABLE note REPLICA IDENTITY FULL;
    CREATE TABLE log (id int, pad text);"""
KEYED_CHANGES = [
    "INSERT INTO stock VALUES (a * 20 + b % 20, n)",
    "UPDATE stock SET amount = amount + n WHERE id BETWEEN a * 20 AND a * 20 + 3",
    "UPDATE stock SET amount = amount + 1 WHERE id = (SELECT min(id) FROM stock)",
    "UPDATE stock SET id = b * 20 + a % 20 WHERE id = (SELECT min(id) FROM stock WHERE id >= a * 20)",
    "DELETE FROM stock WHERE id = (SELECT min(id) FROM stock WHERE id >= a * 20) AND b % 2 = 0",
    "INSERT INTO note VALUES (a, b % 3)",
    "UPDATE note SET amount = amount + 1 WHERE id = a AND b % 30 = 0",
]
CONSTRAINED_CHANGES = [
    "INSERT INTO customer VALUES (a, 'e' || b, (a + b) % 300, 0)",
    "UPDATE customer SET email = 'e' || b, visits = visits + 1 WHERE id = a",
    "UPDATE customer SET badge = b WHERE id = a",
    "UPDATE customer SET id = b WHERE id = a",
    "DELETE FROM customer WHERE id = a",
    "INSERT INTO purchase VALUES (n, a)",
    "INSERT INTO price VALUES (round(a % 40, b % 3), n)",
    "DELETE FROM price WHERE id = a % 40",
]


def commit_at_random(stream: Stream, seed: int, changes: list[str], count: int) -> None:
    cases = " ".join(f"WHEN {number} THEN {change};" for number, change in enumerate(changes))
    stream.source.execute("SELECT setseed(%s)", 1 / seed)
    commit_each(stream, f"""
        INSERT INTO log VALUES (n, {PAD});
        FOR step IN 1..1 + floor(random() * 4) LOOP
            DECLARE a int := random() * 300; b int := random() * 300; choice int := floor(random() * {len(changes)});
            BEGIN CASE choice {cases} END CASE;
            EXCEPTION WHEN unique_violation OR foreign_key_violation THEN NULL; END;
        END LOOP""", count)


@pytest.mark.parametrize("seed, serialization, is_constrained", [
    pytest.param(1, "full", False, marks=pytest.mark.core), (2, "full", True),
    (3, "dependent_transactions", False), (4, "dependent_transactions", True),
    *(pytest.param(seed, ("full", "dependent_transactions")[seed % 2], seed % 4 < 2, marks=pytest.mark.soak)
      for seed in range(5, 21))])
def test_random_transactions(stream: Stream, seed: int, serialization: str, is_constrained: bool) -> None:
    stream.replicate(SHOP)
    set_apply_parameters(stream, commit_serialization=serialization)
    with backlog(stream):
        commit_at_random(stream, seed, KEYED_CHANGES + CONSTRAINED_CHANGES * is_constrained, 3000)
    stream.assert_in_sync()
    stream.destination.wait_for("SELECT total_applied = 3000 AND total_errors = 0 FROM v$streams_apply_coordinator")
    assert stream.destination.rows("SELECT * FROM streams_catalog.early_commit") == []
    assert messages_by_servers(stream) > 0


def test_a_lone_transaction_needs_no_server(stream: Stream) -> None:
    stream.replicate(WIDE)
    stream.source.execute("INSERT INTO wide VALUES (1, 1), (2, 2)")
    stream.assert_in_sync()
    servers = "SELECT server_id, total_messages_applied FROM v$streams_apply_server"
    wait_until(lambda: stream.destination.rows(servers) == [(0, 2)], "the reader alone to count both rows")
    reader = stream.destination.record("SELECT * FROM v$streams_apply_reader")
    assert (reader["sid"], reader["total_messages_dequeued"]) == (stream.destination.worker("apply"), 2)


def test_parallelism_changes_while_running(sandbox: Sandbox) -> None:
    stream = sandbox.own_stream(destination=MANY_WORKERS)
    stream.replicate(WIDE)
    with backlog(stream):
        commit_each(stream, INSERT_WIDE, 2000)
    stream.assert_in_sync()
    before = coordinator(stream)
    assert before["active_server_count"] == 4
    for parallelism, servers in ((8, 8), (1, 0)):
        set_apply_parameters(stream, parallelism=parallelism)
        with stream.destination.session() as local:
            local.run("BEGIN", "LOCK wide")
            commit_each(stream, f"UPDATE wide SET v = v + 1, pad = {PAD} || v WHERE id = n", 2000)
            wait_for_arrival(stream)
        stream.assert_in_sync()
        after = coordinator(stream)
        assert (after["sid"], after["active_server_count"]) == (before["sid"], servers)
        assert len(stream.destination.workers("apply server")) == servers


def test_short_of_workers(sandbox: Sandbox) -> None:
    stream = sandbox.own_stream()
    stream.replicate(WIDE)
    set_apply_parameters(stream, parallelism=16)
    with backlog(stream):
        commit_each(stream, INSERT_WIDE, 2000)
    stream.assert_in_sync()
    servers = coordinator(stream)["active_server_count"]
    # Of eight workers, the launcher, the manager, the apply and the server's own launcher have four. One stays free.
    assert 2 <= servers <= 3
    assert f"runs with parallelism {servers} instead of 16" in stream.destination.server.log.text()


def test_transactions_of_several_batches_are_shared_out(stream: Stream) -> None:
    stream.replicate(WIDE)
    with backlog(stream):
        commit_each(stream, f"INSERT INTO wide SELECT n * 1000 + i, n, {PAD} FROM generate_series(1, 400) i", 6)
    stream.assert_in_sync()
    assert messages_by_servers(stream) >= 800


def test_a_trigger_sees_all_earlier_transactions(stream: Stream) -> None:
    probe = "CREATE TABLE probe (id int PRIMARY KEY, seen bigint);"
    stream.replicate(WIDE + probe, WIDE + probe + """
        CREATE FUNCTION look() RETURNS trigger LANGUAGE plpgsql AS
            'BEGIN NEW.seen := (SELECT count(*) FROM public.wide); RETURN NEW; END';
        CREATE TRIGGER look BEFORE INSERT ON probe FOR EACH ROW EXECUTE FUNCTION look();
        ALTER TABLE probe ENABLE ALWAYS TRIGGER look;""")
    with backlog(stream):
        commit_each(stream, f"{INSERT_WIDE}; INSERT INTO probe SELECT n WHERE n % 1100 = 0", 3500)
    stream.assert_in_sync("wide")
    assert stream.destination.rows("SELECT * FROM probe ORDER BY id") == [(n, n) for n in (1100, 2200, 3300)]
    assert messages_by_servers(stream) > 0


def test_a_local_writer_is_not_the_victim(stream: Stream) -> None:
    """It holds a row that one group needs, and then wants one that a later group has written."""
    stream.replicate(WIDE)
    with stream.destination.session() as local:
        with backlog(stream):
            commit_each(stream, INSERT_WIDE, 2500)
            local.run("BEGIN", "INSERT INTO wide VALUES (900)")
        stream.destination.wait_for("SELECT sum(total_assigned) > 1200 FROM v$streams_apply_server")
        stream.destination.wait_for("""SELECT wait_event = 'transactionid' FROM pg_stat_activity
                                       JOIN v$streams_apply_coordinator ON pid = sid""")
        local.execute("INSERT INTO wide VALUES (1500)")
        assert stream.destination.value("SELECT count(*) = max(id) AND max(id) < 900 FROM wide")
        local.execute("ROLLBACK")
    stream.assert_in_sync()
    assert coordinator(stream)["total_rollbacks"] > 0


@pytest.mark.slow
def test_early_commits_are_not_repeated_after_a_crash(sandbox: Sandbox) -> None:
    stream = sandbox.own_stream()
    stream.replicate(LEDGER)
    set_apply_parameters(stream, commit_serialization="dependent_transactions")
    local = sandbox.session(stream.destination)
    with backlog(stream):
        commit_each(stream, f"INSERT INTO entry VALUES (n, {PAD}); INSERT INTO total SELECT 1 WHERE n = 900", 2500)
        local.run("BEGIN", "INSERT INTO total VALUES (1)")
    stream.destination.wait_for("SELECT max(id) = 2500 OR count(*) FILTER (WHERE id > 900) > 800 FROM entry")
    assert stream.destination.rows("SELECT FROM entry WHERE id = 900") == []
    totals = coordinator(stream)
    assert totals["lwm_message_number"] != totals["hwm_message_number"]
    stream.destination.execute("CHECKPOINT")
    stream.destination.server.restart("immediate")
    stream.assert_in_sync()
    assert stream.destination.rows("SELECT * FROM streams_catalog.early_commit") == []


@pytest.mark.parametrize("parallelism, serialization", [
    (1, "full"), pytest.param(4, "full", marks=pytest.mark.core), (16, "full"), (4, "dependent_transactions"),
    pytest.param(16, "dependent_transactions", marks=pytest.mark.soak)])
def test_crashes_in_a_backlog(sandbox: Sandbox, parallelism: int, serialization: str) -> None:
    stream = sandbox.own_stream(destination=MANY_WORKERS)
    stream.replicate(LEDGER)
    stream.source.execute("INSERT INTO total VALUES (1, 0)")
    set_apply_parameters(stream, parallelism=parallelism, commit_serialization=serialization)
    blows: list[tuple[str, Action]] = [("apply_before_commit", "error"), ("apply_before_commit", "exit"),
                                       ("apply_after_commit", "exit"), ("apply_after_commit", "kill")]
    for point, action in blows:
        stream.sync()
        with backlog(stream, starts_apply=False):
            commit_each(stream, f"""INSERT INTO entry VALUES (n, {PAD});
                                    UPDATE total SET entries = entries + 1 WHERE n % 500 = 0""", 2000)
        # The coordinator commits the first group itself, and servers the next.
        with fault(stream.destination, point, action, skip=2):
            stream.start("apply")
        if serialization == "full":
            assert stream.destination.value("SELECT (SELECT count(*) / 500 FROM entry) = entries FROM total")
    stream.assert_in_sync()
    assert stream.statuses() == ["ENABLED"] * 3


@pytest.mark.parametrize("serialization", ["full", "dependent_transactions"])
def test_only_the_failing_transaction_is_queued(stream: Stream, serialization: str) -> None:
    stream.replicate(WIDE)
    set_apply_parameters(stream, commit_serialization=serialization, disable_on_error="n")
    stream.destination.execute("INSERT INTO wide VALUES (900)")
    with backlog(stream):
        commit_each(stream, INSERT_WIDE, 2000)
    stream.destination.wait_for("SELECT total_applied = 1999 AND total_errors = 1 FROM v$streams_apply_coordinator")
    assert stream.destination.column("SELECT message_count FROM dba_apply_error") == [1]
    stream.destination.execute("DELETE FROM wide WHERE id = 900")
    stream.retry_errors()
    stream.assert_in_sync()


def test_heartbeats_do_not_hinder_the_servers(stream: Stream) -> None:
    stream.replicate(WIDE)
    stream.source.call("streams_adm.add_heartbeat", "the_capture", "100 ms")
    stream.stop("apply")
    beat = "INSERT INTO streams_catalog.heartbeat SELECT stream_id, 100 FROM streams_catalog.capture"
    commit_each(stream, f"{INSERT_WIDE}; COMMIT; {beat} WHERE n % 200 = 0", 2000)
    wait_for_arrival(stream)
    stream.start("apply")
    stream.assert_in_sync()
    assert messages_by_servers(stream) > 1000
    stream.destination.wait_for("""SELECT total_applied = 2000 AND total_rollbacks = 0 AND total_received > 2000
                                   FROM v$streams_apply_coordinator""")


@pytest.mark.parametrize("rows_each", [1, 400])
def test_servers_start_only_for_a_backlog_that_repays_them(sandbox: Sandbox, rows_each: int) -> None:
    stream = sandbox.own_stream()
    stream.replicate(WIDE)
    for threshold, is_repaid in (("1h", False), ("1ms", True)):
        stream.destination.server.reload({"pg_streams.parallel_apply_threshold": threshold})
        with backlog(stream):
            commit_each(stream, f"""INSERT INTO wide SELECT {'-' * is_repaid}(n * {rows_each} + i), n, {PAD}
                                    FROM generate_series(1, {rows_each}) i""", 4000 // rows_each)
        stream.assert_in_sync()
        assert (messages_by_servers(stream) > 0) == is_repaid

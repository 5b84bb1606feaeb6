"""Reading, executing and deleting the transactions of the error queue."""

import random
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness import Sandbox, Stream
from harness.contents import assert_same_contents
from harness.error_queue import MODEST_KV, go_on_after_errors, queued
from harness.samples import EVENTS, KV, insert_events, noise


@pytest.mark.both_writers
def test_views_show_the_failure_and_every_message(stream: Stream) -> None:
    applier = stream.applier
    stream.replicate(KV + EVENTS, MODEST_KV + EVENTS)
    before = stream.scn()
    stream.source.run("BEGIN", "INSERT INTO kv VALUES (1, NULL)", "UPDATE kv SET id = 2, v = 100", "DELETE FROM kv",
                      "INSERT INTO events VALUES (1, 'it''s é')", "TRUNCATE events")
    xid = stream.source.value("SELECT pg_current_xact_id()::text")
    stream.source.execute("COMMIT")

    error = stream.wait_for_queued_error()
    error_id = error["local_transaction_id"]
    assert error.items() >= {
        "apply_name": "THE_APPLY", "queue_name": "APPLY_QUEUE", "queue_owner": "postgres",
        "source_database": "HQ.EXAMPLE.COM", "source_transaction_id": xid, "message_number": 2, "message_count": 5,
        "error_number": 2290, "sqlstate": "23514", "recipient_name": "postgres"}.items()
    assert "UPDATE on public.kv" in error["error_message"] and "(2, 100)" in error["error_message"]
    assert applier.value("SELECT source_commit_scn BETWEEN %s AND %s FROM dba_apply_error", before, stream.scn())
    assert applier.rows("""SELECT transaction_message_number, error_number, object_name, operation, primary_key,
                                  message FROM dba_apply_error_messages ORDER BY 1""") == [
        (1, None, "kv", "INSERT", "id = '1'", "INSERT public.kv NEW (id = '1', v = NULL)"),
        (2, 2290, "kv", "UPDATE", "id = '1'", "UPDATE public.kv OLD (id = '1') NEW (id = '2', v = '100')"),
        (3, None, "kv", "DELETE", "id = '2'", "DELETE public.kv OLD (id = '2')"),
        (4, None, "events", "INSERT", "id = '1', payload = 'it''s é'",
         "INSERT public.events NEW (id = '1', payload = 'it''s é')"),
        (5, None, "events", "TRUNCATE", None, "TRUNCATE public.events")]
    assert applier.rows("""SELECT source_database_name, command_type, object_name, old_values, new_values
                           FROM apply_adm.get_error_message(2, %s)""", f' "{error_id}" ') == [
        ("HQ.EXAMPLE.COM", "UPDATE", "kv", {"id": "1"}, {"id": "2", "v": "100"})]

    assert "from 1 to 5" in applier.refusal("SELECT apply_adm.get_error_message(6, %s)", error_id)
    assert "not in the error queue" in applier.refusal("SELECT apply_adm.execute_error('13.16.334')")
    assert "local_transaction_id" in applier.refusal("SELECT apply_adm.delete_error(NULL)")
    assert "NOBODY" in applier.refusal("SELECT apply_adm.delete_all_errors('nobody')")
    refusal = stream.source.refusal("SELECT streams_adm.wait_for_sync()")
    assert "1 transaction in the error queue" in refusal and "modest" in refusal
    assert "error queue" in applier.refusal("SELECT apply_adm.drop_apply('the_apply')")

    applier.call("apply_adm.delete_error", error_id)
    assert applier.rows("TABLE dba_apply_error_messages") == []
    stream.start("apply")
    stream.source.execute("INSERT INTO kv VALUES (2, 2)")
    stream.assert_in_sync()


@pytest.mark.both_writers
@pytest.mark.core
def test_apply_goes_on_and_queues_what_depends_on_an_error(stream: Stream) -> None:
    applier = stream.applier
    stream.replicate(KV + EVENTS, MODEST_KV + EVENTS)
    go_on_after_errors(stream)
    stream.stop("apply")
    stream.source.run("INSERT INTO kv VALUES (1, 1), (2, 2), (3, 3)",
                      "UPDATE kv SET v = 10 WHERE id = 1; INSERT INTO kv VALUES (4, 100)",
                      "UPDATE kv SET v = 20 WHERE id = 2",
                      "INSERT INTO kv VALUES (5, 5); UPDATE kv SET id = 6 WHERE id = 1",
                      "UPDATE kv SET v = 60 WHERE id = 6",
                      "DELETE FROM kv WHERE id = 3",
                      "INSERT INTO events VALUES (1, 'free')")
    stream.start("apply")
    first, second, third = queued(stream)
    assert applier.column("SELECT message_number FROM dba_apply_error ORDER BY source_commit_scn") == [2, 2, 1]
    assert stream.destination.rows("TABLE kv ORDER BY id") == [(1, 1), (2, 20)]
    assert stream.destination.rows("TABLE events") == [(1, "free")]
    assert stream.view("apply")["status"] == "ENABLED"
    assert "3 transactions in the error queue" in stream.source.refusal("SELECT streams_adm.wait_for_sync()")

    assert f"behind transaction {second}" in applier.refusal("SELECT apply_adm.execute_error(%s)", third)
    assert "modest" in applier.refusal("SELECT apply_adm.execute_all_errors()")
    stream.destination.execute("ALTER TABLE kv DROP CONSTRAINT modest")
    applier.run("BEGIN", "SELECT apply_adm.execute_all_errors()", "ROLLBACK")
    assert stream.destination.rows("TABLE kv ORDER BY id") == [(1, 1), (2, 20)]

    applier.call("apply_adm.execute_error", first)
    applier.call("apply_adm.execute_all_errors", " The_Apply ")
    stream.source.execute("UPDATE kv SET v = v + 1")
    stream.assert_in_sync()
    for table in ("error_segment", "error_batch", "held_table", "held_row"):
        assert applier.rows(f"TABLE streams_catalog.{table}") == []


@pytest.mark.both_writers
@pytest.mark.parametrize("definition, later", [
    (KV, "TRUNCATE kv"),
    ("CREATE TABLE kv (id int, v int);", "INSERT INTO kv VALUES (7, 7)"),
    (f"{KV} ALTER TABLE kv REPLICA IDENTITY FULL;", "UPDATE kv SET v = 3 WHERE id = 1"),
    (KV, "ALTER TABLE kv ALTER id TYPE bigint; UPDATE kv SET v = 3 WHERE id = 1"),
], ids=["truncate", "no_key", "whole_rows", "key_of_another_type"])
def test_dependency_is_seen_whatever_names_the_row(stream: Stream, definition: str, later: str) -> None:
    stream.replicate(definition, f"{definition} ALTER TABLE kv ADD CONSTRAINT modest CHECK (v < 100)")
    go_on_after_errors(stream)
    stream.source.run("INSERT INTO kv VALUES (1, 1)", "UPDATE kv SET v = 2; INSERT INTO kv VALUES (2, 100)", later)
    assert len(queued(stream)) == 2
    assert stream.destination.rows("TABLE kv") == [(1, 1)]
    stream.destination.execute("ALTER TABLE kv DROP CONSTRAINT modest")
    stream.retry_errors()
    stream.assert_in_sync()


@pytest.mark.both_writers
def test_user_procedure_mends_and_skips_messages(stream: Stream) -> None:
    applier = stream.applier
    stream.replicate(KV, MODEST_KV)
    stream.source.execute("INSERT INTO kv VALUES (1, 1), (2, 100), (3, 3), (4, 4); UPDATE kv SET v = 400 WHERE id = 4")
    error_id = stream.wait_for_queued_error()["local_transaction_id"]
    applier.execute("""
        CREATE FUNCTION "Cap"(lcr streams.lcr, message_number int) RETURNS streams.lcr LANGUAGE plpgsql AS $$
        BEGIN
            IF (lcr.new_values ->> 'v')::int > 99 THEN
                lcr.new_values := lcr.new_values || '{"v": "99"}';
            END IF;
            RETURN CASE WHEN message_number <> 3 THEN lcr END;
        END $$;
        CREATE FUNCTION again(streams.lcr, int) RETURNS streams.lcr LANGUAGE sql
            AS 'SELECT apply_adm.execute_all_errors(); SELECT $1'""")
    mend = "SELECT apply_adm.execute_error(%s, user_procedure => %s)"
    assert "function cap does not exist" in applier.refusal(mend, error_id, "Cap")
    assert "while a change is being applied" in applier.refusal(mend, error_id, "again")
    applier.execute(mend, error_id, ' PUBLIC."Cap" ')
    assert stream.destination.rows("TABLE kv ORDER BY id") == [(1, 1), (2, 99), (4, 99)]
    assert applier.rows("TABLE dba_apply_error") == []


def test_retry_works_as_the_apply_and_leaves_the_session_alone(sandbox: Sandbox, stream: Stream) -> None:
    table = "CREATE TABLE t (id int PRIMARY KEY, day text, note text);"
    stream.replicate(table, table.replace("day text", "day date") + """
        ALTER TABLE t ADD CONSTRAINT never CHECK (false);
        CREATE TABLE fired (kind text, tag bytea);
        CREATE FUNCTION note() RETURNS trigger LANGUAGE plpgsql
            AS 'BEGIN INSERT INTO public.fired VALUES (TG_NAME, streams.get_tag()); RETURN NULL; END';
        CREATE TRIGGER ordinary AFTER INSERT ON t FOR EACH ROW EXECUTE FUNCTION note();
        CREATE TRIGGER always AFTER INSERT ON t FOR EACH ROW EXECUTE FUNCTION note();
        ALTER TABLE t ENABLE ALWAYS TRIGGER always""")
    stream.source.execute("INSERT INTO t VALUES (1, '01-02-03', 'é')")
    stream.wait_for_queued_error()
    stream.destination.execute("ALTER TABLE t DROP CONSTRAINT never")

    session = sandbox.session(stream.destination)
    session.execute("BEGIN ISOLATION LEVEL REPEATABLE READ")
    assert "READ COMMITTED" in session.refusal("SELECT apply_adm.execute_all_errors()")
    session.run("ROLLBACK", "BEGIN", "CREATE TABLE u (id int UNIQUE INITIALLY DEFERRED)",
                "INSERT INTO u VALUES (1), (1)")
    assert "pending trigger events" in session.refusal("SELECT apply_adm.execute_all_errors()")
    session.run("ROLLBACK", "SET datestyle = 'ISO, DMY'", "SET client_encoding = LATIN1", "BEGIN",
                "SELECT apply_adm.execute_all_errors()", "INSERT INTO t VALUES (2, '01-02-03', 'é')", "COMMIT")
    assert stream.destination.rows("SELECT id, day::text, note FROM t ORDER BY id") == [
        (1, "2001-02-03", "é"), (2, "2003-02-01", "é")]
    assert stream.destination.rows("TABLE fired") == [("always", b"\0"), ("always", None), ("ordinary", None)]


def test_retry_runs_the_applys_handlers(stream: Stream) -> None:
    destination = stream.destination
    stream.replicate(f"{KV} ALTER TABLE kv REPLICA IDENTITY FULL; {EVENTS}", MODEST_KV + EVENTS)
    stream.source.execute("INSERT INTO kv VALUES (1, 1)")
    stream.sync()
    destination.execute("UPDATE kv SET v = 10")
    stream.source.execute("UPDATE kv SET v = 3; INSERT INTO kv VALUES (2, 100)")
    assert stream.wait_for_queued_error()["error_number"] == 26786

    destination.call("apply_adm.set_update_conflict_handler", "kv", "DELTA", "v", "v")
    assert "modest" in destination.refusal("SELECT apply_adm.execute_all_errors()")
    destination.execute("""CREATE FUNCTION set_aside(lcr streams.lcr, code text, message text) RETURNS void LANGUAGE sql
                           AS $$ INSERT INTO public.events VALUES ((lcr.new_values ->> 'id')::int, code) $$""")
    destination.call("apply_adm.set_dml_handler", "kv", "table", "insert", True, "set_aside")
    destination.call("apply_adm.execute_all_errors")
    assert destination.rows("TABLE kv") == [(1, 12)]
    assert destination.rows("TABLE events") == [(2, "23514")]


@pytest.mark.both_writers
def test_random_transactions_end_equal_with_retries_beside_the_running_apply(stream: Stream) -> None:
    chance = random.Random(26714)

    def change() -> str:
        key, other, value = chance.randrange(60), chance.randrange(60), chance.randrange(120)
        return chance.choice([
            f"INSERT INTO kv VALUES ({key}, {value}) ON CONFLICT (id) DO UPDATE SET v = {value}",
            f"INSERT INTO kv VALUES ({key}, {value}) ON CONFLICT DO NOTHING",
            f"UPDATE kv SET id = {other} WHERE id = {key} AND {other} NOT IN (SELECT id FROM kv)",
            f"DELETE FROM kv WHERE id = {key}"])

    def write(count: int) -> None:
        stream.source.run(*("; ".join(change() for _ in range(chance.randint(1, 3))) for _ in range(count)))

    stream.replicate(KV, MODEST_KV)
    go_on_after_errors(stream)
    write(150)
    assert len(queued(stream)) > 10
    stream.destination.execute("ALTER TABLE kv DROP CONSTRAINT modest")
    for _ in range(10):
        write(20)
        stream.applier.call("apply_adm.execute_all_errors")
    queued(stream)
    stream.retry_errors()
    stream.assert_in_sync()


@pytest.mark.both_writers
def test_two_sessions_execute_an_error_once(sandbox: Sandbox, stream: Stream) -> None:
    stream.replicate(EVENTS, f"{EVENTS} ALTER TABLE events ADD CONSTRAINT never CHECK (false)")
    stream.source.execute("INSERT INTO events VALUES (1, 'once')")
    stream.wait_for_queued_error()
    stream.destination.execute("ALTER TABLE events DROP CONSTRAINT never")
    first, second = sandbox.session(stream.applier), sandbox.session(stream.applier)
    second_pid = second.value("SELECT pg_backend_pid()")
    first.run("BEGIN", "SELECT apply_adm.execute_all_errors()")
    with ThreadPoolExecutor() as pool:
        call = pool.submit(second.call, "apply_adm.execute_all_errors")
        stream.applier.wait_for("SELECT pg_blocking_pids(%s) <> '{}'", second_pid)
        first.execute("COMMIT")
        call.result()
    assert stream.destination.rows("TABLE events") == [(1, "once")]


@pytest.mark.both_writers
def test_retry_skips_a_table_that_was_copied_again(stream: Stream) -> None:
    stream.replicate(KV + EVENTS, MODEST_KV + EVENTS)
    stream.source.execute("INSERT INTO events VALUES (1, 'wanted'); INSERT INTO kv VALUES (1, 100)")
    stream.wait_for_queued_error()
    stream.destination.execute("ALTER TABLE kv DROP CONSTRAINT modest; INSERT INTO kv VALUES (1, 100)")
    stream.instantiate(["kv"])
    stream.retry_errors()
    stream.assert_in_sync()


def test_large_transaction_and_large_value_survive_a_dump(sandbox: Sandbox, stream: Stream) -> None:
    stream.replicate(KV + EVENTS, MODEST_KV + EVENTS)
    go_on_after_errors(stream)
    stream.source.run(f"""{insert_events(1, 1500)}; INSERT INTO events VALUES (0, {noise(1_000_000)});
                          {insert_events(1501, 3000)}; INSERT INTO kv VALUES (1, 100)""", "UPDATE kv SET v = 1")
    large, behind = queued(stream)
    stream.stop("apply")

    restored = sandbox.database("destination", extension=False)
    installation = restored.server.installation
    dump = restored.server.data / "error_queue.dump"
    installation.run("pg_dump", "--format=custom", "--compress=0", "--file", dump, stream.destination.conninfo)
    installation.run("pg_restore", "--exit-on-error", "--dbname", restored.conninfo, dump)
    dump.unlink()

    assert restored.rows("SELECT message_number, message_count FROM dba_apply_error ORDER BY source_commit_scn") == [
        (3002, 3002), (1, 1)]
    assert restored.column("""SELECT transaction_message_number FROM dba_apply_error_messages
                              WHERE local_transaction_id = %s ORDER BY 1""", large) == list(range(1, 3003))
    for number, key in [(1, 1), (1501, 0), (2502, 2501)]:
        values = restored.value("SELECT new_values FROM apply_adm.get_error_message(%s, %s)", number, large)
        assert values["payload"] == stream.source.value("SELECT payload FROM events WHERE id = %s", key)
    assert "queued behind" in restored.refusal("SELECT apply_adm.execute_error(%s)", behind)
    restored.execute("ALTER TABLE kv DROP CONSTRAINT modest; SELECT apply_adm.execute_all_errors()")
    assert_same_contents(stream.source, restored, stream.tables, None)
    assert restored.value("SELECT nextval('streams_catalog.error_number')") > int(behind)

    stream.destination.call("apply_adm.delete_all_errors")
    stream.destination.call("apply_adm.drop_apply", "the_apply")
    assert stream.destination.rows("TABLE events") == []


def test_only_the_queues_owner_sees_values_and_acts(sandbox: Sandbox) -> None:
    stream = sandbox.own_stream()
    destination = stream.destination
    stream.create_tables(KV)
    destination.execute("""
        CREATE ROLE keeper LOGIN; CREATE ROLE stranger LOGIN; CREATE ROLE writer;
        SELECT streams_auth.grant_admin_privilege('keeper'), streams_auth.grant_admin_privilege('stranger');
        SELECT streams_adm.set_up_queue(queue_name => 'keeper.inbox', queue_user => 'writer');
        SELECT apply_adm.create_apply('keeper.inbox', 'the_apply', apply_user => 'writer');
        CREATE FUNCTION same(streams.lcr, int) RETURNS streams.lcr LANGUAGE sql AS 'SELECT $1'""")
    stream.create_queues()
    stream.add_rules("capture", "table", "kv")
    stream.source.call("propagation_adm.create_propagation", "the_propagation", "capture_queue", "keeper.inbox",
                       stream.destination_name)
    stream.instantiate(["kv"])
    stream.start("capture", "apply")
    stream.source.execute("INSERT INTO kv VALUES (1, 4711)")
    error = stream.wait_for_queued_error()
    error_id = error["local_transaction_id"]
    assert (error["error_number"], error["recipient_name"]) == (1031, "writer")

    with destination.session("keeper") as keeper, destination.session("stranger") as stranger:
        assert "4711" in keeper.value("SELECT message FROM dba_apply_error_messages")
        assert stranger.rows("SELECT operation, primary_key, message FROM dba_apply_error_messages") == [
            ("INSERT", None, None)]
        for call in ("execute_error(%s)", "delete_error(%s)", "get_error_message(1, %s)"):
            assert "THE_APPLY" in stranger.refusal(f"SELECT apply_adm.{call}", error_id)
        assert "THE_APPLY" in stranger.refusal("SELECT apply_adm.delete_all_errors('the_apply')")
        stranger.call("apply_adm.delete_all_errors")

        assert "writer" in keeper.refusal("SELECT apply_adm.execute_error(%s)", error_id)
        assert "keeper" in keeper.refusal("SELECT apply_adm.execute_error(%s, true)", error_id)
        assert "SET ROLE writer" in keeper.refusal("SELECT apply_adm.execute_error(%s, false, 'same')", error_id)
        destination.execute("GRANT INSERT ON kv TO keeper")
        keeper.execute("CREATE TEMPORARY TABLE scratch ()")
        assert "DISCARD TEMP" in keeper.refusal("SELECT apply_adm.execute_error(%s, true)", error_id)
        keeper.execute("DISCARD TEMP")
        keeper.call("apply_adm.execute_error", error_id, True, "same")
        assert destination.rows("TABLE kv") == [(1, 4711)]

        destination.execute("GRANT INSERT ON kv TO writer; ALTER TABLE kv ADD CHECK (v <> 4712)")
        stream.start("apply")
        stream.source.execute("INSERT INTO kv VALUES (2, 4712)")
        stream.wait_for_queued_error()
        for session, sees_values in [(keeper, True), (stranger, False)]:
            assert ("(2, 4712)" in session.value("SELECT error_message FROM dba_apply_error")) == sees_values
        assert "(2, 4712)" not in stranger.value("SELECT error_message FROM dba_apply")

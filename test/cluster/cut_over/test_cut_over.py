"""cut_over refuses what is not ready, and ends either cut over or as before, whatever fails."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import psycopg
import pytest

from harness import Database, Sandbox, Session, assert_same_contents, wait_until
from harness.faults import fault, release
from harness.migration import Application, linked_pair, own_pair
from harness.one_call import OneCall

TABLE = "CREATE TABLE t (id serial PRIMARY KEY, v int)"
INSERT = "INSERT INTO t DEFAULT VALUES RETURNING id"
CUT_OVER = "SELECT streams_adm.cut_over('east')"
UNDECIDED = ["cut_over_after_destination_fenced", "cut_over_after_way_back", "cut_over_after_writers_paused",
             "cut_over_after_delivery", "cut_over_before_decision"]
DECIDED = ["cut_over_after_decision", "cut_over_after_destination_told"]


def running(pair: OneCall) -> OneCall:
    pair.source.execute(TABLE)
    pair.maintain("global", include_ddl=True)
    pair.sync()
    return pair


def outcome(database: Session) -> str:
    return str(database.wait_for("""SELECT CASE WHEN end_time IS NOT NULL THEN status END FROM dba_streams_cut_over
                                    ORDER BY start_time DESC LIMIT 1"""))


def assert_as_before(pair: OneCall) -> None:
    assert outcome(pair.source) == outcome(pair.destination) == "FAILED"
    pair.source.execute(INSERT)
    pair.destination.execute("DELETE FROM t WHERE false")
    assert pair.source.rows("TABLE dba_apply") == pair.destination.rows("TABLE dba_capture") == []
    pair.sync()


def assert_moved(pair: OneCall) -> None:
    assert (outcome(pair.source), outcome(pair.destination)) == ("CUT OVER", "ARRIVED")
    assert "fenced" in pair.source.refusal(INSERT)
    pair.destination.run(INSERT, "SELECT streams_adm.wait_for_sync()")
    assert pair.destination.rows("TABLE dba_apply") == pair.source.rows("TABLE dba_capture") == []
    assert_same_contents(pair.destination, pair.source, ["t"])


def test_it_refuses_what_is_not_ready(source: Database, destination: Database) -> None:
    pair = OneCall(source, destination)
    source.execute(f"{TABLE}; CREATE INDEX i ON t (v); CREATE SCHEMA other CREATE TABLE left_out (id int)")
    assert "no stream to EAST" in source.refusal(CUT_OVER)
    pair.maintain("schemas", "public")
    pair.sync()
    destination.execute("DROP INDEX i")
    message = source.refusal(CUT_OVER)
    assert all(part in message for part in ("other.left_out", "leads back", "index public.i: is missing"))
    assert "which has written" in source.refusal(f"{INSERT}; {CUT_OVER}")
    assert "timeout" in source.refusal("SELECT streams_adm.cut_over('east', timeout => '0')")

    source.execute("DROP SCHEMA other CASCADE")
    with destination.session() as blocker:
        blocker.run("BEGIN", "LOCK t")
        source.execute(INSERT)
        assert "too far behind" in source.refusal("SELECT streams_adm.cut_over('east', false, '0.3 s')")
        source.wait_for("SELECT apply_blocked_by = %s FROM dba_streams_status",
                        blocker.value("SELECT pg_backend_pid()"))
    assert source.rows("TABLE dba_streams_cut_over") == []
    source.call("streams_adm.cut_over", "east", fall_back=False, accept_differences=True)
    assert_same_contents(source, destination, ["t"])


@pytest.mark.core
def test_it_waits_for_open_writers_and_pauses_new_ones(source: Database, destination: Database) -> None:
    pair = running(linked_pair(source, destination))

    def times_out_on_a_writer() -> bool:
        refusal = source.refusal("SELECT streams_adm.cut_over('east', true, '3 s')")
        assert "waiting for" in refusal
        assert_as_before(pair)
        return "waiting for the open transactions" in refusal

    with ThreadPoolExecutor() as pool, source.session() as writer, source.session() as late, source.session() as dba:
        writer.run("BEGIN", INSERT, "SELECT lo_from_bytea(90001, 'last')")
        wait_until(times_out_on_a_writer, "a cut-over that gets as far as the open transactions")

        for is_cancelled in (True, False):
            call = pool.submit(dba.execute, CUT_OVER)
            source.wait_until_blocked("cut-over")
            assert "under way" in destination.refusal(INSERT)
            paused = pool.submit(late.execute, INSERT)
            source.wait_for("SELECT count(*) = 2 FROM pg_locks WHERE NOT granted AND database = "
                            "(SELECT oid FROM pg_database WHERE datname = current_database())")
            if is_cancelled:
                dba.connection.cancel()
                assert isinstance(call.exception(), psycopg.errors.QueryCanceled) and paused.exception() is None
                assert_as_before(pair)
        writer.run(INSERT, "COMMIT")
        assert call.exception() is None and isinstance(paused.exception(), psycopg.errors.ReadOnlySqlTransaction)
    assert destination.value("SELECT lo_get(90001)") == b"last"
    assert_moved(pair)


@pytest.mark.parametrize("statement, finding", [("CREATE TABLE late (id int)", "table public.late: is missing"),
                                                ("CREATE SCHEMA x CREATE TABLE late (id int)", "table x.late, which"),
                                                ("CREATE INDEX late ON t (v)", "index public.late: is missing")])
def test_it_checks_again_after_the_open_writers(source: Database, destination: Database, statement: str,
                                                finding: str) -> None:
    pair = OneCall(source, destination)
    source.execute(TABLE)
    pair.maintain("schemas", "public")
    pair.sync()
    with ThreadPoolExecutor() as pool, source.session() as writer, source.session() as dba:
        writer.run("BEGIN", statement)
        call = pool.submit(dba.refusal, "SELECT streams_adm.cut_over('east', false)")
        source.wait_until_blocked("cut-over")
        writer.execute("COMMIT")
        assert finding in call.result()
    assert_as_before(pair)


def test_the_way_back_has_the_present_names_and_the_large_objects(source: Database, destination: Database) -> None:
    pair = linked_pair(source, destination)
    source.execute(f"{TABLE}; CREATE TABLE a (id int); CREATE TABLE b (id int); SELECT lo_from_bytea(90001, 'old')")
    pair.maintain("tables", "t, a, b", include_ddl=True)
    pair.sync()
    source.run("ALTER TABLE a RENAME TO renamed", "DROP TABLE b", CUT_OVER)
    destination.run("INSERT INTO renamed VALUES (1)", "SELECT lo_put(90001, 0, 'new')",
                    "SELECT streams_adm.cut_over('back')")
    assert source.rows("SELECT id, lo_get(90001) FROM renamed") == [(1, b"new")]


def test_a_source_has_only_one_new_home(sandbox: Sandbox) -> None:
    pair = running(own_pair(sandbox))
    with pair.destination.server.database() as third:
        pair.source.call("streams_adm.create_database_link", "west", third.conninfo)
        pair.source.run("SELECT streams_adm.maintain_global(destination_database => 'west')",
                        "SELECT streams_adm.wait_for_sync()", "SELECT streams_adm.cut_over('east', false)")
        assert "has been cut over to" in pair.source.refusal("SELECT streams_adm.cut_over('west', false)")


@pytest.mark.slow
def test_a_copy_of_the_source_settles_nothing_until_it_is_adopted(sandbox: Sandbox) -> None:
    pair = running(own_pair(sandbox))
    source = pair.source
    with ThreadPoolExecutor() as pool, source.session() as dba:
        with fault(source, "cut_over_before_decision", "wait"):
            call = pool.submit(dba.execute, CUT_OVER)
        standby = sandbox.standby(source.server)
        standby.promote()
        copy = sandbox.session(Database(standby, source.name))
        release(source, "cut_over_before_decision")
        call.result()
    source.server.stop()
    assert copy.rows("SELECT status FROM dba_streams_cut_over") == [("PREPARING",)]
    copy.call("streams_adm.adopt_configuration")
    assert outcome(copy) == "CUT OVER" and "fenced" in copy.refusal(INSERT)


def test_an_error_at_any_step(sandbox: Sandbox) -> None:
    pair = running(own_pair(sandbox))
    with Application([pair.source.conninfo, pair.destination.conninfo], INSERT).running() as application:
        for point in UNDECIDED:
            with fault(pair.source, point, "error"):
                assert "takes writes as before" in pair.source.refusal(CUT_OVER)
            assert_as_before(pair)
        with fault(pair.source, DECIDED[1], "error"):
            pair.source.execute(CUT_OVER)
        application.wait_for_writes_at(1)
    assert_moved(pair)
    application.assert_nothing_lost(pair.destination, "SELECT id FROM t")


@pytest.mark.slow
@pytest.mark.parametrize("victim", ["source", "destination"])
@pytest.mark.parametrize("point", UNDECIDED + DECIDED)
def test_a_crash_at_any_step(sandbox: Sandbox, point: str, victim: str) -> None:
    pair = running(own_pair(sandbox))
    source, destination = pair.source, pair.destination
    with (Application([source.conninfo, destination.conninfo], INSERT).running() as application,
          ThreadPoolExecutor() as pool, source.session() as dba):
        with fault(source, point, "wait"):
            call = pool.submit(dba.execute, CUT_OVER)
        getattr(pair, victim).server.restart("immediate")
        release(source, point)
        with suppress(psycopg.Error):
            call.result()
        has_moved = outcome(source) == "CUT OVER"
        assert has_moved if point in DECIDED else victim == "destination" or not has_moved
        if not has_moved:
            assert_as_before(pair)
            source.execute(CUT_OVER)
        application.wait_for_writes_at(1)
    assert_moved(pair)
    application.assert_nothing_lost(destination, "SELECT id FROM t")


@pytest.mark.slow
def test_a_destination_that_is_away_after_the_decision_opens_when_it_is_back(sandbox: Sandbox) -> None:
    pair = running(own_pair(sandbox))
    with ThreadPoolExecutor() as pool, pair.source.session() as dba:
        with fault(pair.source, DECIDED[0], "wait"):
            call = pool.submit(dba.refusal, CUT_OVER)
        pair.destination.server.stop("immediate")
        # As the call does when its time is up.
        pair.source.call("pg_terminate_backend", pair.source.worker("cut-over"))
        assert "does not take writes yet" in call.result()
    assert pair.source.rows("SELECT status, takes_writes FROM dba_streams_cut_over") == [("OPENING", False)]
    pair.destination.server.start()
    assert_moved(pair)


def test_both_databases_may_be_on_one_server(sandbox: Sandbox) -> None:
    server = sandbox.server("source", {"max_worker_processes": 16})
    with server.database() as old, server.database() as new:
        assert isinstance(old, Database) and isinstance(new, Database)
        pair = running(linked_pair(old, new))
        old.execute(CUT_OVER)
        assert_moved(pair)


def test_only_the_databases_owner_may_fence_it(sandbox: Sandbox) -> None:
    database = sandbox.server("source").database()
    database.run("CREATE ROLE admin LOGIN", "SELECT streams_auth.grant_admin_privilege('admin')")
    with database, database.session("admin") as admin:
        for call in (CUT_OVER, "SELECT streams_adm.allow_writes()"):
            assert "must be owner of database" in admin.refusal(call)

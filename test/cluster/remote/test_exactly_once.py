"""Two commits, of which either may be lost, and far ends that go back in time."""

import random
from typing import Callable

import pytest

from harness import Pgbench, Sandbox, Stream, assert_same_contents, wait_until
from harness.blows import kill
from harness.downstream import hand_to_application, left_at
from harness.faults import LINK_POINTS, Action, fault, release
from harness.migration import differences
from harness.remote import Outward, Through, hand_to_writer
from harness.samples import EVENTS, insert_events

pytestmark = pytest.mark.remote

LOG = "CREATE TABLE log (n int);"


@pytest.mark.core
@pytest.mark.parametrize("point, action", [(point, action) for point in LINK_POINTS for action in ("error", "kill")])
def test_rows_and_ddl_take_effect_once(sandbox: Sandbox, point: str, action: Action) -> None:
    stream = sandbox.own_stream()
    outward = Outward(stream.source, stream.destination)
    stream.source.execute(LOG)
    outward.maintain("schemas", "public", include_ddl=True, apply_name="the_apply")
    outward.sync()
    stream.stop("apply")
    stream.source.run("INSERT INTO log VALUES (1)", "CREATE TABLE made AS SELECT 1 AS n", "INSERT INTO made VALUES (2)")
    with fault(stream.source, point, action):
        stream.start("apply")
    stream.source.run("INSERT INTO log VALUES (2)", "INSERT INTO made VALUES (3)")
    outward.assert_in_sync()


@pytest.mark.parametrize("skip", range(7))
def test_each_step_of_a_copy_takes_effect_once(sandbox: Sandbox, skip: int) -> None:
    stream = sandbox.own_stream()
    source = stream.source
    source.run(EVENTS, insert_events(1, 3000), "CREATE TABLE small (id int PRIMARY KEY)",
               "INSERT INTO small VALUES (1)")
    outward = Outward(source, stream.destination)
    with fault(source, "link_after_commit", "kill" if skip % 2 else "wait", skip + 1):
        outward.maintain("schemas", "public")
        source.execute(insert_events(3001, 3002))
    source.execute("SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE application_name = 'pg_streams copy'")
    release(source, "link_after_commit")
    outward.assert_in_sync()


def test_held_changes_take_effect_once(sandbox: Sandbox) -> None:
    stream = sandbox.own_stream()
    source = stream.source
    source.run(LOG, "INSERT INTO log VALUES (1)")
    outward = Outward(source, stream.destination)
    outward.maintain("tables", "log", apply_name="the_apply")
    outward.sync()
    source.run("ALTER TABLE log ALTER n TYPE int USING n + 0 * n", "INSERT INTO log VALUES (2)")
    assert "out of step" in outward.sync_refusal()
    scn = source.value("SELECT scn::text FROM streams_catalog.table_note")
    declare = "SELECT apply_adm.set_table_instantiation_scn('log', global_name, %s, 'east') FROM global_name"
    with fault(source, "link_after_commit", "error"):
        source.refusal(declare, scn)
    source.execute(declare, scn)
    outward.assert_in_sync()


def test_an_executed_error_takes_effect_once(sandbox: Sandbox) -> None:
    stream = sandbox.own_stream()
    stream.replicate(LOG, f"{LOG} ALTER TABLE log ADD CONSTRAINT never CHECK (false)")
    stream.source.execute("INSERT INTO log VALUES (1)")
    stream.wait_for_queued_error()
    stream.destination.execute("ALTER TABLE log DROP CONSTRAINT never")
    assert "execute_as_user" in stream.source.refusal("SELECT apply_adm.execute_all_errors(execute_as_user => true)")
    with fault(stream.source, "link_after_commit", "error"):
        stream.source.refusal("SELECT apply_adm.execute_all_errors()")
    assert stream.destination.rows("TABLE log") == [(1,)]
    stream.retry_errors()
    stream.assert_in_sync()


@pytest.mark.parametrize("point", LINK_POINTS)
def test_an_old_connection_that_is_still_alive_is_ended(sandbox: Sandbox, point: str) -> None:
    stream = sandbox.own_stream()
    proxy = sandbox.proxy(stream)
    stream.replicate(LOG)
    with fault(stream.source, point, "wait"):
        stream.source.execute("INSERT INTO log VALUES (1)")
    old = stream.destination.value("SELECT pid FROM pg_stat_activity WHERE application_name ~ ' apply$'")
    proxy.stall_open_connections()
    stream.source.call("pg_terminate_backend", stream.source.worker("apply"))
    release(stream.source, point)
    stream.source.execute("INSERT INTO log VALUES (2)")
    stream.assert_in_sync()
    proxy.resume()
    stream.destination.wait_for("SELECT count(*) = 0 FROM pg_stat_activity WHERE pid = %s", old)
    stream.assert_in_sync()


def test_a_commit_whose_answer_is_lost_is_not_repeated(sandbox: Sandbox) -> None:
    stream = sandbox.own_stream()
    proxy = sandbox.proxy(stream)
    stream.replicate(LOG)
    with fault(stream.source, "link_before_commit", "wait"):
        stream.source.execute("INSERT INTO log VALUES (1)")
    proxy.delay_seconds = 0.5
    release(stream.source, "link_before_commit")
    stream.destination.wait_for("SELECT EXISTS (TABLE log)")
    proxy.cut()
    proxy.delay_seconds = 0
    stream.source.execute("INSERT INTO log VALUES (2)")
    stream.assert_in_sync()


def lose_the_last_commits(sandbox: Sandbox, stream: Stream, *, are_still_held: bool,
                          before: Callable[[Outward], None] = lambda _: None) -> Outward:
    """Fail the destination over to a standby that lacks them."""
    source = stream.source
    proxy = sandbox.proxy(stream)
    outward = Outward(source, stream.destination, conninfo=proxy.conninfo)
    source.execute(LOG)
    outward.maintain("tables", "log", apply_name="the_apply", capture_queue_name="capture_queue")
    outward.sync()
    if are_still_held:
        source.call("apply_adm.create_apply", "capture_queue", "laggard",
                    source_database=source.value("TABLE global_name"))
    source.execute("INSERT INTO log VALUES (1)")
    stream.destination.wait_for("SELECT EXISTS (TABLE log)")
    before(outward)
    standby = sandbox.standby(stream.destination.server)
    standby.promote()
    source.run("INSERT INTO log VALUES (2)", "INSERT INTO log VALUES (3)")
    outward.sync()
    if not are_still_held:
        stream.wait_for_acknowledgement(stream.scn())
    outward.destination = type(stream.destination)(standby, stream.destination.name)
    proxy.redirect(outward.destination)
    proxy.cut()
    return outward


def test_a_destination_that_was_set_back_is_caught_up_while_the_changes_are_held(sandbox: Sandbox) -> None:
    outward = lose_the_last_commits(sandbox, sandbox.own_stream(), are_still_held=True)
    with outward.destination:
        outward.assert_in_sync()


def test_changes_that_were_written_out_of_turn_are_not_sent_again(sandbox: Sandbox) -> None:
    def execute_an_error(outward: Outward) -> None:
        outward.destination.execute("ALTER TABLE log ADD CONSTRAINT odd CHECK (n <> 7)")
        outward.source.execute("INSERT INTO log VALUES (7)")
        assert "error queue" in outward.sync_refusal(outward.LINK)
        outward.destination.execute("ALTER TABLE log DROP CONSTRAINT odd")
        outward.source.run("SELECT apply_adm.execute_all_errors()", "SELECT apply_adm.start_apply('the_apply')")

    outward = lose_the_last_commits(sandbox, sandbox.own_stream(), are_still_held=True, before=execute_an_error)
    with outward.destination:
        assert "was set back" in outward.sync_refusal(outward.LINK)
        assert outward.destination.column("TABLE log ORDER BY 1") == [1, 7]


def test_otherwise_it_is_a_gap_that_one_call_repairs(sandbox: Sandbox) -> None:
    outward = lose_the_last_commits(sandbox, sandbox.own_stream(), are_still_held=False)
    with outward.destination:
        assert "was set back" in outward.sync_refusal()
        assert outward.source.rows("SELECT status, sqlstate FROM dba_apply") == [("ABORTED", "55S01")]
        outward.source.call("streams_adm.resync_destination", outward.LINK)
        outward.source.execute("INSERT INTO log VALUES (4)")
        outward.assert_in_sync()


def test_another_database_behind_the_link_is_a_gap(sandbox: Sandbox, stream: Stream) -> None:
    proxy = sandbox.proxy(stream)
    stream.replicate(LOG)
    schema, = left_at(stream.destination)
    stream.destination.execute(f"DROP SCHEMA {schema} CASCADE")
    proxy.cut()
    assert "set back or replaced" in stream.source.refusal("SELECT streams_adm.wait_for_sync(timeout => '30 s')")
    stream.source.execute("INSERT INTO log VALUES (1)")
    stream.source.call("streams_adm.resync_destination", stream.destination_name)
    stream.assert_in_sync()


def test_a_clone_of_the_hub_leaves_the_far_end_alone(sandbox: Sandbox) -> None:
    stream = sandbox.own_stream()
    stream.replicate(LOG)
    clone = sandbox.standby(stream.source.server)
    clone.promote()
    with type(stream.source)(clone, stream.source.name) as copy:
        copy.wait_for("SELECT status <> 'ENABLED' FROM dba_apply")
        copy.call("streams_adm.remove_streams_configuration")
    stream.source.execute("INSERT INTO log VALUES (1)")
    stream.assert_in_sync()


@pytest.mark.core
def test_a_migration_through_a_hub_under_load_with_crashes_of_all_three(sandbox: Sandbox) -> None:
    source = sandbox.stock_server("source", {"timezone": "Asia/Kolkata"}).database()
    hub, destination = sandbox.server("hub").database(), sandbox.stock_server("destination").database()
    with hand_to_application(source) as old, hand_to_writer(destination, is_replica=False) as new:
        source.conninfo = old.conninfo
        load = Pgbench(source)
        load.initialize()
        through = Through(source, hub, destination, ("app", "app"))
        crashes = [lambda: kill(hub, "manager"), lambda: source.server.restart("immediate"),
                   lambda: destination.server.restart("immediate")]
        with load.running():
            with fault(hub, "copy_after_range_read", "wait", 2):
                through.maintain("global", apply_name="the_apply")
            destination.server.restart("immediate")
            hub.server.restart("immediate")
            through.sync()
            for crash in random.Random(18).sample(crashes, 3):
                crash()
                Pgbench.assert_balanced(new)
                wait_until(lambda: old.value("SELECT count(*) FROM pgbench_history") > 0, "the load")
                through.sync()
            assert [row for row in differences(hub, through.LINK) if row[0] == "table"] == []
        through.sync()
        assert_same_contents(old, new, Pgbench.TABLES)

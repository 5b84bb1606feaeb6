"""A replicated rename that comes between the call of a resync and its snapshot."""

import pytest

from harness import Database, Sandbox
from harness.downstream import Inward
from harness.faults import fault, release
from harness.one_call import OneCall

pytestmark = [pytest.mark.both_captures, pytest.mark.slow]

SCHEMA = """
    CREATE SCHEMA s;
    CREATE TABLE s.kv (id serial PRIMARY KEY, v int); INSERT INTO s.kv (v) SELECT generate_series(1, 99);
    CREATE TABLE s.child (id int PRIMARY KEY REFERENCES s.kv); INSERT INTO s.child VALUES (2)"""


@pytest.fixture
def damaged(sandbox: Sandbox, source: Database, destination: Database) -> OneCall:
    source.execute(SCHEMA)
    call = (Inward if sandbox.is_downstream else OneCall)(source, destination)
    call.maintain("schemas", "s", include_ddl=True)
    call.sync()
    destination.execute("UPDATE s.kv SET v = 0 WHERE id = 5")
    return call


@pytest.mark.parametrize("resync, rename, name", [
    ("resync_table('s.kv', %s)", "ALTER TABLE s.kv RENAME TO pairs", "s.pairs"),
    ("resync_destination(%s)", "ALTER TABLE s.kv SET SCHEMA public", "public.kv")], ids=["table", "destination"])
def test_the_table_keeps_its_rows_until_the_advice_is_followed(damaged: OneCall, resync: str, rename: str,
                                                               name: str) -> None:
    source, destination, hub = damaged.source, damaged.destination, damaged.hub
    with fault(hub, "copy_before_snapshot", "wait"):
        hub.execute(f"SELECT streams_adm.{resync}", damaged.LINK)
    source.run("UPDATE s.kv SET v = -1 WHERE id = 5", rename)
    destination.wait_for("SELECT count(*) >= 2 FROM streams_catalog.held_change")
    release(hub, "copy_before_snapshot")
    assert "it was s.kv when its resync began" in damaged.sync_refusal()
    assert destination.tables() == ["s.child", "s.kv"]
    assert destination.value("SELECT sum(v) FROM s.kv") == sum(range(100)) - 5

    source.execute(f"DELETE FROM {name} WHERE id = 3")
    destination.execute(rename)
    hub.call("streams_adm.resync_table", name, damaged.LINK)
    damaged.assert_in_sync()
    source.execute(f"UPDATE {name} SET v = v + 1")
    damaged.assert_in_sync()
    assert hub.column("SELECT DISTINCT status FROM dba_streams_status") == ["OK"]


def test_an_apply_that_is_behind_passes_over_what_the_next_resync_brings(damaged: OneCall) -> None:
    rename = "ALTER TABLE s.kv RENAME TO pairs"
    damaged.destination.execute("SELECT apply_adm.stop_apply(apply_name) FROM dba_apply")
    with fault(damaged.hub, "copy_before_snapshot", "wait"):
        damaged.hub.call("streams_adm.resync_table", "s.kv", damaged.LINK)
    damaged.source.run("UPDATE s.kv SET v = -1 WHERE id = 5; INSERT INTO s.child VALUES (5)", rename)
    release(damaged.hub, "copy_before_snapshot")
    damaged.wait_for_status("pairs", "ERROR")
    damaged.destination.execute(rename)
    damaged.hub.call("streams_adm.resync_table", "s.pairs", damaged.LINK)
    damaged.destination.execute("SELECT apply_adm.start_apply(apply_name) FROM dba_apply")
    damaged.assert_in_sync()


def test_a_table_that_gets_its_name_back_after_a_crash_does_not_count_as_copied(damaged: OneCall) -> None:
    source, hub = damaged.source, damaged.hub
    with fault(hub, "copy_before_snapshot", "wait"):
        hub.call("streams_adm.resync_table", "s.kv", damaged.LINK)
    source.execute("ALTER TABLE s.kv RENAME TO pairs")
    damaged.destination.wait_for("SELECT count(*) >= 1 FROM streams_catalog.held_change")
    with fault(hub, "copy_after_snapshot", "wait"):
        release(hub, "copy_before_snapshot")
    with hub.session() as holder:
        # Stops the set-up after the destination has ended the load, and before this end knows.
        holder.run("BEGIN", "SELECT FROM streams_catalog.table_copy FOR UPDATE")
        release(hub, "copy_after_snapshot")
        set_up = hub.wait_until_blocked("instantiation")
        with fault(hub, "copy_before_snapshot", "wait"):
            hub.call("pg_terminate_backend", set_up)
            holder.execute("ROLLBACK")
    source.execute("ALTER TABLE s.pairs RENAME TO kv")
    release(hub, "copy_before_snapshot")
    damaged.wait_for_status("kv", "ERROR")
    assert "call resync_table for it" in damaged.sync_refusal()
    hub.call("streams_adm.resync_table", "s.kv", damaged.LINK)
    damaged.assert_in_sync()


def test_a_rename_that_the_apply_has_made_is_followed(damaged: OneCall) -> None:
    with fault(damaged.hub, "copy_before_snapshot", "wait"):
        damaged.hub.call("streams_adm.resync_table", "s.kv", damaged.LINK)
    damaged.source.run("ALTER SCHEMA s RENAME TO n", "DELETE FROM n.kv WHERE id = 3")
    damaged.destination.wait_for("SELECT to_regclass('n.kv') IS NOT NULL")
    release(damaged.hub, "copy_before_snapshot")
    damaged.assert_in_sync()

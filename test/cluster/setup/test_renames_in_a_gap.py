"""resync_destination after a gap in which the source renamed, moved or dropped what the rules name."""

import psycopg
import pytest

from harness import Database, Sandbox
from harness.downstream import Inward
from harness.one_call import OneCall

pytestmark = pytest.mark.both_captures

REPAIR = "SELECT streams_adm.resync_destination(%s)"


def following(sandbox: Sandbox, source: Database, destination: Database, level: str,
              include_ddl: bool = True) -> OneCall:
    source.execute("CREATE SCHEMA s; CREATE TABLE s.kv (id int PRIMARY KEY); INSERT INTO s.kv VALUES (1), (2)")
    call = (Inward if sandbox.is_downstream else OneCall)(source, destination)
    call.maintain(level, "s.kv" if level == "tables" else "s", capture_name="c", include_ddl=include_ddl)
    call.sync()
    return call


def run_in_a_gap(call: OneCall, ddl: str) -> None:
    slot, = call.source.slots()
    call.hub.call("capture_adm.stop_capture", "c")
    call.source.wait_for("SELECT NOT active FROM pg_replication_slots WHERE slot_name = %s", slot)
    call.source.call("pg_drop_replication_slot", slot)
    call.source.run("DELETE FROM s.kv WHERE id = 1", ddl)


def follow_refusal(call: OneCall) -> str:
    with pytest.raises(psycopg.errors.ObjectNotInPrerequisiteState, match="cannot repair") as refusal:
        call.hub.execute(REPAIR, call.LINK)
    call.destination.execute(refusal.value.diag.message_hint.partition("\n")[2])
    call.hub.execute(REPAIR, call.LINK)
    return refusal.value.diag.message_primary


@pytest.mark.parametrize("level, ddl, finding, table", [
    ("tables", 'ALTER TABLE s.kv RENAME TO "New"', 'table s.kv became s."New"', 's."New"'),
    ("schemas", "ALTER SCHEMA s RENAME TO n", "schema s became n", "n.kv"),
    ("schemas", "CREATE SCHEMA o; ALTER TABLE s.kv SET SCHEMA o; ALTER TABLE o.kv RENAME TO t",
     "table s.kv became o.t", "o.t"),
    ("schemas", "ALTER TABLE s.kv RENAME TO t; ALTER SCHEMA s RENAME TO n", "table s.kv became n.t", "n.t"),
    ("schemas", "ALTER SCHEMA s RENAME TO n; ALTER TABLE n.kv SET SCHEMA public", "table s.kv became public.kv",
     "public.kv"),
], ids=["table", "schema", "moved", "both", "moved_after"])
def test_the_repair_has_the_rename_repeated_and_follows_it(sandbox: Sandbox, source: Database, destination: Database,
                                                           level: str, ddl: str, finding: str, table: str) -> None:
    call = following(sandbox, source, destination, level)
    run_in_a_gap(call, ddl)
    assert finding in follow_refusal(call)
    call.assert_in_sync(table)
    source.run(f"ALTER TABLE {table} ADD v int", f"INSERT INTO {table} VALUES (3, 3)")
    call.assert_in_sync(table)
    assert destination.value("SELECT to_regclass('s.kv')") is None


@pytest.mark.parametrize("level, include_ddl, ddl", [
    ("tables", True, "DROP TABLE s.kv"),
    ("schemas", True, "DROP SCHEMA s CASCADE"),
    ("tables", False, "ALTER TABLE s.kv RENAME TO unwanted"),
], ids=["dropped_table", "dropped_schema", "renamed_without_ddl"])
def test_what_has_left_the_rules_is_told(sandbox: Sandbox, source: Database, destination: Database, level: str,
                                         include_ddl: bool, ddl: str) -> None:
    call = following(sandbox, source, destination, level, include_ddl)
    run_in_a_gap(call, ddl)
    call.hub.execute(REPAIR, call.LINK)
    assert any("table s.kv: is only at the destination" in notice for notice in call.hub.notices)
    call.sync()
    assert destination.tables() == ["s.kv"]


def test_a_table_that_the_destination_does_not_take_may_keep_its_name(sandbox: Sandbox, source: Database,
                                                                      destination: Database) -> None:
    call = following(sandbox, source, destination, "schemas")
    source.execute("CREATE TABLE s.own (id int)")
    call.sync()
    apply, queue = destination.rows("SELECT apply_name, queue_name FROM dba_apply")[0]
    destination.call("streams_adm.add_table_rules", "s.own", "apply", apply, queue,
                     include_ddl=True, inclusion_rule=False)
    source.execute("ALTER TABLE s.own RENAME TO renamed")
    call.sync()
    call.hub.execute(REPAIR, call.LINK)
    call.assert_in_sync("s.kv")
    assert destination.tables() == ["s.kv", "s.own"]


@pytest.mark.local_capture
def test_the_repeated_rename_does_not_travel_back(source: Database, destination: Database) -> None:
    source.execute("CREATE SCHEMA s; CREATE TABLE s.kv (id int PRIMARY KEY); INSERT INTO s.kv VALUES (1), (2)")
    call = OneCall(source, destination)
    destination.call("streams_adm.create_database_link", "west", source.conninfo)
    call.maintain("schemas", "s", capture_name="c", include_ddl=True, bi_directional=True)
    call.sync()
    run_in_a_gap(call, "ALTER TABLE s.kv RENAME TO t")
    follow_refusal(call)
    call.sync()
    destination.execute("INSERT INTO s.t VALUES (3)")
    destination.call("streams_adm.wait_for_sync")
    call.assert_in_sync()

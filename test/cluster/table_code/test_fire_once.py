"""A trigger that came from the source fires there, and not again at the destination."""

import pytest

from harness import Database, Sandbox, assert_same_contents
from harness.advice import mend
from harness.one_call import OneCall

TABLES = """
    CREATE TABLE log (id uuid PRIMARY KEY DEFAULT gen_random_uuid(), entry text);
    CREATE TABLE t (id int PRIMARY KEY, v int);
    CREATE FUNCTION bump() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN NEW.v := NEW.v + 1; RETURN NEW; END';
    CREATE FUNCTION note() RETURNS trigger LANGUAGE plpgsql
        AS $$ BEGIN INSERT INTO public.log (entry) VALUES (TG_NAME || ' ' || TG_OP); RETURN NULL; END $$;"""


def bump(name: str, table: str = "t", enable: str = "ALWAYS") -> str:
    return f"""CREATE TRIGGER {name} BEFORE INSERT OR UPDATE ON {table} FOR EACH ROW EXECUTE FUNCTION bump();
               ALTER TABLE {table} ENABLE {enable} TRIGGER {name};"""


def bumps_at_destination(call: OneCall, table: str = "t") -> int:
    key = call.source.value(f"INSERT INTO {table} SELECT coalesce(max(id), 0) + 1, 0 FROM {table} RETURNING id")
    call.sync()
    query = f"SELECT v FROM {table} WHERE id = %s"
    return int(call.destination.value(query, key) - call.source.value(query, key))


@pytest.fixture
def call(source: Database, destination: Database) -> OneCall:
    source.execute(TABLES)
    return OneCall(source, destination)


@pytest.mark.core
def test_copied_and_replicated_triggers_of_every_kind_fire_once(call: OneCall) -> None:
    call.source.execute(f"""
        {bump("copied")} {bump("enabled_later", enable="")}
        CREATE TABLE p (id int PRIMARY KEY, v int) PARTITION BY RANGE (id);
        CREATE TABLE p_low PARTITION OF p FOR VALUES FROM (0) TO (10);
        {bump("cloned", "p")}
        INSERT INTO t VALUES (1, 0); INSERT INTO p VALUES (1, 0)""")
    call.maintain("global", include_ddl=True)
    call.sync()
    call.source.run(
        """CREATE FUNCTION note_ddl() RETURNS event_trigger LANGUAGE plpgsql
               AS 'BEGIN INSERT INTO public.log (entry) VALUES (TG_TAG); END';
           CREATE EVENT TRIGGER on_ddl ON ddl_command_end EXECUTE FUNCTION note_ddl();
           ALTER EVENT TRIGGER on_ddl ENABLE ALWAYS""",
        """CREATE TRIGGER emptied AFTER TRUNCATE ON t EXECUTE FUNCTION note();
           CREATE CONSTRAINT TRIGGER late AFTER INSERT OR DELETE ON t DEFERRABLE INITIALLY DEFERRED
               FOR EACH ROW EXECUTE FUNCTION note();
           ALTER TABLE t ENABLE ALWAYS TRIGGER emptied, ENABLE ALWAYS TRIGGER late,
                         ENABLE ALWAYS TRIGGER enabled_later""",
        "INSERT INTO t VALUES (2, 0)", "TRUNCATE t", "INSERT INTO t VALUES (3, 0), (4, 0)",
        "ALTER TRIGGER copied ON t RENAME TO renamed; ALTER TRIGGER cloned ON p RENAME TO clone",
        "ALTER EVENT TRIGGER on_ddl RENAME TO ddl_log", "ALTER TABLE t RENAME TO u",
        "CREATE TABLE p_high PARTITION OF p FOR VALUES FROM (10) TO (20)", "INSERT INTO p VALUES (2, 0), (12, 0)",
        "UPDATE u SET v = 7 WHERE id = 3", "DELETE FROM u WHERE id = 4")
    call.assert_in_sync()
    call.assert_same_definitions("public")

    call.destination.execute("UPDATE u SET v = 50")
    assert call.destination.column("SELECT v FROM u") == [52]
    call.source.call("streams_adm.resync_table", "u", destination_database=call.LINK)
    call.assert_in_sync()


def test_the_health_check_asks_about_a_trigger_that_both_ends_made(call: OneCall) -> None:
    call.source.execute(bump('"At both"'))
    call.destination.execute(TABLES + bump('"At both"'))
    call.maintain("tables", "t")
    assert bumps_at_destination(call) == 1
    mend(call.destination, "twice if the source has it too", is_at_source=True)
    assert bumps_at_destination(call) == 0


def test_the_destinations_own_and_replica_triggers_fire(call: OneCall) -> None:
    call.source.execute(bump("theirs") + bump("for_replicas", enable="REPLICA"))
    call.maintain("global", include_ddl=True)
    call.sync()
    assert bumps_at_destination(call) == 1
    call.destination.execute(bump("ours"))
    assert bumps_at_destination(call) == 2
    call.destination.execute("DROP TRIGGER theirs ON t;" + bump("theirs"))
    assert bumps_at_destination(call) == 3

    call.destination.execute(f"""
        CREATE FUNCTION equip() RETURNS event_trigger LANGUAGE plpgsql SET search_path = public
            AS $$ BEGIN {bump("added", "later")} END $$;
        CREATE EVENT TRIGGER equip ON ddl_command_end WHEN TAG IN ('CREATE TABLE') EXECUTE FUNCTION equip();
        ALTER EVENT TRIGGER equip ENABLE ALWAYS""")
    call.source.execute("CREATE TABLE later (id int PRIMARY KEY, v int)")
    assert bumps_at_destination(call, "later") == 1


def test_triggers_fire_once_in_both_directions(call: OneCall) -> None:
    here, there = call.source, call.destination
    here.execute(bump("copied"))
    there.call("streams_adm.create_database_link", "west", here.conninfo)
    call.maintain("schemas", "public", bi_directional=True, include_ddl=True)
    call.sync()
    there.execute(bump("made_there"))
    there.call("streams_adm.wait_for_sync")
    here.execute("INSERT INTO t VALUES (1, 0)")
    there.execute("INSERT INTO t VALUES (2, 0)")
    there.call("streams_adm.wait_for_sync")
    call.assert_in_sync()
    assert here.rows("TABLE t ORDER BY id") == [(1, 2), (2, 2)]

    here.run("SELECT streams.set_tag('x')", bump("only_here"), "SELECT streams.set_tag(NULL)")
    there.execute("INSERT INTO t VALUES (3, 0)")
    there.call("streams_adm.wait_for_sync")
    assert here.value("SELECT v FROM t WHERE id = 3") == 3


def test_the_property_is_shown_set_and_restored(call: OneCall, sandbox: Sandbox) -> None:
    destination = call.destination
    shown = "SELECT trigger_name, origin, fire_once FROM dba_apply_triggers ORDER BY 1"
    call.source.execute(bump("theirs"))
    call.maintain("global")
    call.sync()
    destination.execute(bump('"Ours"'))
    assert destination.rows(shown) == [("Ours", "LOCAL", "NO"), ("theirs", "RECEIVED", "YES")]

    destination.call("apply_adm.set_trigger_firing_property", "PUBLIC", "Theirs", False)
    assert bumps_at_destination(call) == 2
    destination.call("apply_adm.set_trigger_firing_property", "public", "theirs", None, table_name="t")
    destination.call("apply_adm.set_trigger_firing_property", "public", '"Ours"', True)
    assert bumps_at_destination(call) == 0
    assert "dba_apply_triggers" in destination.refusal(
        "SELECT apply_adm.set_trigger_firing_property('public', 'theirs', true, 'log')")

    destination.execute("UPDATE t SET v = -1")
    call.source.call("comparison.create_comparison", "c", "public", "t", call.LINK)
    scan = call.source.record("SELECT * FROM comparison.compare('c', perform_row_dif => true)")
    call.source.execute("SELECT comparison.converge('c', %s)", scan["scan_id"])
    assert_same_contents(call.source, destination, ["t"])

    destination.execute("CREATE TABLE gone (v int);" + bump("gone", "gone"))
    destination.run("SELECT apply_adm.set_trigger_firing_property('public', 'gone', true)", "DROP TABLE gone")
    assert destination.value("SELECT count(*) FROM streams_catalog.trigger_property") == 2
    restored = sandbox.database("destination", extension=False)
    tools = destination.server.installation
    archive = str(destination.server.data.with_suffix(".triggers"))
    tools.run("pg_dump", "--format=custom", f"--file={archive}", destination.conninfo)
    tools.run("pg_restore", "--exit-on-error", f"--dbname={restored.conninfo}", archive)
    assert restored.rows(shown) == [("Ours", "LOCAL", "YES"), ("theirs", "RECEIVED", "YES")]

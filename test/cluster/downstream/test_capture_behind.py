"""A capture that looks at its source's catalog while it has not yet read a rename."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from harness import Database
from harness.downstream import Inward
from harness.faults import fault, release

pytestmark = pytest.mark.downstream

POINT = "capture_after_inspection"


def new_table(name: str) -> str:
    return f"CREATE TABLE {name} (id serial PRIMARY KEY); INSERT INTO {name} DEFAULT VALUES"


@pytest.fixture
def following(source: Database, destination: Database) -> Inward:
    source.run("CREATE SCHEMA a", "CREATE SCHEMA spare", new_table("a.t"), new_table("spare.t"),
               new_table("spare.moved"), "ALTER TABLE spare.t SET (autovacuum_enabled = false)")
    inward = Inward(source, destination)
    inward.maintain("schemas", "a, spare", include_ddl=True, capture_name="c")
    inward.sync()
    return inward


def fall_behind(inward: Inward) -> None:
    """So many transactions that the capture inspects before it has read what follows them."""
    inward.source.execute(
        "DO $$ BEGIN FOR n IN 1..900 LOOP INSERT INTO spare.t DEFAULT VALUES; COMMIT; END LOOP; END $$")


def ask_for_inspection(hub: Database) -> None:
    hub.execute("SELECT streams_catalog.request_mark('0/0')")


def published(source: Database) -> list[str]:
    return source.column("""SELECT schemaname || '.' || tablename FROM pg_publication_tables
                            WHERE tablename <> 'journal' ORDER BY 1""")


def drop_rules_of(inward: Inward, schema: str) -> None:
    inward.hub.execute("""SELECT streams_adm.remove_rule(rule_owner || '.' || rule_name, streams_type, streams_name)
                          FROM dba_streams_rules WHERE (streams_type, schema_name) = ('CAPTURE', %s)""", schema)


@pytest.mark.old_source
def test_other_rules_cost_a_renamed_schema_none_of_its_tables(following: Inward) -> None:
    source, hub = following.source, following.hub
    hub.call("capture_adm.stop_capture", "c")
    fall_behind(following)
    source.run("ALTER SCHEMA a RENAME TO b", new_table("b.early"), new_table("spare.unread"))
    source.run("ALTER TABLE spare.moved SET SCHEMA b")
    drop_rules_of(following, "spare")
    with fault(hub, POINT, "wait"):
        hub.call("capture_adm.start_capture", "c")
    source.run("INSERT INTO b.t DEFAULT VALUES", new_table("b.late"))
    release(hub, POINT)
    following.assert_in_sync("b.t", "b.early", "b.late", "b.moved")
    following.sync()
    assert published(source) == ["b.early", "b.late", "b.moved", "b.t"]


def test_a_schema_that_is_made_and_renamed_meanwhile_is_followed(following: Inward) -> None:
    following.hub.call("capture_adm.stop_capture", "c")
    following.source.run("DROP SCHEMA a CASCADE", "CREATE SCHEMA a", "ALTER SCHEMA a RENAME TO b", new_table("b.t"))
    following.hub.call("capture_adm.start_capture", "c")
    following.assert_in_sync("b.t")


def test_a_name_that_a_schema_had_in_between_chooses_no_other(following: Inward) -> None:
    source, hub = following.source, following.hub
    with fault(hub, POINT, "wait"):
        ask_for_inspection(hub)
    source.execute("ALTER SCHEMA a RENAME TO b")
    fall_behind(following)
    source.run("ALTER SCHEMA b RENAME TO c", "CREATE SCHEMA b", new_table("b.private"))
    ask_for_inspection(hub)
    release(hub, POINT)
    following.sync()
    source.execute("INSERT INTO b.private DEFAULT VALUES")
    following.assert_in_sync("c.t")
    assert published(source) == hub.tables() == ["c.t", "spare.moved", "spare.t"]


def test_wait_for_sync_brings_a_renamed_schema_s_sequences(following: Inward) -> None:
    source, hub = following.source, following.hub
    with fault(hub, POINT, "wait"):
        ask_for_inspection(hub)
    fall_behind(following)
    source.run("ALTER SCHEMA a RENAME TO b", "SELECT setval('b.t_id_seq', 500)")
    with ThreadPoolExecutor() as pool, hub.session() as dba:
        process = dba.value("SELECT pg_backend_pid()")
        waiting = pool.submit(dba.call, "streams_adm.wait_for_sync")
        hub.wait_for("SELECT wait_event_type IN ('Timeout', 'Extension') FROM pg_stat_activity WHERE pid = %s", process)
        release(hub, POINT)
        waiting.result()
    assert hub.value("SELECT nextval('b.t_id_seq')") > 500

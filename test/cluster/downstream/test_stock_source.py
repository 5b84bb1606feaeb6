"""The one call at the destination, for a source that has never loaded pg_streams."""

import pytest

from harness import Database, MemoryWatch, Pgbench, Sandbox, Session, assert_same_contents, wait_until
from harness.downstream import STOCK_MAJOR, Inward, hand_to_application, left_at
from harness.faults import fault, release
from harness.migration import differences, follow_advice
from harness.samples import EVENTS, KV, SHOP, SHOP_CHANGES, insert_events

pytestmark = pytest.mark.downstream


def status(inward: Inward) -> list[str]:
    return inward.hub.column("SELECT status FROM dba_streams_status")


@pytest.mark.core
@pytest.mark.old_source
def test_a_schema_is_copied_followed_proved_and_left_clean(inward: Inward, app: Session) -> None:
    app.execute(SHOP)
    inward.maintain("schemas", "shop")
    inward.assert_in_sync()
    app.run(*SHOP_CHANGES)
    inward.assert_in_sync()
    assert inward.hub.record("SELECT capture_type, use_database_link, source_database FROM dba_capture") == {
        "capture_type": "DOWNSTREAM", "use_database_link": "YES", "source_database": "RDS"}
    wait_until(lambda: status(inward) == ["OK"], "the status to be OK")
    assert not inward.hub.rows("SELECT * FROM streams_adm.health_check() WHERE severity = 'ERROR'")

    found = differences(inward.hub, inward.LINK)
    assert {row[0] for row in found} <= {"role"}
    assert inward.destination.value("SELECT nextval('shop.customers_id_seq')") == 502

    inward.hub.call("streams_adm.remove_destination", inward.LINK)
    assert left_at(inward.source) == []
    assert any('shop."Odd log"' in notice for notice in inward.hub.notices if "REPLICA IDENTITY FULL" in notice)
    inward.hub.call("streams_adm.drop_database_link", inward.LINK)


@pytest.mark.core
@pytest.mark.old_source
def test_a_migration_under_load_by_roles_that_are_no_superusers(sandbox: Sandbox) -> None:
    source = sandbox.stock_server(settings={"timezone": "Asia/Kolkata"}).database()
    destination = sandbox.server("destination").database()
    with hand_to_application(source) as app, hand_to_application(destination) as admin:
        source.execute("ALTER ROLE app PASSWORD 'secret'")
        destination.call("streams_auth.grant_admin_privilege", "app")
        for server in (source.server, destination.server):
            rules = server.data / "pg_hba.conf"
            rules.write_text("host all app 127.0.0.1/32 md5\n" + rules.read_text())
            server.reload({})
        source.conninfo = app.conninfo + " password=secret"
        load = Pgbench(source)
        load.initialize(scale=2)
        admin.call("streams_adm.create_database_link", "rds", source.conninfo)
        with load.running():
            admin.call("streams_adm.maintain_schemas", "public", source_database="rds")
            admin.call("streams_adm.wait_for_sync")
            Pgbench.assert_balanced(destination)
            assert [row for row in differences(admin, "rds") if row[0] == "table"] == []
        admin.call("streams_adm.wait_for_sync")
        assert_same_contents(app, destination, Pgbench.TABLES)


def test_all_that_the_source_lacks_is_listed_at_once(sandbox: Sandbox, destination: Database) -> None:
    source = sandbox.stock_server(settings={"wal_level": "replica", "max_replication_slots": 1}).database()
    source.run("CREATE ROLE app LOGIN", "CREATE ROLE other", KV, "ALTER TABLE kv OWNER TO other")
    inward = Inward(source, destination, "app")
    refusal = inward.refusal("tables", "kv", include_ddl=True)
    for part in ("wal_level = logical", "REPLICATION", "GRANT other TO app", "GRANT CREATE ON DATABASE",
                 "max_replication_slots", "event triggers"):
        assert part in refusal
    assert inward.hub.rows("TABLE dba_capture") == [] and left_at(source) == []

    source.run("GRANT other TO app", f"GRANT CREATE ON DATABASE {source.name} TO app", "ALTER ROLE app REPLICATION",
               "INSERT INTO kv VALUES (1, 1)")
    source.server.restart(settings={"wal_level": "logical", "max_replication_slots": 2})
    inward.maintain("tables", "kv")
    inward.assert_in_sync()


@pytest.mark.parametrize("arguments, named", [
    ("maintain_tables('kv', source_database => 'rds', bi_directional => true)", "bi_directional"),
    ("maintain_tables('kv', source_database => 'rds', instantiation => 'resetlogs')", "resetlogs")])
def test_what_it_cannot_have_is_refused_by_name(inward: Inward, app: Session, arguments: str, named: str) -> None:
    app.execute(KV)
    assert named in inward.hub.refusal(f"SELECT streams_adm.{arguments}")


def test_a_role_without_temporary_objects_is_told_the_grant(inward: Inward, app: Session) -> None:
    app.run(KV, f"REVOKE TEMPORARY ON DATABASE {inward.source.name} FROM PUBLIC, app")
    assert "GRANT TEMPORARY" in inward.refusal("tables", "kv")


def test_parameters_that_it_cannot_have_are_refused(inward: Inward, app: Session) -> None:
    app.execute(KV)
    inward.maintain("tables", "kv", capture_name="c", propagation_name="p")
    inward.sync()
    for call, named in (("capture_adm.set_parameter('c', 'parallelism', '2')", "parallelism"),
                        ("capture_adm.alter_capture('c', start_scn => '0/1')", "start_scn"),
                        ("streams_adm.split_streams('p')", "split"),
                        ("streams_adm.drop_database_link('rds')", "downstream capture")):
        assert named in inward.hub.refusal(f"SELECT {call}")


def test_a_busy_table_never_holds_up_the_application(sandbox: Sandbox, inward: Inward, app: Session) -> None:
    app.run(EVENTS, insert_events(1, 3))
    reader = sandbox.session(inward.source)
    reader.run("BEGIN", "TABLE events")
    inward.maintain("tables", "events")
    inward.hub.wait_for("SELECT waiting_for ~ 'events is free' FROM dba_streams_instantiation")
    app.run("SET lock_timeout = '2 s'", "UPDATE events SET id = -id", "DELETE FROM events WHERE id = -1")
    reader.execute("COMMIT")
    inward.assert_in_sync()
    app.execute("UPDATE events SET id = 7")
    inward.assert_in_sync()


@pytest.mark.old_source
@pytest.mark.parametrize("change", ["TRUNCATE big; INSERT INTO big VALUES (0, 'x')", "CLUSTER big USING big_pkey",
                                    "DELETE FROM big WHERE id % 2 = 0"])
def test_a_table_that_changes_under_the_copy(inward: Inward, app: Session, change: str) -> None:
    app.run("CREATE TABLE big (id int PRIMARY KEY, body text)",
            "INSERT INTO big SELECT n, repeat('x', 200) FROM generate_series(1, 40000) n")
    with fault(inward.hub, "copy_after_definitions", "wait"):
        inward.maintain("tables", "big")
    app.execute(change)
    release(inward.hub, "copy_after_definitions")
    inward.assert_in_sync()


@pytest.mark.parametrize("end", ["source", "destination"])
def test_a_copy_goes_on_after_a_crash(sandbox: Sandbox, end: str) -> None:
    inward = Inward(sandbox.stock_server().database(), sandbox.server("destination").database())
    load = Pgbench(inward.source)
    load.initialize()
    with load.running():
        with fault(inward.hub, "copy_after_range_read", "wait", skip=1):
            inward.maintain("schemas", "public")
        getattr(inward, end).server.restart("immediate")
        release(inward.hub, "copy_after_range_read")
        inward.sync()
    inward.assert_in_sync()
    assert len(inward.source.slots()) == 1


def test_one_capture_feeds_two_destinations(sandbox: Sandbox, inward: Inward, app: Session) -> None:
    app.run(KV, "INSERT INTO kv SELECT n, n FROM generate_series(1, 9) n")
    east = sandbox.database("source")
    inward.hub.call("streams_adm.create_database_link", "east", east.conninfo)
    inward.maintain("tables", "kv")
    inward.maintain("tables", "kv", destination_database="east")
    inward.hub.call("streams_adm.wait_for_sync")
    app.execute("UPDATE kv SET v = -v")
    inward.hub.call("streams_adm.wait_for_sync")
    assert_same_contents(app, east, ["kv"])
    assert len(inward.source.slots()) == 1
    assert [row for row in differences(inward.hub, "east") if row[0] != "role"] == []

    inward.hub.call("streams_adm.remove_destination", "east")
    app.execute("DELETE FROM kv WHERE id = 1")
    inward.assert_in_sync()


def test_two_sources_into_one_database(sandbox: Sandbox, source: Database, app: Session) -> None:
    inward = Inward(source, sandbox.server("destination", {"max_worker_processes": 16}).database())
    other = sandbox.database("stock")
    app.run(KV, "INSERT INTO kv VALUES (1, 1)")
    other.run(EVENTS, insert_events(1, 2))
    inward.hub.call("streams_adm.create_database_link", "other", other.conninfo)
    inward.maintain("schemas", "public")
    inward.hub.call("streams_adm.maintain_tables", "events", source_database="other")
    other.execute(insert_events(3, 4))
    inward.hub.call("streams_adm.wait_for_sync")
    assert_same_contents(other, inward.destination, ["events"])
    inward.hub.call("streams_adm.remove_destination", "other")
    assert left_at(other) == []
    app.execute("UPDATE kv SET v = 2")
    inward.assert_in_sync()
    inward.hub.server.stop()


def test_tables_that_are_equal_already_are_only_followed(inward: Inward, app: Session) -> None:
    for session in (app, inward.destination):
        session.run(KV, "INSERT INTO kv VALUES (1, 1)")
    inward.maintain("tables", "kv", instantiation="none")
    inward.sync()
    app.execute("UPDATE kv SET v = 2")
    inward.assert_in_sync()


@pytest.mark.old_source
def test_a_whole_database_with_large_objects_and_advice(inward: Inward, app: Session) -> None:
    app.run(SHOP, "SELECT lo_from_bytea(4242, 'first')")
    inward.maintain("global")
    inward.assert_in_sync()
    assert bytes(inward.destination.value("SELECT lo_get(4242)")) == b"first"

    app.execute("SELECT lo_put(4242, 0, 'F')")
    inward.destination.run("DELETE FROM shop.orders WHERE id = 3", "DROP VIEW shop.names")
    found = [row for row in differences(inward.hub, inward.LINK) if row[0] != "role"]
    assert {row[:2] for row in found} == {("large object", "4242"), ("table", "shop.orders"), ("view", "shop.names")}
    follow_advice(inward.hub, inward.destination, found)
    inward.assert_in_sync()
    assert [row for row in differences(inward.hub, inward.LINK) if row[0] != "role"] == []


def test_a_comparison_repairs_only_towards_the_destination(inward: Inward, app: Session) -> None:
    app.run(KV, "INSERT INTO kv SELECT n, n FROM generate_series(1, 50) n")
    inward.maintain("tables", "kv")
    inward.sync()
    inward.destination.execute("UPDATE kv SET v = 0 WHERE id = 7")
    inward.hub.call("comparison.create_comparison", "c", "public", "kv", inward.LINK)
    consistent, scan = inward.hub.rows("SELECT * FROM comparison.compare('c')")[0]
    assert not consistent
    assert "would send the repair back" in inward.hub.refusal("SELECT comparison.converge('c', %s)", scan)
    inward.hub.call("comparison.converge", "c", scan, "REMOTE")
    inward.assert_in_sync()


def test_an_idle_source_releases_its_wal(sandbox: Sandbox, inward: Inward, app: Session) -> None:
    app.execute(KV)
    inward.maintain("tables", "kv")
    inward.sync()
    neighbour = sandbox.database("stock")
    neighbour.run(EVENTS, insert_events(1, 100))
    inward.source.wait_for(
        "SELECT confirmed_flush_lsn >= %s FROM pg_replication_slots WHERE database = current_database()",
        neighbour.value("SELECT pg_current_wal_lsn()"))


def test_a_large_transaction_takes_little_memory(sandbox: Sandbox) -> None:
    source = sandbox.stock_server(settings={"logical_decoding_work_mem": "1MB"} if STOCK_MAJOR > 12 else {}).database()
    inward = Inward(source, sandbox.server("destination").database())
    source.execute(EVENTS)
    inward.maintain("tables", "events")
    inward.sync()
    with MemoryWatch(inward.hub.server) as watch:
        source.execute("INSERT INTO events SELECT n, repeat('x', 1000) FROM generate_series(1, 100000) n")
        inward.assert_in_sync()
    watch.assert_below(50 << 20)


def test_a_source_in_another_encoding(sandbox: Sandbox, destination: Database) -> None:
    source = sandbox.database("stock", encoding="LATIN2")
    source.run('CREATE TABLE "żółw" (k text PRIMARY KEY, "łapy" text[])', """INSERT INTO "żółw" VALUES ('ą', '{ę}')""")
    inward = Inward(source, destination)
    inward.maintain("schemas", "public", include_ddl=True)
    inward.sync()
    source.run("""ALTER TABLE "żółw" ADD "ść" text DEFAULT 'ź'""", """INSERT INTO "żółw" VALUES ('ń', '{ć}')""",
               """UPDATE "żółw" SET k = 'ż' WHERE k = 'ą'""")
    inward.assert_in_sync()

"""A copy has the source's owners, privileges, settings, roles and extensions, and is never more open."""

import pytest

from harness import Database, Sandbox
from harness.advice import mend
from harness.migration import assert_same_dumps, differences, follow_advice, own_pair
from harness.one_call import OneCall
from harness.samples import KV

ACL = "SELECT relacl::text FROM pg_class WHERE oid = %s::regclass"


def restricted_pair(sandbox: Sandbox, attributes: str = "") -> OneCall:
    """The link's user, mover, is no superuser."""
    stream = sandbox.own_stream()
    stream.destination.run(f"CREATE ROLE mover LOGIN {attributes}",
                           "SELECT streams_auth.grant_admin_privilege('mover')",
                           f"GRANT CREATE ON DATABASE {stream.destination.name} TO mover")
    return OneCall(stream.source, stream.destination, f"{stream.destination.conninfo} user=mover")


@pytest.mark.core
def test_an_empty_database_takes_the_sources_access_and_keeps_in_step(sandbox: Sandbox) -> None:
    pair = own_pair(sandbox)
    source, destination, name = pair.source, pair.destination, pair.source.name
    destination.execute("ALTER DEFAULT PRIVILEGES GRANT ALL ON TABLES TO PUBLIC")
    source.execute(f"""
        CREATE ROLE app; CREATE ROLE staff; CREATE ROLE clerk LOGIN CREATEDB PASSWORD 'p' IN ROLE staff;
        REVOKE ALL ON SCHEMA public FROM PUBLIC; GRANT USAGE, CREATE ON SCHEMA public TO app;
        GRANT USAGE ON SCHEMA public TO staff; REVOKE CONNECT ON DATABASE {name} FROM PUBLIC;
        ALTER DATABASE {name} SET search_path = '', "a ""b", public;
        ALTER ROLE app IN DATABASE {name} SET work_mem = '9MB';
        ALTER DEFAULT PRIVILEGES FOR ROLE app GRANT SELECT ON TABLES TO staff;
        {KV} GRANT SELECT, UPDATE (v) ON kv TO app WITH GRANT OPTION; SET ROLE app; GRANT UPDATE (v) ON kv TO staff;
        CREATE FUNCTION f() RETURNS int SECURITY DEFINER RETURN 1; REVOKE ALL ON FUNCTION f FROM PUBLIC; RESET ROLE""")
    pair.maintain("global", include_ddl=True)
    pair.sync()
    assert_same_dumps(source, destination)
    assert destination.rows("""SELECT rolcanlogin, rolcreatedb, rolpassword, pg_has_role(oid, 'staff', 'USAGE')
                               FROM pg_authid WHERE rolname = 'clerk'""") == [(False, False, None, True)]

    source.run("SET ROLE app; CREATE TABLE later (id serial); RESET ROLE",
               "CREATE ROLE analyst IN ROLE staff; GRANT SELECT ON kv TO analyst",
               "CREATE ROLE dba SUPERUSER; SET ROLE dba; CREATE EXTENSION hstore; CREATE TABLE of_dba (h hstore)",
               "ALTER TABLE later ADD v int; RESET ROLE",
               f"GRANT CONNECT ON DATABASE {name} TO analyst; COMMENT ON DATABASE {name} IS 'ours'",
               f"ALTER DATABASE {name} OWNER TO app; ALTER DATABASE {name} CONNECTION LIMIT 50",
               f"SET lock_timeout = '7s'; ALTER DATABASE {name} SET lock_timeout FROM CURRENT",
               f"ALTER ROLE app IN DATABASE {name} RESET work_mem",
               "REVOKE EXECUTE ON FUNCTION pg_sleep_for FROM PUBLIC",
               "ALTER DATABASE postgres SET work_mem = '3MB'")
    pair.sync()
    assert_same_dumps(source, destination)
    assert destination.rows(
        "SELECT rolsuper, pg_has_role('analyst', 'staff', 'USAGE') FROM pg_roles WHERE rolname = 'dba'"
                            ) == [(False, True)]
    assert destination.value("SELECT count(*) FROM pg_db_role_setting") == 1

    found = differences(source)
    assert [row[1:3] for row in found] == [("clerk", "cannot log in at the destination"),
                                           ("dba", "is a superuser at the source only")]
    follow_advice(source, destination, found)
    assert differences(source) == []


def test_a_database_with_objects_keeps_its_own_and_adds_no_grant(source: Database, destination: Database) -> None:
    pair = OneCall(source, destination)
    destination.execute("CREATE TABLE own (id int); ALTER DEFAULT PRIVILEGES GRANT SELECT ON TABLES TO PUBLIC")
    source.execute(f"{KV} REVOKE ALL ON SCHEMA public FROM PUBLIC; ALTER DATABASE {source.name} SET work_mem = '9MB'")
    pair.maintain("global", include_ddl=True)
    warnings = "\n".join(source.notices)
    assert "REVOKE USAGE ON SCHEMA public FROM PUBLIC" in warnings and "SET work_mem TO '9MB'" in warnings
    pair.sync()
    source.execute("CREATE TABLE later (id int)")
    pair.sync()

    assert destination.value("SELECT has_schema_privilege('public', 'public', 'USAGE')")
    for table in ("kv", "later"):
        assert not destination.value("SELECT has_table_privilege('public', %s, 'SELECT')", table)
    found = differences(source)
    assert [row[0] for row in found] == ["database", "schema", "table"]
    follow_advice(source, destination, found)
    assert differences(source) == []


def test_what_the_links_user_may_not_do_is_a_finding(sandbox: Sandbox) -> None:
    pair = restricted_pair(sandbox)
    source, destination = pair.source, pair.destination
    source.execute("""
        CREATE ROLE app; CREATE SCHEMA shop; CREATE TABLE shop.t (id int); ALTER TABLE shop.t OWNER TO app;
        GRANT SELECT ON shop.t TO pg_monitor; REVOKE ALL ON SCHEMA public FROM PUBLIC;
        CREATE FUNCTION shop.f() RETURNS event_trigger LANGUAGE plpgsql AS 'BEGIN END';
        CREATE EVENT TRIGGER e ON sql_drop EXECUTE FUNCTION shop.f()""")
    refusal = pair.refusal("global")
    assert "schema public is more open than at the source" in refusal
    destination.execute(refusal.partition(" run: ")[2].splitlines()[0])

    pair.maintain("global")
    pair.sync()
    assert destination.value("SELECT has_table_privilege('pg_monitor', 'shop.t', 'SELECT')")
    mend(destination, "could not be copied")
    mend(destination, "lacks the source's owner")
    assert destination.value(ACL, "shop.t") == source.value(ACL, "shop.t")
    assert destination.column("SELECT evtname FROM pg_event_trigger") == ["e"]


def test_what_runs_with_its_owners_rights_stays_closed_under_another_owner(sandbox: Sandbox) -> None:
    pair = restricted_pair(sandbox)
    pair.source.execute("""
        CREATE ROLE app; CREATE SCHEMA shop AUTHORIZATION app CREATE VIEW v AS SELECT 1 GRANT SELECT ON v TO PUBLIC;
        CREATE FUNCTION shop.f() RETURNS int SECURITY DEFINER RETURN 1; ALTER FUNCTION shop.f OWNER TO app""")
    pair.maintain("schemas", "shop")
    pair.sync()
    is_open = """SELECT has_table_privilege('public', 'shop.v', 'SELECT'),
                        has_function_privilege('public', 'shop.f()', 'EXECUTE')"""
    assert pair.destination.rows(is_open) == [(False, False)]
    mend(pair.destination, "lacks the source's owner")
    assert pair.destination.rows(is_open) == [(True, True)]


def test_a_replicated_statement_has_the_sources_effect_on_privileges(sandbox: Sandbox) -> None:
    pair = own_pair(sandbox)
    source, destination = pair.source, pair.destination
    source.execute(f"""CREATE ROLE app; CREATE ROLE analyst; {KV} GRANT SELECT ON kv TO PUBLIC;
                       ALTER DEFAULT PRIVILEGES GRANT SELECT ON TABLES TO analyst""")
    pair.maintain("schemas", "public", include_ddl=True)
    pair.sync()
    source.run("CREATE TABLE n (id int)", "SET ROLE app", "GRANT SELECT ON kv TO analyst", "RESET ROLE",
               "ALTER TABLE kv OWNER TO app")
    pair.sync()
    assert destination.value(ACL, "n") == source.value(ACL, "n")

    destination.execute("ALTER TABLE kv OWNER TO postgres")
    source.run("SET ROLE app", "REVOKE SELECT ON kv FROM PUBLIC", "RESET ROLE")
    assert "REVOKE does less here" in destination.wait_for("SELECT min(error_message) FROM dba_apply_error")
    destination.run("ALTER TABLE kv OWNER TO app", "SELECT apply_adm.execute_all_errors()")
    assert destination.value(ACL, "kv") == source.value(ACL, "kv")


def test_a_restrictive_policy_is_never_lost_and_a_superusers_view_is_filled(sandbox: Sandbox) -> None:
    pair = own_pair(sandbox)
    pair.source.execute(f"""
        CREATE FOREIGN DATA WRAPPER w; CREATE SERVER far FOREIGN DATA WRAPPER w; {KV} INSERT INTO kv VALUES (1, 1);
        CREATE FOREIGN TABLE f (id int) SERVER far; CREATE POLICY p ON kv AS RESTRICTIVE USING (id IN (TABLE f));
        CREATE ROLE dba SUPERUSER; CREATE MATERIALIZED VIEW m AS TABLE kv; ALTER TABLE m OWNER TO dba""")
    pair.maintain("global")
    pair.sync()
    assert pair.destination.rows("SELECT permissive, qual, id FROM pg_policies, m") == [("RESTRICTIVE", "false", 1)]
    assert [row[:2] for row in differences(pair.source)] == [("role", "dba"), ("policy", "p on public.kv")]


def test_a_new_role_gets_no_more_than_the_links_user_has(sandbox: Sandbox) -> None:
    pair = restricted_pair(sandbox, "CREATEROLE")
    pair.source.execute("""CREATE ROLE staff; CREATE ROLE app IN ROLE staff, pg_read_server_files;
                           CREATE SCHEMA shop AUTHORIZATION app CREATE TABLE t (id int)""")
    pair.maintain("schemas", "shop")
    pair.sync()
    assert pair.destination.rows("""
        SELECT relowner::regrole::text, pg_has_role('app', 'staff', 'USAGE'),
               pg_has_role('app', 'pg_read_server_files', 'MEMBER') FROM pg_class WHERE relname = 't'""") == [
        ("app", True, False)]


@pytest.mark.slow
def test_an_extensions_configuration_rows_are_copied_and_follow(source: Database, destination: Database) -> None:
    pair = OneCall(source, destination)
    source.execute("CREATE EXTENSION postgis; INSERT INTO spatial_ref_sys (srid, auth_name) VALUES (990001, 'ours')")
    pair.maintain("global", include_ddl=True)
    pair.sync()
    source.execute("UPDATE spatial_ref_sys SET auth_srid = 1 WHERE srid = 990001")
    pair.assert_in_sync("spatial_ref_sys")

    destination.execute("UPDATE spatial_ref_sys SET auth_srid = 2 WHERE srid = 990001")
    found = differences(source)
    assert [row[1] for row in found] == ["public.spatial_ref_sys"]
    follow_advice(source, destination, found)
    pair.assert_in_sync("spatial_ref_sys")


def test_ddl_on_what_was_left_out_does_not_stop_the_stream(source: Database, destination: Database) -> None:
    pair = OneCall(source, destination)
    source.execute(f"""
        CREATE FOREIGN DATA WRAPPER w; CREATE SERVER far FOREIGN DATA WRAPPER w; {KV}
        CREATE FOREIGN TABLE f (id int) SERVER far; CREATE VIEW on_f AS TABLE f;
        CREATE TABLE p (id int) PARTITION BY LIST (id);
        CREATE FOREIGN TABLE p1 PARTITION OF p FOR VALUES IN (1) SERVER far;
        CREATE SCHEMA other CREATE TABLE parent (id int PRIMARY KEY); CREATE PUBLICATION pub FOR TABLE kv;
        ALTER TABLE kv ADD CONSTRAINT fk FOREIGN KEY (v) REFERENCES other.parent""")
    pair.maintain("schemas", "public", include_ddl=True)
    pair.sync()
    source.run("GRANT SELECT ON ALL TABLES IN SCHEMA public TO PUBLIC", "ALTER FOREIGN TABLE f ADD v int",
               "COMMENT ON VIEW on_f IS 'x'", "CREATE VIEW again AS TABLE on_f", "ALTER VIEW again RENAME TO more",
               "CREATE FOREIGN TABLE g (id int) SERVER far", "ALTER TABLE p DETACH PARTITION p1",
               "CREATE VIEW plain AS TABLE kv", "DROP VIEW plain, more", "DROP FOREIGN TABLE f CASCADE",
               "ALTER PUBLICATION pub RENAME TO other", "COMMENT ON CONSTRAINT fk ON kv IS 'x'",
               "ALTER TABLE kv ALTER CONSTRAINT fk DEFERRABLE", "ALTER TABLE kv RENAME CONSTRAINT fk TO key",
               "ALTER TABLE kv DROP CONSTRAINT key, ADD w int", "INSERT INTO kv VALUES (1, 2, 3)")
    pair.assert_in_sync("kv")
    assert destination.value("SELECT has_table_privilege('public', 'kv', 'SELECT')")
    assert differences(source) == []


def test_the_databases_owner_can_dump_it_as_the_readme_says(sandbox: Sandbox) -> None:
    database = sandbox.server("source").database()
    database.execute(f"CREATE ROLE app LOGIN; ALTER DATABASE {database.name} OWNER TO app; SET ROLE app; {KV}")
    dump = database.server.installation.run("pg_dump", "--exclude-schema=streams_catalog",
                                            f"{database.conninfo} user=app")
    assert "COPY public.kv" in dump
    database.close()

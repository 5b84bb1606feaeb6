"""DDL arrives in order with the rows, and leaves the destination with the source's definitions and values."""

from pathlib import Path

import psycopg
import pytest

from harness import Database, Pgbench, Sandbox, Stream, assert_same_contents
from harness.one_call import OneCall
from harness.schemas import assert_converged, assert_same_databases, replicate_with_ddl

APPLICATION = (Path(__file__).parent / "application.sql").read_text(encoding="utf-8")


@pytest.fixture
def whole(stream: Stream) -> Stream:
    replicate_with_ddl(stream, "global")
    return stream


@pytest.mark.core
def test_an_application_is_created_altered_and_dropped(whole: Stream) -> None:
    source = whole.source
    source.run("CREATE SCHEMA app", APPLICATION, "CREATE EXTENSION hstore")
    assert_converged(whole)
    source.run(
        "SET search_path = app, public",
        "ALTER TYPE mood ADD VALUE 'calm'",
        "UPDATE customer SET feeling = 'calm' WHERE id < 5",
        "ALTER TYPE mood RENAME VALUE 'sad' TO 'blue'; ALTER TYPE pair RENAME ATTRIBUTE b TO c",
        "ALTER DOMAIN price SET DEFAULT 1; ALTER DOMAIN price RENAME CONSTRAINT positive TO above_zero",
        "ALTER DOMAIN price RENAME TO amount; ALTER TYPE span SET SCHEMA public",
        "ALTER TYPE pair OWNER TO SESSION_USER; ALTER SEQUENCE ticket INCREMENT 5",
        "ALTER FUNCTION twice COST 7; ALTER PROCEDURE idle RENAME TO rest; ALTER INDEX by_name RENAME TO by_lower",
        "ALTER POLICY own ON customer USING (true); ALTER TRIGGER stamp ON customer RENAME TO stamps",
        "ALTER TABLE customer ADD tags hstore DEFAULT 'a=>b', ALTER name SET STATISTICS 5",
        "ALTER TABLE customer RENAME feeling TO temper; UPDATE customer SET temper = 'blue' WHERE id = 9",
        """UPDATE ONLY "Audit Log" SET line = 'changed'; DELETE FROM purchase WHERE id > 40""",
        "REFRESH MATERIALIZED VIEW CONCURRENTLY takings",
        "CREATE CAST (pair AS text) WITH INOUT; COMMENT ON EXTENSION hstore IS 'Pairs'",
        "COMMENT ON CAST (pair AS text) IS 'Prints'; ALTER STATISTICS habits SET STATISTICS 9",
        "VACUUM FULL customer", "CLUSTER takings USING takings_day_idx", "ALTER TABLE takings SET WITHOUT CLUSTER",
        "REINDEX TABLE customer")
    assert_converged(whole)
    assert_same_contents(source, whole.destination, ["app.takings"])
    source.run("DROP POLICY own ON customer; DROP RULE keep ON glad; DROP CAST (pair AS text); DROP STATISTICS habits",
               "DROP ROUTINE rest, total; DROP OPERATOR ### (NONE, int); DROP VIEW IF EXISTS nothing, glad")
    assert_converged(whole)
    source.run("DROP SCHEMA app CASCADE", "DROP EXTENSION hstore")
    assert_converged(whole)


def test_each_statement_travels_once_in_its_place(whole: Stream) -> None:
    whole.source.run(
        "CREATE TABLE x (n int); INSERT INTO x VALUES (1); ALTER TABLE x ADD m int; UPDATE x SET m = 2",
        "DO $$ BEGIN CREATE TABLE y (n int); INSERT INTO y VALUES (1); EXECUTE 'ALTER TABLE y RENAME n TO k'; END $$",
        "CREATE FUNCTION f() RETURNS void LANGUAGE sql AS 'INSERT INTO y VALUES (2); CREATE INDEX ON y (k)'",
        "SELECT f()",
        "CREATE PROCEDURE p() LANGUAGE plpgsql AS 'BEGIN CREATE TABLE kept (); COMMIT; DROP TABLE x; ROLLBACK; END'",
        "CALL p()",
        "BEGIN; SAVEPOINT s; DROP TABLE y; ROLLBACK TO s; INSERT INTO y VALUES (3); COMMIT",
        "BEGIN; CREATE TABLE undone (); ROLLBACK",
        "CREATE SCHEMA s CREATE TABLE inside (n int) CREATE VIEW v AS TABLE inside",
        "INSERT INTO s.inside VALUES (1); UPDATE s.inside SET n = 2",
        "CREATE TABLE a (id int PRIMARY KEY, b int); CREATE TABLE b (id int PRIMARY KEY REFERENCES a)",
        "ALTER TABLE a ADD FOREIGN KEY (b) REFERENCES b", "DROP TABLE a, b")
    whole.source.refusal("ALTER TABLE y ADD CHECK (k < 0)")
    assert_converged(whole)


def test_local_objects_stay(whole: Stream) -> None:
    whole.source.run(
        "CREATE TEMP TABLE scratch (n int); CREATE INDEX ON scratch (n); ALTER TABLE scratch ADD m int",
        "CREATE VIEW of_scratch AS TABLE scratch; COMMENT ON TABLE scratch IS 'x'; GRANT SELECT ON scratch TO PUBLIC",
        "CREATE FUNCTION pg_temp.f() RETURNS int RETURN 1; CREATE TEMP TABLE copied AS TABLE scratch",
        "CREATE TABLE real_one (); DROP TABLE real_one, copied",
        f"COMMENT ON DATABASE {whole.source.name} IS 'x'; CREATE PUBLICATION p",
        "GRANT SELECT ON dba_capture TO PUBLIC; GRANT EXECUTE ON FUNCTION streams.set_tag TO PUBLIC")
    whole.sync()
    assert whole.destination.tables() == []
    assert not whole.destination.value("SELECT has_table_privilege('public', 'dba_capture', 'SELECT')")


def test_a_statement_keeps_the_meaning_that_its_settings_gave_it(whole: Stream) -> None:
    with whole.source.session() as session:
        session.run(
            "SET search_path = ''; CREATE TABLE public.a (i int); CREATE SCHEMA \"Odd, name\"",
            "SET search_path = \"Odd, name\", public; SET datestyle = 'SQL, DMY'; SET timezone = 'Asia/Tokyo'",
            "CREATE TABLE b (d date DEFAULT '03/02/2024', t timestamp, i interval DEFAULT '-1 2:00')",
            "INSERT INTO b (t) VALUES ('2024-06-01 12:00')", "ALTER TABLE b ALTER t TYPE timestamptz",
            "ALTER TABLE b ADD today date DEFAULT current_date, ADD at timestamptz DEFAULT now()",
            "SET standard_conforming_strings = off", r"COMMENT ON TABLE b IS 'tab\there'")
    assert_converged(whole)


def test_create_table_as_sends_the_sources_rows(whole: Stream) -> None:
    rows = "SELECT g AS id, random() AS r FROM generate_series(1, 9) g"
    whole.source.run(
        f"CREATE TABLE plain AS {rows}", "SELECT *, random() AS more INTO selected FROM plain ORDER BY -id",
        f"PREPARE q AS {rows}", "CREATE TABLE executed (n) WITH (fillfactor = 50) AS EXECUTE q",
        f"EXPLAIN ANALYZE CREATE TABLE explained AS {rows}", f"EXPLAIN CREATE TABLE not_made AS {rows}",
        f"CREATE TEMP TABLE scratch AS {rows}", "CREATE TABLE from_scratch AS TABLE scratch",
        """CREATE TABLE typed AS SELECT 'a'::varchar(3) COLLATE "C" AS v, ARRAY[1.5::numeric(3, 1)] WITH NO DATA""",
        f"CREATE TABLE IF NOT EXISTS plain AS {rows}", "UPDATE plain SET r = 0 WHERE id = 1",
        "EXPLAIN ANALYZE CREATE MATERIALIZED VIEW m AS TABLE plain")
    assert_converged(whole)


@pytest.mark.parametrize("definition", [
    "(id int PRIMARY KEY, v int, big text)",
    "(id int PRIMARY KEY, v int, big text); ALTER TABLE t REPLICA IDENTITY FULL",
    "(id int, v int, big text)",
    """(id int PRIMARY KEY, v int, big text) PARTITION BY HASH (id);
       CREATE TABLE t0 PARTITION OF t FOR VALUES WITH (MODULUS 2, REMAINDER 0);
       CREATE TABLE t1 PARTITION OF t FOR VALUES WITH (MODULUS 2, REMAINDER 1)""",
], ids=["keyed", "full", "keyless", "partitioned"])
def test_values_that_alter_table_computes_are_the_sources(whole: Stream, definition: str) -> None:
    source = whole.source
    source.run(f"CREATE TABLE t {definition}", "INSERT INTO t SELECT g, g FROM generate_series(1, 30) g",
               "UPDATE t SET big = (SELECT string_agg(md5(g::text), '') FROM generate_series(1, 400) g) WHERE id = 1",
               "CREATE DOMAIN moment AS timestamptz DEFAULT now()")
    whole.sync()
    # The rows lie in another order there, so a sequence would number them otherwise.
    whole.destination.execute("UPDATE t SET v = v WHERE id % 3 = 0")
    steps = ["ADD u uuid DEFAULT gen_random_uuid()", "ADD at timestamptz NOT NULL DEFAULT now(), ADD m moment",
             "ALTER v TYPE bigint USING (random() * 999)::bigint", "ADD n serial, ADD day text DEFAULT now()",
             "ADD once text DEFAULT now(), ALTER once SET DEFAULT NULL",
             "ADD each float8 DEFAULT random(), ALTER each SET DEFAULT 0"]
    if "PARTITION" not in definition:
        steps += ["ADD s serial UNIQUE", "ADD i int GENERATED ALWAYS AS IDENTITY",
                  "ALTER id TYPE bigint USING id * 1000 + (random() * 99)::int"]
    for step in steps:
        source.execute(f"ALTER TABLE t {step}; UPDATE t SET v = v + 1 WHERE v % 2 = 0")
    assert_converged(whole)


def test_new_values_leave_the_destinations_own_rows_and_references_alone(whole: Stream) -> None:
    whole.source.execute("""CREATE TABLE t (id int PRIMARY KEY); CREATE TABLE child (id int PRIMARY KEY REFERENCES t);
                            INSERT INTO t VALUES (1), (2); INSERT INTO child VALUES (1)""")
    whole.sync()
    whole.destination.execute("INSERT INTO t VALUES (99)")
    whole.source.execute("ALTER TABLE t ADD u uuid UNIQUE DEFAULT gen_random_uuid()")
    whole.sync()
    assert whole.destination.rows("DELETE FROM t WHERE id = 99 RETURNING id") == [(99,)]
    assert_converged(whole)


def test_an_unlogged_table_gets_its_rows_when_it_becomes_logged(whole: Stream) -> None:
    whole.source.run("CREATE UNLOGGED TABLE t (n int)", "INSERT INTO t VALUES (1), (2)", "ALTER TABLE t SET LOGGED",
                     "UPDATE t SET n = 3 WHERE n = 1")
    assert "WARNING: the rows of table public.t are not captured: it is unlogged" in whole.source.notices
    assert_converged(whole)


def test_concurrent_forms_travel_once_they_have_succeeded(whole: Stream) -> None:
    source = whole.source
    source.run("CREATE TABLE t (id int PRIMARY KEY, v int); INSERT INTO t VALUES (1, 1), (2, 1)",
               "CREATE INDEX CONCURRENTLY kept ON t (v)", "CREATE INDEX CONCURRENTLY gone ON t (v)",
               "DROP INDEX CONCURRENTLY gone")
    for name in ("abandoned", "repaired"):
        with pytest.raises(psycopg.errors.UniqueViolation):
            source.execute(f"CREATE UNIQUE INDEX CONCURRENTLY {name} ON t (v)")
    source.run("DROP INDEX abandoned", "DELETE FROM t WHERE id = 2", "REINDEX INDEX CONCURRENTLY repaired",
               "CREATE TABLE p (id int PRIMARY KEY) PARTITION BY RANGE (id)",
               "CREATE TABLE p1 PARTITION OF p FOR VALUES FROM (0) TO (9); INSERT INTO p VALUES (1)",
               "ALTER TABLE p DETACH PARTITION p1 CONCURRENTLY", "INSERT INTO p1 VALUES (2)")
    assert_converged(whole)


def test_pgbench_initialization_arrives_complete(whole: Stream) -> None:
    whole.source.server.installation.run("pgbench", "--initialize", "--foreign-keys", whole.source.conninfo)
    Pgbench(whole.source).run(20)
    assert_converged(whole, timeout=120)
    assert whole.source.column("SELECT relname FROM pg_class WHERE relreplident = 'f' AND relname ^@ 'pgbench'") == [
        "pgbench_history"]


def test_a_restored_schema_arrives_complete(sandbox: Sandbox, stream: Stream) -> None:
    origin = sandbox.database("source", extension=False)
    origin.run("CREATE SCHEMA app", APPLICATION)
    installation = origin.server.installation
    dump = origin.server.data / f"{origin.name}.dump"
    installation.run("pg_dump", "--format=custom", f"--file={dump}", origin.conninfo)
    replicate_with_ddl(stream, "schema", "app")
    installation.run("pg_restore", "--jobs=2", f"--dbname={stream.source.conninfo}", dump)
    assert_converged(stream)
    assert_same_contents(origin, stream.destination, [*origin.tables(), "app.takings"])


def test_one_call_carries_later_ddl(source: Database, destination: Database) -> None:
    source.execute("""CREATE SCHEMA shop; CREATE TABLE shop.orders (id serial PRIMARY KEY, item text);
                      INSERT INTO shop.orders (item) VALUES ('early')""")
    set_up = OneCall(source, destination)
    set_up.maintain("schemas", "shop", include_ddl=True)
    set_up.sync()
    source.execute("""ALTER TABLE shop.orders ADD note text; INSERT INTO shop.orders VALUES (2, 'late', 'noted');
                      CREATE TABLE shop.copied AS TABLE shop.orders; UPDATE shop.copied SET note = 'x'""")
    set_up.sync()
    assert_same_databases(source, destination, "--schema=shop")

"""compare_database: nothing for a healthy stream, and for each difference the statement that ends it."""

import pytest

from harness import Database, Pgbench, Stream
from harness.migration import differences, follow_advice
from harness.one_call import OneCall
from harness.samples import KV

SCHEMA = """
    CREATE EXTENSION hstore VERSION '1.5'; CREATE TYPE mood AS ENUM ('a', 'b'); CREATE DOMAIN small AS int CHECK (VALUE < 9);
    CREATE TABLE t (id serial PRIMARY KEY, v small DEFAULT 1, at timestamptz DEFAULT '2024-01-01 00:00+00', w text NOT NULL);
    CREATE INDEX t_v ON t (v); CREATE TABLE bag (a int, b json); CREATE TABLE gone (id int PRIMARY KEY);
    CREATE TABLE p (id int PRIMARY KEY) PARTITION BY RANGE (id); CREATE TABLE p1 PARTITION OF p DEFAULT;
    CREATE VIEW v AS SELECT id FROM t; CREATE MATERIALIZED VIEW m AS SELECT 1 AS one; COMMENT ON TABLE t IS 'ours';
    CREATE FUNCTION f() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RETURN NEW; END';
    CREATE FUNCTION g() RETURNS int RETURN 1; REVOKE ALL ON FUNCTION g FROM PUBLIC;
    CREATE TRIGGER tr BEFORE INSERT ON t FOR EACH ROW EXECUTE FUNCTION f();
    ALTER TABLE t ENABLE ROW LEVEL SECURITY; CREATE POLICY mine ON t USING (v > 0);
    INSERT INTO t (w) SELECT n FROM generate_series(1, 3000) n; INSERT INTO bag VALUES (1, '{}'), (1, '{}'), (NULL, NULL);
    INSERT INTO gone VALUES (1); INSERT INTO p VALUES (1)"""

DAMAGE = {
    "UPDATE t SET w = 'x' WHERE id = 7; DELETE FROM t WHERE id = 2500": ("table", "public.t"),
    "DELETE FROM bag WHERE ctid = (SELECT min(ctid) FROM bag WHERE a = 1)": ("table", "public.bag"),
    "INSERT INTO p VALUES (2)": ("table", "public.p"),
    "DROP TABLE gone": ("table", "public.gone"),
    "ALTER TABLE t ALTER v DROP DEFAULT": ("table column", "public.t.v"),
    "ALTER TABLE t ALTER w DROP NOT NULL": ("table column", "public.t.w"),
    "ALTER TABLE t ADD extra int": ("table column", "public.t.extra"),
    "DROP INDEX t_v": ("index", "public.t_v"),
    "ALTER TABLE t ADD CONSTRAINT c CHECK (id > 0)": ("table constraint", "c on public.t"),
    "ALTER TABLE t DISABLE TRIGGER tr": ("trigger", "tr on public.t"),
    "ALTER POLICY mine ON t USING (true)": ("policy", "mine on public.t"),
    "ALTER TABLE t DISABLE ROW LEVEL SECURITY, SET (fillfactor = 50); COMMENT ON TABLE t IS NULL": ("table", "public.t"),
    "GRANT SELECT ON v TO PUBLIC; CREATE OR REPLACE VIEW v AS SELECT id FROM t WHERE false": ("view", "public.v"),
    "REFRESH MATERIALIZED VIEW m WITH NO DATA": ("materialized view", "public.m"),
    "DROP FUNCTION g": ("function", "public.g()"),
    "ALTER FUNCTION f OWNER TO pg_monitor": ("function", "public.f()"),
    "ALTER DOMAIN small DROP CONSTRAINT small_check": ("domain constraint", "small_check on public.small"),
    "ALTER SEQUENCE t_id_seq INCREMENT 2; SELECT setval('t_id_seq', 99999)": ("sequence", "public.t_id_seq"),
    "REVOKE ALL ON FUNCTION akeys FROM PUBLIC": ("function", "public.akeys(public.hstore)"),
    "REVOKE ALL ON FUNCTION pg_sleep_for FROM PUBLIC": ("function", "pg_catalog.pg_sleep_for(interval)"),
    "ALTER DEFAULT PRIVILEGES IN SCHEMA public GRANT USAGE ON TYPES TO pg_monitor": ("schema", "public"),
}


@pytest.mark.core
def test_each_difference_is_found_and_its_advice_ends_it(source: Database, destination: Database) -> None:
    pair = OneCall(source, destination)
    source.execute(SCHEMA)
    pair.maintain("global")
    assert differences(source) == []

    source.call("streams_adm.follow_sequences", "east", False)
    destination.run(*DAMAGE)
    source.run("ALTER TYPE mood ADD VALUE 'between' AFTER 'a'", "ALTER EXTENSION hstore UPDATE TO '1.6'")
    found = differences(source)
    assert {row[:2] for row in found} == {*DAMAGE.values(), ("type", "public.mood"), ("extension", "hstore")}
    assert ("rows differ: 1 missing at the destination (such as key 2500), 1 with other values (such as key 7)"
            in [row[2] for row in found])
    follow_advice(source, destination, found)
    assert differences(source) == []
    assert source.rows("TABLE dba_comparison") == []


def test_nothing_is_reported_while_the_source_is_written(source: Database, destination: Database) -> None:
    pair = OneCall(source, destination)
    Pgbench(source).initialize()
    source.execute("ALTER TABLE pgbench_history ADD n bigserial")
    pair.maintain("global", include_ddl=True)
    with Pgbench(source).running():
        assert differences(source) == []
        destination.execute("DELETE FROM pgbench_history WHERE n = 1")
        assert [row[1:3] for row in differences(source)] == [
            ("public.pgbench_history", "rows differ: 1 missing at the destination")]


def test_rows_are_compared_under_the_rules(stream: Stream) -> None:
    source, destination = stream.source, stream.destination
    stream.create_tables("""CREATE TABLE item (id int PRIMARY KEY, region text, secret text, stock int);
                            CREATE TABLE part (id int PRIMARY KEY); CREATE TABLE kept_out (id int PRIMARY KEY)""",
                         """CREATE TABLE stock (site int, id int, region text, quantity int, PRIMARY KEY (site, id));
                            CREATE TABLE item (id int PRIMARY KEY); CREATE TABLE part (id int PRIMARY KEY)""")
    stream.create_queues()
    source.call("streams_adm.add_subset_rules", "item", "region = '$1 it''s'", "capture", "the_capture", "capture_queue")
    source.execute("SELECT streams_adm.delete_column(rule_name, 'item', 'secret') FROM dba_streams_rules")
    for table in ("part", "kept_out"):
        stream.add_rules("capture", "table", table)
    stream.add_rules("apply", "table", "item")
    destination.execute("""
        SELECT streams_adm.rename_column(rule_name, 'item', 'stock', 'quantity'),
               streams_adm.add_column(rule_name, 'item', 'site', 7, '*'),
               streams_adm.rename_table(rule_name, 'item', 'stock') FROM dba_streams_rules""")
    destination.call("streams_adm.add_subset_rules", "part", "id < 10", "apply", "the_apply", "apply_queue",
                     source_database=stream.source_name)
    stream.create_propagation()
    stream.instantiate(["item", "part"])
    stream.start("capture", "apply")
    source.execute("""INSERT INTO item VALUES (1, '$1 it''s', 's', 5), (2, 'other', 's', 6);
                      INSERT INTO part VALUES (1), (20); INSERT INTO kept_out VALUES (1)""")
    destination.execute("INSERT INTO stock VALUES (8, 1, '$1 it''s', 0), (7, 3, 'own', 0); INSERT INTO part VALUES (30)")
    assert differences(source, stream.destination_name) == []

    destination.execute("UPDATE stock SET quantity = 9 WHERE (site, id) = (7, 1); INSERT INTO part VALUES (2)")
    assert [row[1:3] for row in differences(source, stream.destination_name)] == [
        ("public.item", "rows differ: 1 with other values (such as key 1)"),
        ("public.part", "rows differ: 1 only at the destination (such as key 2)")]

    source.execute("""CREATE FUNCTION same(c streams.lcr) RETURNS streams.lcr IMMUTABLE RETURN c;
                      SELECT streams_adm.set_rule_transform_function(rule_name, 'same') FROM dba_streams_rules
                      WHERE object_name = 'part'""")
    assert "cannot be compared: a function" in differences(source, stream.destination_name)[1][2]


def test_schemas_narrow_it_and_a_stopped_stream_is_named(source: Database, destination: Database) -> None:
    pair = OneCall(source, destination)
    source.execute(f'{KV} CREATE SCHEMA "Shop" CREATE TABLE t (id int)')
    pair.maintain("global")
    pair.sync()
    destination.execute("INSERT INTO kv VALUES (1, 1)")
    assert differences(source, "East", ' "Shop" ') == []
    assert [row[1] for row in source.rows("SELECT * FROM comparison.compare_database('east', ARRAY['PUBLIC'])")] == [
        "public.kv"]
    assert "schema shop does not exist" in source.refusal("SELECT comparison.compare_database('east', 'Shop')")
    assert "link WEST does not exist" in source.refusal("SELECT comparison.compare_database('west')")

    destination.execute("SELECT apply_adm.stop_apply(apply_name) FROM dba_apply")
    source.execute('INSERT INTO "Shop".t VALUES (1)')
    assert [row[0] for row in differences(source, "east", '"Shop"')] == ["stream", "table"]

"""The one call at the source, for a destination that has never loaded pg_streams."""

import pytest

from harness import Database, MemoryWatch, Sandbox, Session, Stream, wait_until
from harness.downstream import left_at
from harness.migration import differences
from harness.remote import Outward
from harness.samples import EVENTS, KV, SHOP, SHOP_CHANGES, insert_events

pytestmark = pytest.mark.remote

either_role = pytest.mark.parametrize("is_replica", [False, True], ids=["origin", "replica"])


def unlike(outward: Outward) -> list[tuple[str, ...]]:
    """The link's user cannot give anything to the source's owner, a superuser."""
    return [row[:3] for row in differences(outward.hub, outward.LINK) if not row[2].startswith("its owner")]


@pytest.mark.core
@either_role
def test_a_schema_is_copied_followed_proved_and_left_clean(outward: Outward, is_replica: bool) -> None:
    source = outward.source
    source.execute(SHOP)
    outward.maintain("schemas", "shop")
    assert any("session_replication_role" in notice for notice in source.notices) != is_replica
    outward.assert_in_sync()
    source.run(*SHOP_CHANGES)
    outward.assert_in_sync()
    assert source.column("SELECT apply_database_link FROM dba_apply") == ["EAST"]
    status = "SELECT destination_database, db_link, status FROM dba_streams_status"
    wait_until(lambda: source.rows(status) == [("EAST", "EAST", "OK")], "the status to be OK")
    assert not source.rows("SELECT * FROM streams_adm.health_check() WHERE severity = 'ERROR'")

    assert unlike(outward) == []
    assert outward.destination.value("SELECT nextval('shop.customers_id_seq')") == 502
    outward.destination.execute("DELETE FROM shop.orders WHERE id = 77")
    assert ("table", "shop.orders") in [row[:2] for row in unlike(outward)]

    source.call("streams_adm.resync_table", "shop.customers", outward.LINK)
    source.call("streams_adm.resync_table", "shop.orders", outward.LINK)
    outward.assert_in_sync()
    assert outward.destination.value("SELECT count(*) FROM pg_constraint WHERE contype = 'f' AND conparentid = 0") == 1

    source.call("streams_adm.remove_destination", outward.LINK)
    assert left_at(outward.destination) == [] and source.rows("TABLE dba_apply") == []
    source.call("streams_adm.drop_database_link", outward.LINK)


def test_the_check_names_both_ways_on(outward: Outward) -> None:
    outward.source.execute(KV)
    refusal = outward.source.refusal("SELECT streams_adm.maintain_tables('kv', destination_database => 'east')")
    assert "CREATE EXTENSION pg_streams" in refusal and "remote_apply => true" in refusal


def test_the_script_sets_up_the_same(outward: Outward) -> None:
    outward.source.run(KV, "INSERT INTO kv VALUES (1, 1)")
    script = outward.maintain("tables", "kv", perform_actions=False)
    assert left_at(outward.destination) == []
    outward.source.execute(script)
    outward.assert_in_sync()
    outward.source.execute("UPDATE kv SET v = 2")
    outward.assert_in_sync()


def test_what_it_cannot_have_is_refused_by_name(outward: Outward) -> None:
    source = outward.source
    source.run(KV, "CREATE FUNCTION h(streams.lcr) RETURNS void LANGUAGE sql AS ''")
    assert "bi_directional" in outward.refusal("tables", "kv", bi_directional=True)
    assert "resetlogs" in outward.refusal("tables", "kv", instantiation="resetlogs")
    outward.maintain("tables", "kv", apply_name="a")
    for call, named in [
            ("apply_adm.set_parameter('a', 'parallelism', '2')", "parallelism"),
            ("apply_adm.alter_apply('a', apply_tag => '\\x01')", "apply_tag"),
            ("apply_adm.alter_apply('a', ddl_handler => 'h')", "handler"),
            ("apply_adm.set_dml_handler('kv', 'table', 'insert', false, 'h', 'east')", "handler"),
            ("apply_adm.set_dml_handler('kv', 'table', 'insert', false, 'h', apply_name => 'a')", "handler"),
            ("apply_adm.set_update_conflict_handler('kv', 'overwrite', 'v', 'v', 'east')", "conflict handler"),
            ("streams_adm.maintain_tables('kv', destination_database => 'east')", "remote_apply => true"),
            ("streams_adm.maintain_tables('kv', source_database => 'east')", "loop"),
            ("streams_adm.drop_database_link('east')", "used by an apply")]:
        assert named in source.refusal(f"SELECT {call}")


def test_a_superusers_link_runs_no_code_of_an_ordinary_owner(sandbox: Sandbox, destination: Database) -> None:
    source = sandbox.server("source").database()
    source.run("CREATE ROLE clerk", KV, "ALTER TABLE kv OWNER TO clerk")
    assert "would run as one" in Outward(source, destination).refusal("tables", "kv")


def test_names_and_values_stay_data(outward: Outward) -> None:
    table, column = '"it\'s ""; DROP TABLE kv; --%s"', '"a ""$1"" \\\', b"'
    outward.source.run(f"CREATE TABLE {table} ({column} text PRIMARY KEY, t text, v text, found int, place int)",
                       f"CREATE TABLE keyless AS TABLE {table}")
    outward.maintain("schemas", "public", include_ddl=True)
    outward.sync()
    for name in (table, "keyless"):
        outward.source.run(f"INSERT INTO {name} VALUES ('''); --', '{{\"', 'NULL'), ('\\', NULL, '')",
                           f"UPDATE {name} SET {column} = {column} || '''', place = 1",
                           f"DELETE FROM {name} WHERE t IS NULL", f"ALTER TABLE {name} ADD \"; x\" int DEFAULT 1")
    outward.sync()
    for name in (table, "keyless"):
        assert outward.destination.rows(f"TABLE {name}") == outward.source.rows(f"TABLE {name}") != []


@pytest.mark.parametrize("encoding", ["LATIN1", "UTF8"])
def test_encodings_and_the_destinations_settings_change_no_value(sandbox: Sandbox, encoding: str) -> None:
    source = sandbox.database("source", encoding=encoding)
    destination = sandbox.database("stock", encoding="UTF8" if encoding == "LATIN1" else "LATIN1")
    for setting in ("datestyle = 'SQL, DMY'", "intervalstyle = sql_standard", "timezone = 'Asia/Kathmandu'",
                    "extra_float_digits = -3", "array_nulls = off", "standard_conforming_strings = off"):
        destination.execute(f"ALTER DATABASE {destination.name} SET {setting}")
    source.execute("""CREATE TYPE pair AS (day date, span interval, size float8);
                      CREATE TABLE "café" (id int, "é" text, spans interval[], at timestamptz[], both_ pair)""")
    row = """(1, 'äß\\', '{-1 day +2 hours,NULL}', '{2001-02-03 04:05+01}',
              '(2001-02-03,-1 mon 3 days,0.1234567891234567)')"""
    source.execute(f'INSERT INTO "café" VALUES {row}')
    outward = Outward(source, destination)
    outward.maintain("schemas", "public")
    outward.sync()
    source.run(f'INSERT INTO "café" VALUES {row}', 'UPDATE "café" SET id = 2')
    outward.assert_in_sync()


def test_references_arrive_by_name_or_are_refused(outward: Outward) -> None:
    outward.source.execute("CREATE TABLE t (n int, p regproc, o regoper, c regclass)")
    outward.maintain("tables", "t")
    outward.sync()
    outward.source.run("INSERT INTO t VALUES (1, 'abs(int8)'::regprocedure, '+(int,int)'::regoperator, 't')",
                       "INSERT INTO t VALUES (2, 'now', NULL, NULL)", "UPDATE t SET n = n + 10")
    outward.sync()
    shown = "SELECT n, p::regprocedure::text, o::regoperator::text, c::text FROM t ORDER BY n"
    assert outward.destination.rows(shown) == outward.source.rows(shown)
    outward.source.execute("INSERT INTO t (c) VALUES (1)")
    assert "error queue" in outward.sync_refusal()


@pytest.mark.parametrize("is_replica", [True])
def test_ddl_is_replayed(outward: Outward) -> None:
    source = outward.source
    source.run("CREATE SCHEMA s", "CREATE TABLE s.t (id serial PRIMARY KEY, v int)", "INSERT INTO s.t (v) VALUES (1)")
    outward.maintain("global", include_ddl=True)
    outward.sync()
    outward.destination.execute("CREATE SEQUENCE s.t_v_idx")
    source.run("SET search_path = s",
               "ALTER TABLE t ADD seen timestamptz DEFAULT now() NOT NULL, ADD luck float8 DEFAULT random() -- why",
               "CREATE SEQUENCE t_v_idx1", "CREATE INDEX CONCURRENTLY by_v ON t (v)",
               "BEGIN; CREATE TABLE p (day date, id int REFERENCES t) PARTITION BY RANGE (day);"
               "CREATE TABLE p1 PARTITION OF p FOR VALUES FROM (current_date - 9) TO (current_date + 9);"
               "INSERT INTO p VALUES (current_date, 1); COMMIT",
               "CREATE TYPE mood AS ENUM ('sad')", "ALTER TYPE mood ADD VALUE 'glad'",
               "CREATE TABLE made AS SELECT id, 'glad'::mood AS how FROM t", "CREATE VIEW one AS TABLE made",
               "CREATE VIEW two AS TABLE one", "DROP VIEW one, two", "ALTER TABLE made RENAME TO remade",
               "INSERT INTO remade VALUES (2, 'sad')", "ALTER TABLE t ALTER v TYPE text USING v || 'x'",
               "ALTER TABLE p DETACH PARTITION p1 CONCURRENTLY", "DROP INDEX CONCURRENTLY by_v", "TRUNCATE remade",
               f"ALTER DATABASE {source.name} SET work_mem = '5MB'", "INSERT INTO t (v) VALUES ('y')",
               "RESET search_path")
    outward.assert_in_sync()
    assert unlike(outward) == [("sequence", "s.t_v_idx", "is only at the destination")]

    source.execute("ALTER TABLE s.t ALTER v TYPE timestamptz USING 'now'")
    assert "reads the clock" in outward.sync_refusal()


def test_a_table_that_ddl_has_changed_unseen_is_out_of_step(outward: Outward) -> None:
    outward.source.run(KV, "INSERT INTO kv VALUES (1, 1)")
    outward.maintain("tables", "kv")
    outward.sync()
    outward.source.run("ALTER TABLE kv ALTER v TYPE int USING v + 1", "INSERT INTO kv VALUES (2, 2)")
    assert "out of step at EAST" in outward.sync_refusal()
    outward.source.execute(
        outward.source.value("SELECT advice FROM streams_adm.health_check() WHERE finding ~ 'out of step'"))
    outward.assert_in_sync()

    outward.source.execute("ALTER TABLE kv ALTER v TYPE numeric(9, 2)")
    assert "Make the same change" in outward.sync_refusal()
    outward.destination.execute("ALTER TABLE kv ALTER v TYPE numeric(9, 2)")
    outward.assert_in_sync()


def test_large_objects_are_copied_and_made_exact(source: Database, destination: Database) -> None:
    outward = Outward(source, destination)
    contents = "SELECT oid, lo_get(oid) FROM pg_largeobject_metadata ORDER BY 1"
    source.execute("SELECT lo_from_bytea(n, 'one') FROM generate_series(70001, 70003) AS n")
    outward.maintain("global")
    outward.sync()
    assert outward.destination.rows(contents) == source.rows(contents)
    source.run("SELECT lo_put(70001, 0, 'two')", "SELECT lo_unlink(70002)")
    assert {row[1] for row in unlike(outward) if row[0] == "large object"} == {"70001", "70002"}
    source.call("streams_adm.sync_large_objects", outward.LINK)
    assert outward.destination.rows(contents) == source.rows(contents)


def test_two_sources_remove_only_their_own_rows(sandbox: Sandbox, destination: Database, app: Session) -> None:
    outward = Outward(sandbox.server("hub", {"max_worker_processes": 16}).database(), destination, "app")
    other = sandbox.database("stock")
    for database, key in ((outward.source, 1), (other, 2)):
        database.run(KV, f"INSERT INTO kv VALUES ({key}, 0)")
    outward.maintain("tables", "kv")
    outward.sync()
    app.execute("INSERT INTO kv VALUES (2, 0)")
    outward.hub.call("streams_adm.create_database_link", "other", other.conninfo)
    outward.maintain("tables", "kv", source_database="other", instantiation="none")
    outward.sync()
    other.execute("TRUNCATE kv")
    assert "also gets rows from" in outward.sync_refusal()
    assert app.rows("TABLE kv ORDER BY 1") == [(1, 0), (2, 0)]


def test_key_columns_are_set_for_a_link(stream: Stream) -> None:
    stream.replicate("CREATE TABLE t (id int, v int)")
    stream.source.execute("INSERT INTO t VALUES (1, 1)")
    stream.sync()
    assert "no column" in stream.source.refusal("SELECT apply_adm.set_key_columns('t', 'x', %s)", stream.apply_link)
    stream.source.call("apply_adm.set_key_columns", "t", " ID ", stream.apply_link)
    assert stream.source.rows("SELECT column_name, apply_database_link FROM dba_apply_key_columns") == [
        ("id", "EAST.EXAMPLE.COM")]
    stream.destination.execute("UPDATE t SET v = 7")
    stream.source.execute("UPDATE t SET v = 2")
    assert "differs from the source's old row in (v)" in stream.wait_for_queued_error()["error_message"]


def test_a_table_that_is_altered_at_the_destination_is_described_again(stream: Stream) -> None:
    stream.replicate("CREATE TABLE t (id int PRIMARY KEY, v numeric)")
    stream.source.execute("INSERT INTO t VALUES (1, 1)")
    stream.sync()
    stream.destination.execute("ALTER TABLE t ALTER v TYPE numeric(5, 1)")
    stream.source.execute("INSERT INTO t VALUES (2, 1.25)")
    assert "would round" in stream.wait_for_queued_error()["error_message"]


@pytest.mark.slow
def test_memory_is_bounded_for_a_large_transaction(sandbox: Sandbox) -> None:
    stream = sandbox.own_stream({"logical_decoding_work_mem": "4MB"})
    stream.replicate(EVENTS)
    with MemoryWatch(stream.source.server, stream.destination.server) as memory:
        stream.source.execute(insert_events(1, 150_000))
        stream.sync(timeout=120)
    memory.assert_below(64 << 20)
    stream.assert_in_sync()

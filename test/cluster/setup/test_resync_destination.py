"""resync_destination ends every kind of gap, and sends and writes little more than what differs."""

import pytest

from harness import Cluster, Database, Pgbench, Sandbox, Stream
from harness.advice import mend
from harness.faults import fault, release
from harness.migration import differences, own_pair
from harness.one_call import OneCall
from harness.psql import run_psql
from harness.samples import KV

RESYNC = "SELECT streams_adm.resync_destination('east')"
COUNTS = "SELECT table_name, rows_inserted, rows_deleted FROM dba_streams_instantiation ORDER BY 1"


def lose_slot(source: Database, *meanwhile: str) -> None:
    source.execute("SELECT capture_adm.stop_capture(capture_name) FROM dba_capture")
    source.wait_for("SELECT NOT active FROM pg_replication_slots WHERE database = current_database()")
    source.run("SELECT pg_drop_replication_slot(slot_name) FROM dba_capture", *meanwhile,
               "SELECT capture_adm.start_capture(capture_name) FROM dba_capture")
    assert "resync_destination" in source.wait_for("SELECT error_message FROM dba_capture")


@pytest.mark.core
def test_only_the_rows_that_differ_are_written(source: Database, destination: Database) -> None:
    pair = OneCall(source, destination)
    source.execute("""
        CREATE TABLE big (id int PRIMARY KEY, u int UNIQUE, t text); CREATE TABLE bag (a int, j json, b int);
        CREATE TABLE p (id int PRIMARY KEY, v text) PARTITION BY RANGE (id); CREATE TABLE emptied (id int);
        CREATE TABLE p1 PARTITION OF p FOR VALUES FROM (0) TO (9); CREATE TABLE p2 PARTITION OF p DEFAULT;
        CREATE TABLE same (id int PRIMARY KEY REFERENCES big); CREATE SEQUENCE s;
        INSERT INTO big SELECT n, n, md5(n::text) FROM generate_series(1, 50000) AS n; INSERT INTO same VALUES (1);
        INSERT INTO bag SELECT 1, '{}' FROM generate_series(1, 5); INSERT INTO bag VALUES (2, NULL, NULL), (7, NULL, 8);
        INSERT INTO p SELECT n, repeat(md5(n::text), 9999) FROM generate_series(1, 20) AS n;
        INSERT INTO emptied VALUES (1)""")
    pair.maintain("global", include_ddl=True)
    pair.sync()
    first = destination.value("SELECT max(xmin::text::bigint) FROM big")
    lose_slot(source, "UPDATE big SET u = -u WHERE id IN (1, 2)", "UPDATE big SET u = 3 + u WHERE id IN (1, 2)",
              "DELETE FROM big WHERE id = 9", "INSERT INTO big VALUES (0, 0, NULL)", "TRUNCATE emptied",
              "DELETE FROM bag WHERE ctid IN (SELECT ctid FROM bag WHERE a = 1 LIMIT 2)",
              "INSERT INTO bag VALUES (2, NULL, NULL)", "UPDATE bag SET (a, b) = (b, a) WHERE a = 7",
              "UPDATE p SET id = 99 WHERE id = 1", "CREATE TABLE late AS SELECT 1 AS id", "SELECT setval('s', 77)",
              "SELECT lo_from_bytea(90001, 'x')")
    mend(source, "has lost its replication slot")
    pair.assert_in_sync()

    assert source.rows(COUNTS) == [("bag", 2, 3), ("big", 3, 3), ("emptied", 0, 1), ("late", 1, 0), ("p", 1, 1),
                                   ("same", 0, 0)]
    assert destination.value("SELECT count(*) FROM big WHERE xmin::text::bigint > %s", first) == 3
    assert pair.progress("big")["bytes_copied"] < 0.02 * source.value("SELECT pg_relation_size('big')")
    source.run("CREATE TABLE later AS SELECT 1 AS id", "UPDATE big SET t = 'x' WHERE id = 1")
    pair.assert_in_sync()
    assert differences(source) == []
    assert source.column("SELECT status FROM dba_streams_status") == ["OK"]


@pytest.mark.slow
@pytest.mark.parametrize("side", ["source", "destination"])
def test_an_end_that_was_set_back(cluster: Cluster, sandbox: Sandbox, side: str) -> None:
    pair = own_pair(sandbox)
    Pgbench(pair.source).initialize()
    pair.maintain("global")
    pair.sync()
    old: Database = getattr(pair, side)
    old.server.stop()
    backup = sandbox.keep(cluster.cold_copy(old.server, "backup"))
    backup.stop("immediate")
    old.server.start()
    Pgbench(pair.source).run(200)
    pair.sync()
    pair.source.wait_for("SELECT applied_scn >= last_enqueued_scn FROM dba_capture")
    old.server.stop()
    backup.start()
    setattr(pair, side, Database(backup, old.name))
    if side == "source":
        pair.source.call("streams_adm.adopt_configuration")
    else:
        pair.source.execute(f"ALTER SERVER \"EAST\" OPTIONS (SET port '{backup.port}')")

    with Pgbench(pair.source, seed=7).running():
        mend(pair.source, "gap in the stream")
        pair.sync()
    pair.assert_in_sync()
    Pgbench.assert_balanced(pair.destination)


@pytest.mark.slow
@pytest.mark.parametrize("victim", ["source", "destination"])
def test_it_outlives_a_crash(sandbox: Sandbox, victim: str) -> None:
    pair = own_pair(sandbox)
    Pgbench(pair.source).initialize()
    pair.maintain("global")
    pair.sync()
    with Pgbench(pair.source).running():
        lose_slot(pair.source)
        with fault(pair.source, "copy_after_range_read", "wait", skip=2), pair.source.session() as caller:
            caller.execute(RESYNC)
        assert pair.destination.value("SELECT count(*) FROM pgbench_accounts") == 100000
        getattr(pair, victim).server.restart("immediate")
        release(pair.source, "copy_after_range_read")
        pair.sync()
    pair.assert_in_sync()


def test_definitions_that_differ_are_reported_with_their_statements(source: Database, destination: Database) -> None:
    pair = OneCall(source, destination)
    source.execute(f"{KV} INSERT INTO kv VALUES (1, 1)")
    pair.maintain("schemas", "public", include_ddl=True)
    pair.sync()
    lose_slot(source, "ALTER TABLE kv ADD w int", "UPDATE kv SET w = 5")
    refusal = source.refusal(RESYNC)
    assert "table column public.kv.w: is missing" in refusal
    run_psql(destination, refusal[refusal.index("-- At the destination"):])
    source.run("CREATE INDEX i ON kv (v)", RESYNC)
    assert any("index public.i: is missing" in notice for notice in source.notices)
    pair.assert_in_sync()


def test_a_missing_partition_is_refused_with_its_statement(source: Database, destination: Database) -> None:
    pair = OneCall(source, destination)
    source.execute("CREATE TABLE p (id int) PARTITION BY LIST (id); CREATE TABLE other PARTITION OF p DEFAULT")
    pair.maintain("schemas", "public", include_ddl=True)
    pair.sync()
    lose_slot(source, "CREATE TABLE p1 PARTITION OF p FOR VALUES IN (1)", "INSERT INTO p VALUES (1), (2)")
    run_psql(destination, "--" + source.refusal(RESYNC).partition("\n--")[2])
    source.execute(RESYNC)
    pair.assert_in_sync("p1", "other")


def test_a_table_that_is_created_before_the_snapshot(sandbox: Sandbox) -> None:
    pair = own_pair(sandbox)
    source = pair.source
    source.execute(KV)
    pair.maintain("schemas", "public", include_ddl=True)
    pair.sync()
    with source.server.admin.session() as holder, fault(source, "copy_after_snapshot", "wait"):
        holder.run("BEGIN", "SELECT pg_current_xact_id()")
        source.run(RESYNC, "CREATE TABLE late AS SELECT 1 AS id")
        holder.execute("COMMIT")
    source.execute("INSERT INTO late VALUES (2)")
    pair.destination.wait_for("SELECT count(*) = 1 FROM pg_tables WHERE tablename = 'late'")
    pair.destination.wait_for("SELECT count(*) = 2 FROM late")
    release(source, "copy_after_snapshot")
    pair.assert_in_sync()


def test_all_that_the_rules_name_is_repaired(source: Database, destination: Database) -> None:
    pair = OneCall(source, destination)
    for side in (source, destination):
        side.execute("CREATE TABLE a (id int); CREATE TABLE b (id int); CREATE TABLE c (id int)")
    pair.maintain("tables", "a, b")
    pair.sync()
    destination.execute("""SELECT streams_adm.remove_rule(rule_name, 'apply', streams_name) FROM dba_streams_rules
                           WHERE object_name = 'b'""")
    lose_slot(source, "INSERT INTO a VALUES (1); INSERT INTO b VALUES (2)")
    with source.connection.transaction():
        pair.maintain("tables", "c", instantiation="none")
        source.execute(RESYNC)
    source.execute("INSERT INTO c VALUES (3)")
    pair.assert_in_sync()


def test_another_sources_rows_stay(sandbox: Sandbox, source: Database, destination: Database) -> None:
    other = sandbox.database("source")
    pairs = [OneCall(database, destination) for database in (source, other)]
    for number, pair in enumerate(pairs):
        pair.source.execute(KV)
        pair.maintain("tables", "kv", instantiation="none" if number else "single_scn")
        pair.sync()
    for number, pair in enumerate(pairs):
        pair.source.execute("INSERT INTO kv VALUES (%s, 0)", number)
        pair.sync()
    assert "cannot be told from others" in source.refusal(RESYNC)
    assert destination.rows("TABLE kv ORDER BY id") == [(0, 0), (1, 0)]


def test_a_stream_that_was_made_by_hand_keeps_its_rules(stream: Stream) -> None:
    source, destination = stream.source, stream.destination
    source.execute("CREATE TABLE unsent (id int)")
    stream.create_tables(KV)
    stream.create_queues()
    stream.create_propagation()
    stream.add_rules("capture", "table", "kv")
    source.call("streams_adm.add_table_rules", "unsent", "capture", stream.view("capture")["capture_name"],
                stream.view("capture")["queue_name"])
    stream.add_rules("apply", "subset", "kv", "v > 0")
    stream.instantiate(["kv"])
    stream.start("capture", "apply")
    source.execute("INSERT INTO kv VALUES (1, 1), (2, 2), (3, -3)")
    stream.sync()
    destination.execute("INSERT INTO kv VALUES (9, -9), (6, 1)")
    source.execute("INSERT INTO kv VALUES (6, 6)")
    stream.wait_for_queued_error()
    lose_slot(source, "DELETE FROM kv WHERE id = 1")
    mend(source, "has lost its replication slot")
    source.run("SELECT streams_adm.wait_for_sync()", "INSERT INTO kv VALUES (4, 4), (5, -5)")
    stream.sync()
    assert destination.rows("TABLE kv ORDER BY id") == [(2, 2), (4, 4), (6, 6), (9, -9)]
    assert destination.tables() == ["public.kv"]


def test_each_destination_of_a_lost_slot_needs_its_own(sandbox: Sandbox, source: Database, destination:
                                                       Database) -> None:
    pair, second = OneCall(source, destination), sandbox.database("destination")
    source.execute(KV)
    source.call("streams_adm.create_database_link", "west", second.conninfo)
    for link in ("east", "west"):
        source.call("streams_adm.maintain_tables", "kv", destination_database=link)
    source.call("streams_adm.wait_for_sync")
    lose_slot(source, "INSERT INTO kv VALUES (1, 1)")
    source.call("streams_adm.resync_destination", " East ")
    pair.assert_in_sync()
    mend(source, "gap in the stream")
    source.call("streams_adm.wait_for_sync")
    assert second.rows("TABLE kv") == [(1, 1)]
    assert "no propagation leads" in source.refusal("SELECT streams_adm.resync_destination('north')")

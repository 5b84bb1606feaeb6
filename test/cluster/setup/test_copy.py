"""The copy: its boundary with the stream, crashes, failing tables, and tables that join a running stream."""


import pytest

from harness import Database, MemoryWatch, Pgbench, Proxy, Sandbox
from harness.faults import fault, release
from harness.one_call import OneCall
from harness.paused_copy import BIG, SMALL, maintain, paused_in_mid_table

# Three ranges.
WITH_DDL = "SELECT streams_adm.maintain_schemas('public', destination_database => 'east', include_ddl => true)"


@pytest.fixture
def call(source: Database, destination: Database) -> OneCall:
    return OneCall(source, destination)


@pytest.mark.parametrize("meanwhile", [
    "UPDATE big SET v = -v; DELETE FROM big WHERE id % 3 = 0|VACUUM big",
    "TRUNCATE big; INSERT INTO big VALUES (1, 1)",
    "UPDATE big SET v = 0 WHERE id < 100|VACUUM FULL big",
    "ALTER TABLE big ADD extra int DEFAULT 7, ALTER v TYPE bigint",
    "ALTER TABLE big RENAME TO old; CREATE TABLE big (id int PRIMARY KEY); INSERT INTO big VALUES (1); DROP TABLE old",
], ids=["vacuum", "truncate", "rewrite", "alter", "replace"])
def test_the_boundary_is_exact_whatever_happens_to_the_table(call: OneCall, meanwhile: str) -> None:
    call.source.execute(BIG)
    with paused_in_mid_table(call, maintain("big")):
        call.source.run("SET lock_timeout = '10s'", *meanwhile.split("|"))
    call.assert_in_sync()
    call.assert_same_definitions("public")


def test_a_table_that_is_renamed_or_dropped_meanwhile_is_followed(call: OneCall) -> None:
    call.source.execute(f"{BIG}; {SMALL}; INSERT INTO small SELECT generate_series(11, 5000); ANALYZE big")
    # With one connection, and the sizes known, the small table's turn comes after the big one's.
    with paused_in_mid_table(call, WITH_DDL.replace("include_ddl => true", "parallelism => 1")):
        call.source.execute("UPDATE big SET v = 0 WHERE id = 1; ALTER TABLE big RENAME TO large; DROP TABLE small")
    call.assert_in_sync()
    assert call.destination.tables() == ["public.large"]


def test_a_table_joins_a_running_stream_while_the_rest_flows(call: OneCall) -> None:
    source = call.source
    source.execute(f"{BIG}; {SMALL}")
    call.maintain("tables", "small")
    call.sync()
    with paused_in_mid_table(call, maintain("big")):
        assert call.progress("big")["status"] == "COPYING" and 0 < call.progress("big")["percent_done"] < 100
        source.execute("UPDATE big SET v = v + 1 WHERE id % 2 = 0; UPDATE small SET v = -1")
        source.execute("UPDATE big SET v = v * 2, id = -id WHERE id % 4 = 0; DELETE FROM big WHERE id < 10")
        call.destination.wait_for("SELECT bool_and(v = -1) FROM small")
        assert "% copied, about" in source.refusal("SELECT streams_adm.wait_for_sync(timeout => '0')")
    call.assert_in_sync()


def test_a_schema_joins_and_a_table_is_resynced_under_load(call: OneCall) -> None:
    source, load = call.source, Pgbench(call.source)
    load.initialize()
    source.execute("""ALTER TABLE pgbench_history ADD FOREIGN KEY (tid) REFERENCES pgbench_tellers,
                                                  REPLICA IDENTITY FULL""")
    with load.running():
        call.maintain("tables", "pgbench_tellers")
        call.sync()
        call.maintain("schemas", "public")
        call.sync()
        call.destination.execute("INSERT INTO pgbench_tellers VALUES (99, 1, 5)")
        source.call("streams_adm.resync_table", "pgbench_tellers", "east")
        call.sync()
        Pgbench.assert_balanced(call.destination)
    call.assert_in_sync()
    call.assert_same_definitions("public")


@pytest.mark.parametrize("is_joining", [False, True])
def test_ddl_during_and_after_the_copy_is_made_once(call: OneCall, is_joining: bool) -> None:
    source = call.source
    source.execute(f"{BIG}; CREATE SCHEMA first")
    if is_joining:
        call.maintain("schemas", "first", include_ddl=True)
        call.sync()
    with paused_in_mid_table(call, WITH_DDL):
        source.run("CREATE INDEX early ON big (pad)", SMALL, "UPDATE big SET v = 0 WHERE id < 5")
    call.assert_in_sync()
    source.run("ALTER TABLE big ADD note text", "UPDATE big SET note = 'late' WHERE id = 1")
    call.assert_in_sync()
    call.assert_same_definitions("public")


def test_a_table_that_is_altered_meanwhile_is_not_altered_again(call: OneCall) -> None:
    call.source.execute(f"{BIG}; CREATE VIEW ids AS SELECT id FROM big; CREATE VIEW low AS SELECT min(id) FROM ids")
    with paused_in_mid_table(call, WITH_DDL):
        call.source.execute("ALTER TABLE big ADD extra int DEFAULT 7")
    call.assert_in_sync()
    call.assert_same_definitions("public")


def test_a_failed_resync_leaves_the_old_rows(call: OneCall) -> None:
    source, destination = call.source, call.destination
    source.execute(BIG)
    call.maintain("tables", "big")
    call.sync()
    destination.execute("DELETE FROM big WHERE id > 9000; ALTER TABLE big ADD CONSTRAINT low CHECK (id < 10000)")
    source.call("streams_adm.resync_table", "big", "east")
    assert 'violates check constraint "low"' in call.sync_refusal()
    assert destination.rows("SELECT count(*), max(id) FROM big") == [(9000, 9000)]
    destination.execute("ALTER TABLE big DROP CONSTRAINT low")
    source.call("streams_adm.resync_table", "big", "east")
    call.assert_in_sync()


def test_one_failing_table_holds_up_no_other_and_can_be_tried_again(call: OneCall) -> None:
    source, destination = call.source, call.destination
    source.execute(f"{BIG}; {SMALL}")
    destination.execute("""CREATE TABLE big (id int PRIMARY KEY CHECK (id < 10000), v int, pad text);
                           CREATE INDEX ON big (v)""")
    call.maintain("tables", "big, small")
    assert "table public.big could not be copied to EAST" in call.sync_refusal()
    assert call.progress("big")["status"] == "ERROR" and "big_id_check" in call.progress("big")["error_message"]
    assert destination.value("SELECT count(*) FROM big") == 0
    assert destination.value("SELECT count(*) FROM pg_indexes WHERE tablename = 'big'") == 2
    source.execute("UPDATE big SET v = 0 WHERE id = 1; UPDATE small SET v = -1")
    destination.wait_for("SELECT bool_and(v = -1) FROM small")

    destination.execute("ALTER TABLE big DROP CONSTRAINT big_id_check")
    call.maintain("tables", "big, small")
    call.assert_in_sync()
    call.assert_same_definitions("public")


def test_cancelling_in_mid_table_leaves_it_empty_with_its_indexes(call: OneCall) -> None:
    call.source.execute(BIG)
    with paused_in_mid_table(call, maintain("big")):
        call.destination.wait_for("SELECT count(*) > 0 FROM big")
        call.source.call("streams_adm.remove_destination", "east")
    assert call.destination.value("SELECT count(*) FROM big") == 0
    call.assert_same_definitions("public")


def test_a_broken_link_costs_only_the_ranges_in_flight(source: Database, destination: Database) -> None:
    source.execute(BIG)
    with Proxy(destination) as proxy:
        call = OneCall(source, destination, proxy.conninfo)
        with paused_in_mid_table(call, maintain("big")):
            destination.wait_for("SELECT count(*) > 0 FROM big")
            first_row = destination.value("SELECT xmin::text FROM big WHERE id = 1")
            proxy.cut()
        call.assert_in_sync()
        assert destination.value("SELECT xmin::text FROM big WHERE id = 1") == first_row


@pytest.mark.slow
@pytest.mark.parametrize("mode", ["single_scn", pytest.param("one_by_one", marks=pytest.mark.soak)])
def test_crashes_of_both_servers_keep_finished_tables_and_lose_no_index(sandbox: Sandbox, mode: str) -> None:
    stream = sandbox.own_stream()
    source, destination = stream.source, stream.destination
    call, load = OneCall(source, destination), Pgbench(source)
    load.initialize()
    source.execute(f"""{BIG}; INSERT INTO big SELECT g, g, repeat('x', 500) FROM generate_series(10001, 30000) g;
                       ALTER TABLE pgbench_history ADD FOREIGN KEY (aid) REFERENCES pgbench_accounts,
                                                   REPLICA IDENTITY FULL""")
    with load.running(rate=100):
        # Whichever table is first to be finished, the source does not get to record it.
        with fault(source, "copy_after_table_closed", "wait"):
            call.maintain("schemas", "public", instantiation=mode, parallelism=1)
        (finished, scn), = destination.rows("""SELECT object_name, scn::text FROM streams_catalog.load
                                               WHERE state = 'DONE' AND object_name IS NOT NULL""")
        source.server.restart("immediate", {"pg_streams.enabled": "off"})
        with fault(source, "copy_after_range_read", "wait", skip=2):
            source.server.reload({"pg_streams.enabled": "on"})
        destination.server.restart("immediate")
        with fault(source, "copy_after_table_closed", "kill"):
            release(source, "copy_after_range_read")
        call.sync()
    call.assert_in_sync()
    call.assert_same_definitions("public")
    assert scn and call.progress(finished)["instantiation_scn"] == scn


def test_pg_dump_gets_a_second_try_when_its_connection_is_cut(sandbox: Sandbox, call: OneCall) -> None:
    call.source.execute(SMALL)
    with fault(call.source, "copy_after_snapshot", "wait"):
        call.maintain("tables", "small")
    holder = sandbox.session(call.source)
    holder.run("BEGIN", "LOCK pg_ts_parser")
    release(call.source, "copy_after_snapshot")
    call.source.call("pg_terminate_backend", call.source.wait_for(
        "SELECT min(pid) FROM pg_locks WHERE relation = 'pg_ts_parser'::regclass AND NOT granted"), 10_000)
    holder.execute("ROLLBACK")
    call.assert_in_sync()


@pytest.mark.soak
@pytest.mark.parametrize("mode", ["single_scn", "ddl_only"])
def test_a_crash_in_mid_table_or_after_the_definitions_starts_afresh(sandbox: Sandbox, mode: str) -> None:
    stream = sandbox.own_stream()
    call = OneCall(stream.source, stream.destination)
    call.source.execute(BIG if mode == "single_scn" else BIG + "; TRUNCATE big")
    point, skip = ("copy_after_range_read", 2) if mode == "single_scn" else ("copy_after_definitions", 0)
    with fault(call.source, point, "kill", skip):
        call.maintain("tables", "big", instantiation=mode)
    call.sync()
    call.source.execute("INSERT INTO big VALUES (0, 0)")
    call.assert_in_sync()
    call.assert_same_definitions("public")


def test_a_commit_that_is_not_visible_yet_is_neither_lost_nor_repeated(sandbox: Sandbox) -> None:
    stream = sandbox.own_stream({"synchronous_standby_names": "absent", "synchronous_commit": "local"})
    source = stream.source
    call = OneCall(source, stream.destination)
    source.execute(f"{SMALL}; CREATE TABLE log (line text); ALTER TABLE log REPLICA IDENTITY FULL")
    call.maintain("tables", "small")
    call.sync()
    stalled = sandbox.session(source)
    stalled.connection.pgconn.send_query(b"SET synchronous_commit = on; INSERT INTO log VALUES ('once')")
    pid = source.wait_for("SELECT min(pid) FROM pg_stat_activity WHERE wait_event = 'SyncRep'")
    call.maintain("tables", "log")
    source.wait_for("SELECT bool_or(waiting_for LIKE %s) FROM dba_streams_instantiation", f"%process {pid}%")
    source.call("pg_cancel_backend", pid)
    call.assert_in_sync()


@pytest.mark.soak
def test_ten_times_the_rows_take_no_more_memory(call: OneCall) -> None:
    peaks = []
    for table, rows in (("few", 100_000), ("many", 1_000_000)):
        call.source.execute(f"CREATE TABLE {table} AS SELECT g AS id, md5(g::text) FROM generate_series(1, {rows}) g")
        with MemoryWatch(call.source.server, call.destination.server) as watch:
            # With one connection, the smaller table too has enough ranges to fill every buffer.
            call.maintain("tables", table, parallelism=1)
            call.sync()
        peaks.append(watch.peak_bytes)
    call.assert_in_sync()
    assert peaks[1] < peaks[0] + 8 * 2 ** 20


def test_a_resync_waits_for_the_transaction_that_the_apply_is_in(call: OneCall, sandbox: Sandbox) -> None:
    source, destination = call.source, call.destination
    source.execute(f"{SMALL}; CREATE TABLE log (line text)")
    call.maintain("tables", "small, log")
    call.sync()
    blocker = sandbox.session(destination)
    blocker.run("BEGIN", "SELECT FROM small FOR UPDATE")
    source.execute("INSERT INTO log VALUES ('before'); UPDATE small SET v = 0; INSERT INTO log VALUES ('after')")
    destination.wait_until_blocked("apply")
    source.call("streams_adm.resync_table", "log", "east")
    destination.wait_for("""SELECT EXISTS (SELECT FROM pg_stat_activity
                                           WHERE wait_event = 'PgSleep' AND query LIKE '%%close_load%%')""")
    blocker.run("COMMIT")
    call.assert_in_sync()


def retry_errors(destination: Database) -> None:
    destination.run("SELECT apply_adm.execute_all_errors()", "SELECT apply_adm.start_apply(apply_name) FROM dba_apply")


def test_a_queued_transaction_is_not_retried_under_a_resync(call: OneCall) -> None:
    source, destination = call.source, call.destination
    source.execute(f"{BIG}; {SMALL}")
    call.maintain("tables", "big, small")
    call.sync()
    destination.execute("DELETE FROM small WHERE id = 1")
    source.execute("UPDATE big SET v = 0 WHERE id = 1; UPDATE small SET v = 0 WHERE id = 1")
    destination.wait_for("SELECT EXISTS (TABLE dba_apply_error)")
    destination.execute("INSERT INTO small VALUES (1, 1)")
    with paused_in_mid_table(call, "SELECT streams_adm.resync_table('big', 'east')"):
        assert "public.big is being copied" in destination.refusal("SELECT apply_adm.execute_all_errors()")
    call.wait_for_status("big", "DONE")
    retry_errors(destination)
    call.assert_in_sync()


def test_ddl_that_a_resync_has_overtaken_is_reported(call: OneCall) -> None:
    source, destination = call.source, call.destination
    source.execute("CREATE TABLE t (id int PRIMARY KEY, price numeric(12,2)); INSERT INTO t VALUES (1, 1)")
    source.execute(WITH_DDL)
    call.sync()
    destination.execute("SELECT apply_adm.stop_apply(apply_name) FROM dba_apply")
    widen = "ALTER TABLE t ALTER price TYPE numeric(12,4)"
    source.run(widen, "UPDATE t SET price = 1.25", "SELECT streams_adm.resync_table('t', 'east')")
    call.wait_for_status("t", "DONE")
    destination.execute("SELECT apply_adm.start_apply(apply_name) FROM dba_apply")
    assert "had not been applied when resync_table" in destination.wait_for(
        "SELECT min(error_message) FROM dba_apply_error")

    destination.execute(widen)
    source.call("streams_adm.resync_table", "t", "east")
    call.wait_for_status("t", "DONE")
    retry_errors(destination)
    call.assert_in_sync()


@pytest.mark.parametrize("meanwhile", [
    "ALTER TABLE small ENABLE ROW LEVEL SECURITY", "GRANT SELECT (v) ON small TO PUBLIC",
    "COMMENT ON TABLE small IS 'few'"])
def test_a_table_that_waits_for_its_snapshot_gets_its_newest_definition(call: OneCall, meanwhile: str) -> None:
    call.source.execute(f"{BIG}; {SMALL}; ANALYZE")
    with paused_in_mid_table(call, WITH_DDL.replace("true", "true, instantiation => 'one_by_one'")):
        call.source.execute(meanwhile)
    call.assert_in_sync()
    call.assert_same_definitions("public")


@pytest.mark.parametrize("mode", ["single_scn", "one_by_one"])
def test_a_partition_that_is_detached_meanwhile_is_copied_by_itself(call: OneCall, mode: str) -> None:
    call.source.execute("""
        CREATE TABLE root (id int PRIMARY KEY, pad text) PARTITION BY RANGE (id);
        CREATE TABLE low PARTITION OF root FOR VALUES FROM (0) TO (10000);
        CREATE TABLE high PARTITION OF root FOR VALUES FROM (10000) TO (20000);
        INSERT INTO root SELECT g, repeat('x', 500) FROM generate_series(1, 10010) g""")
    with paused_in_mid_table(call, WITH_DDL.replace("true", f"true, instantiation => '{mode}'")):
        call.source.execute("ALTER TABLE root DETACH PARTITION high; INSERT INTO high VALUES (0)")
    call.assert_in_sync()
    call.assert_same_definitions("public")


def test_a_listed_table_that_is_renamed_meanwhile_is_followed_with_its_ddl(call: OneCall) -> None:
    call.source.execute(BIG)
    with paused_in_mid_table(call, maintain("big").replace("'east'", "'east', include_ddl => true")):
        call.source.execute("ALTER TABLE big RENAME TO large; UPDATE large SET v = 0 WHERE id = 1")
    call.assert_in_sync()
    call.source.execute("UPDATE large SET v = 0 WHERE id = 2")
    call.assert_in_sync()
    assert call.destination.tables() == ["public.large"]


def test_a_table_that_takes_the_name_of_a_finished_one_is_reported(call: OneCall) -> None:
    call.source.execute(f"{BIG}; {SMALL}; ANALYZE")
    with fault(call.source, "copy_after_table_closed", "wait"):
        call.source.execute(WITH_DDL.replace("true", "true, instantiation => 'one_by_one'"))
    call.source.execute("DROP TABLE big; ALTER TABLE small RENAME TO big")
    release(call.source, "copy_after_table_closed")
    assert "has taken the name of a table that was copied already" in call.sync_refusal()
    call.destination.wait_for("SELECT to_regclass('big') IS NULL")
    call.source.call("streams_adm.resync_table", "big", "east")
    call.assert_in_sync()


def test_a_failure_that_the_source_did_not_record_is_not_taken_up_with_a_gap(call: OneCall) -> None:
    source, destination = call.source, call.destination
    source.execute(f"{BIG}; {SMALL}")
    call.maintain("tables", "small")
    call.sync()
    with paused_in_mid_table(call, maintain("big")):
        destination.execute("""SELECT streams_catalog.receiver_give_up_load(load_id) FROM streams_catalog.load
                               WHERE object_name = 'big'""")
        source.execute("UPDATE big SET v = 0 WHERE id = 1")
    assert "the cause was lost" in call.sync_refusal()
    call.maintain("tables", "big")
    call.assert_in_sync()


def test_a_large_table_does_not_fill_the_destination_s_cache(call: OneCall) -> None:
    call.source.execute("""CREATE TABLE wide (id int, pad text); ALTER TABLE wide ALTER pad SET STORAGE PLAIN;
                           INSERT INTO wide SELECT n, repeat('x', 1900) FROM generate_series(1, 24000) n""")
    call.source.call("streams_adm.maintain_tables", "wide", destination_database="east", parallelism=1)
    call.assert_in_sync()
    call.destination.execute("CREATE EXTENSION pg_buffercache")
    cached = call.destination.value("""
        SELECT count(*) FROM pg_buffercache JOIN pg_database d ON d.oid = reldatabase
        WHERE datname = current_database() AND relfilenode = pg_relation_filenode('wide')""")
    assert cached < 6000 / 2

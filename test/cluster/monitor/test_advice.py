"""Advice that is followed to the letter leads to equal tables, or to a stream that says they are not."""

import pytest

from harness import Database
from harness.advice import advice, mend, run_advice
from harness.one_call import OneCall
from harness.samples import KV
from harness.two_way import set_applies, settle

Pair = tuple[Database, Database]


def lead_both_ways(pair: Pair, tables: str, **options: object) -> None:
    pair[0].execute(tables)
    call = OneCall(*pair)
    pair[1].call("streams_adm.create_database_link", "home", pair[0].conninfo)
    call.maintain("schemas", "public", bi_directional=True, **options)
    call.sync()


@pytest.mark.slow
def test_rival_updates_of_a_two_way_table_are_loud(source: Database, destination: Database) -> None:
    pair = source, destination
    lead_both_ways(pair, "CREATE TABLE t (id int PRIMARY KEY, x text, y text); INSERT INTO t VALUES (1, '', '')")
    set_applies(pair, "stop")
    destination.execute("UPDATE t SET x = 'A'")
    source.run("UPDATE t SET x = 'B'", "UPDATE t SET y = 'B'")
    set_applies(pair, "start")
    for database in pair:
        assert "in the error queue" in database.refusal("SELECT streams_adm.wait_for_sync(timeout => '60 s')")

    # The two-way guide's way out.
    for database in pair:
        database.wait_for("SELECT status = 'ABORTED' FROM dba_apply")
        database.execute("SELECT apply_adm.delete_all_errors(), apply_adm.start_apply(apply_name) FROM dba_apply")
    source.call("comparison.create_comparison", "c", "public", "t", "east", local_converge_tag=b"0",
                remote_converge_tag=b"0")
    source.execute("SELECT comparison.converge('c', scan_id) FROM comparison.compare('c', perform_row_dif => true)")
    for database in pair:
        mend(database, "deleted from the error queue", is_equal=True)
    settle(pair, "t")
    source.wait_for("SELECT bool_and(status = 'OK') FROM dba_streams_status")

    for database, method in zip(pair, ["DISCARD", "OVERWRITE"]):
        database.call("apply_adm.set_update_conflict_handler", "t", method, "x", "x, y")
        mend(database, f"its {method} handler")
        assert database.rows("TABLE dba_apply_conflict_columns") == []


def test_sequences_get_values_of_their_own_under_ddl_rules(source: Database, destination: Database) -> None:
    pair = source, destination
    lead_both_ways(pair, "CREATE TABLE t (id serial PRIMARY KEY); INSERT INTO t SELECT FROM generate_series(1, 9)",
                   include_ddl=True)
    run_advice(source, "can give the same values")
    settle(pair, "t")
    assert destination.value("SELECT increment_by FROM pg_sequences WHERE sequencename = 't_id_seq'") == 1
    # The same step with no new position gives values that the other end has used.
    source.run("ALTER SEQUENCE t_id_seq INCREMENT 2", "SELECT setval('t_id_seq', 20)")
    settle(pair, "t")
    for database in (destination, source):
        if database is destination or advice(database, "can give the same values"):
            run_advice(database, "can give the same values")
    for database in pair * 3:
        database.execute("INSERT INTO t DEFAULT VALUES")
    settle(pair, "t")
    assert not advice(source, "can give the same values") and not advice(destination, "can give the same values")


@pytest.mark.slow
def test_a_lost_slot_has_one_remedy(source: Database, destination: Database) -> None:
    source.execute(KV + "INSERT INTO kv VALUES (1, 1)")
    call = OneCall(source, destination)
    call.maintain("tables", "kv")
    call.sync()
    source.execute("SELECT capture_adm.stop_capture(capture_name) FROM dba_capture; INSERT INTO kv VALUES (2, 2)")
    source.wait_for("SELECT NOT bool_or(active) FROM pg_replication_slots WHERE database = current_database()")
    source.run("SELECT pg_drop_replication_slot(slot_name) FROM dba_capture",
               "SELECT capture_adm.start_capture(capture_name) FROM dba_capture")
    source.wait_for("SELECT status = 'ABORTED' FROM dba_capture")
    assert advice(source, "has aborted") == advice(source, "has lost its replication slot")
    mend(source, "has aborted")
    call.assert_in_sync()
    source.wait_for("SELECT bool_and(status = 'OK') FROM dba_streams_status")

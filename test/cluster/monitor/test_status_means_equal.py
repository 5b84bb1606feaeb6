"""The status is not OK, or wait_for_sync raises, while the destination may lack something."""

import pytest

from harness import Database, Sandbox, Stream
from harness.advice import mend
from harness.one_call import OneCall
from harness.samples import KV


def wait_for_status(database: Database, status: str) -> str:
    database.wait_for("SELECT bool_and(status = %s) FROM dba_streams_status", status)
    return str(database.value("SELECT min(error_message) FROM dba_streams_status"))


def test_a_deleted_error_counts_until_its_tables_are_equal(source: Database, destination: Database) -> None:
    source.execute(KV + """CREATE TABLE p (id int PRIMARY KEY) PARTITION BY HASH (id);
                           CREATE TABLE part PARTITION OF p FOR VALUES WITH (MODULUS 1, REMAINDER 0)""")
    call = OneCall(source, destination)
    call.maintain("tables", "kv, p")
    call.sync()
    destination.execute("INSERT INTO kv VALUES (1, 1)")
    source.execute("TRUNCATE part; INSERT INTO p VALUES (1); INSERT INTO kv VALUES (1, 1)")
    destination.wait_for("SELECT status = 'ABORTED' FROM dba_apply")
    destination.execute("SELECT apply_adm.delete_all_errors(), apply_adm.start_apply(apply_name) FROM dba_apply")
    call.sync()
    for database in (source, destination):
        assert "deleted from the error queue" in wait_for_status(database, "UNVERIFIED")

    source.call("streams_adm.resync_table", "p", "east")
    call.assert_in_sync()
    assert "public.kv" in wait_for_status(source, "UNVERIFIED")
    mend(destination, "deleted from the error queue", is_equal=True)
    source.execute("UPDATE kv SET v = 2")
    call.assert_in_sync()
    for database in (source, destination):
        wait_for_status(database, "OK")


def test_an_instantiation_scn_outside_the_stream_shows_before_any_change(stream: Stream) -> None:
    stream.create_tables(KV)
    early = stream.scn()
    stream.source.execute("INSERT INTO kv VALUES (1, 1)")
    stream.set_up(["kv"])
    stream.destination.call("apply_adm.set_table_instantiation_scn", "kv", "hq.example.com", None)
    assert "has no instantiation SCN" in wait_for_status(stream.source, "UNVERIFIED")
    stream.instantiate(["kv"], "FF/0")
    assert "the source has not reached" in wait_for_status(stream.source, "UNVERIFIED")
    stream.instantiate(["kv"], early)
    for database in (stream.source, stream.destination):
        assert "arrive only from" in wait_for_status(database, "UNVERIFIED")
    stream.destination.execute("INSERT INTO kv VALUES (1, 1)")
    mend(stream.destination, "arrive only from", source_scn=stream.scn())
    wait_for_status(stream.source, "OK")
    stream.assert_in_sync()


def test_the_destination_knows_of_a_failed_copy(source: Database, destination: Database) -> None:
    source.execute(KV + "INSERT INTO kv VALUES (1, 99)")
    destination.execute(KV + "ALTER TABLE kv ADD CHECK (v < 10)")
    call = OneCall(source, destination)
    call.maintain("tables", "kv")
    assert "could not be copied" in call.sync_refusal()
    assert "public.kv" in wait_for_status(destination, "FAILED")
    assert destination.value("SELECT bottleneck FROM dba_streams_status") == "COPY"


def test_wait_for_sync_counts_a_propagation_that_never_connected(stream: Stream) -> None:
    stream.replicate(KV)
    stream.source.execute("""
        SELECT streams_adm.create_database_link('way', %s);
        SELECT propagation_adm.create_propagation('first', 'capture_queue', 'one', 'way');
        SELECT propagation_adm.create_propagation('second', 'capture_queue', 'two', 'way');
        SELECT propagation_adm.stop_propagation('first'), propagation_adm.stop_propagation('second')""",
                          stream.destination.conninfo)
    stream.destination.execute("""SELECT streams_adm.set_up_queue(queue_name => 'one');
                                  SELECT streams_adm.add_table_rules('other', 'apply', 'idle', 'one');
                                  SELECT apply_adm.start_apply('idle')""")
    stream.source.call("propagation_adm.start_propagation", "first")
    stream.source.wait_for("SELECT count(destination_database) = 2 FROM streams_catalog.propagation")
    assert "SECOND" in stream.source.refusal("SELECT streams_adm.wait_for_sync('way')")


@pytest.mark.slow
def test_wait_for_sync_gives_the_whole_error_to_those_who_may_see_it(sandbox: Sandbox) -> None:
    stream = sandbox.own_stream()
    source, destination = stream.source, stream.destination
    source.run("CREATE TABLE t (v text); CREATE ROLE other LOGIN",
               "SELECT streams_auth.grant_admin_privilege('other')")
    call = OneCall(source, destination)
    call.maintain("global", include_ddl=True)
    call.sync()
    destination.execute("ALTER TABLE t ALTER v TYPE int USING NULL")
    source.execute("INSERT INTO t VALUES ('private')")
    assert 'invalid input syntax for type integer: "private"' in call.sync_refusal()
    with source.session("other") as other:
        assert "private" not in other.refusal("SELECT streams_adm.wait_for_sync()")
    destination.execute("""ALTER TABLE t ALTER v TYPE text; CREATE TYPE mood AS ENUM ();
                           SELECT apply_adm.execute_all_errors(), apply_adm.start_apply(apply_name) FROM dba_apply""")
    source.execute("CREATE TYPE mood AS ENUM ()")
    refusal = call.sync_refusal()
    assert 'type "mood" already exists' in refusal and "public.:" not in refusal

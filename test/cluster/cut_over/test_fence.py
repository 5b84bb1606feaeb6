"""After a cut-over the source takes no writes from anybody, and everything else goes on."""

import psycopg
import pytest

from harness import Database, Sandbox
from harness.migration import differences, linked_pair, own_pair
from harness.one_call import OneCall
from harness.samples import KV

WRITES = [
    "INSERT INTO kv VALUES (9, 9)", "UPDATE kv SET v = 0", "DELETE FROM kv", "TRUNCATE kv", "SELECT FROM kv FOR UPDATE",
    "WITH w AS (DELETE FROM kv RETURNING 1) TABLE w", "EXECUTE prepared", "EXPLAIN ANALYZE DELETE FROM kv",
    "COPY kv FROM PROGRAM 'true'", "CREATE TABLE n (id int)", "SELECT 1 AS a INTO n", "DROP TABLE kv",
    "GRANT ALL ON kv TO PUBLIC", "CREATE INDEX CONCURRENTLY ON kv (v)", "SELECT nextval('s')", "SELECT setval('s', 9)",
    "SELECT lo_from_bytea(0, 'x')", "SELECT writes()", "DO 'BEGIN DELETE FROM kv; END'",
    "SET session_replication_role = replica; DELETE FROM kv", "SET transaction_read_only = off; DELETE FROM kv",
    "SELECT streams.set_tag('\\x01'); DELETE FROM kv",
    "SELECT count(*) FROM streams_adm.health_check(); DELETE FROM kv",
]


@pytest.mark.core
def test_it_holds_in_open_connections_and_across_a_restart(sandbox: Sandbox) -> None:
    pair = own_pair(sandbox)
    source, destination = pair.source, pair.destination
    source.execute(f"""{KV} INSERT INTO kv VALUES (1, 1); CREATE SEQUENCE s; SELECT setval('s', 5);
                       CREATE FUNCTION writes() RETURNS void SECURITY DEFINER LANGUAGE sql AS 'DELETE FROM kv'""")
    pair.maintain("global", include_ddl=True)
    pair.sync()
    early, reader = sandbox.session(source), sandbox.session(source)
    early.run("PREPARE prepared AS DELETE FROM kv WHERE id = 0", "EXECUTE prepared")
    reader.run("BEGIN ISOLATION LEVEL REPEATABLE READ", "TABLE kv")
    source.call("streams_adm.cut_over", "east")

    for session, statement in [(reader, WRITES[0]), *((early, write) for write in WRITES)]:
        with pytest.raises(psycopg.errors.ReadOnlySqlTransaction) as refusal:
            session.execute(statement)
        assert f"port={destination.server.port}" in (refusal.value.diag.message_hint or ""), statement
    early.run("VACUUM ANALYZE kv", "REINDEX TABLE kv", "DISCARD ALL", "EXPLAIN DELETE FROM kv", "NOTIFY x",
              "BEGIN READ WRITE; LOCK kv IN SHARE MODE; TABLE kv; COMMIT",
              "SELECT streams_adm.create_database_link('x', 'port=1')",
              "SELECT streams_adm.drop_database_link('x')", "SELECT streams_adm.set_up_queue(queue_name => 'q')")
    source.call("streams_adm.cut_over", "east")
    assert "cut over to EAST already" in source.notices[-1]

    source.server.restart("immediate")
    assert "fenced" in source.refusal(WRITES[0])
    destination.execute("INSERT INTO kv VALUES (2, nextval('s')); CREATE TABLE n AS SELECT 1 AS a")
    assert differences(destination, "back") == []
    assert source.rows("TABLE kv ORDER BY id") == [(1, 1), (2, 6)]
    assert source.rows("SELECT status, takes_writes FROM dba_streams_cut_over") == [("CUT OVER", False)]
    assert destination.rows("SELECT status, cut_over_status FROM dba_streams_status") == [("OK", "ARRIVED")]
    assert "COPY public.kv" in source.server.installation.run("pg_dump", source.conninfo)

    source.call("streams_adm.allow_writes")
    assert "they do not reach" in source.notices[-1]
    source.execute(WRITES[0])


def test_a_write_to_a_large_object_cannot_hide_behind_maintenance(source: Database, destination: Database) -> None:
    pair = OneCall(source, destination)
    source.execute(f"{KV} SELECT lo_from_bytea(90001, 'old')")
    pair.maintain("schemas", "public")
    pair.sync()
    with source.session() as before, source.session() as after:
        before.run("BEGIN", "SELECT lo_put(90001, 0, 'new')", "ANALYZE kv")
        after.run("BEGIN", "SELECT FROM dba_streams_status", "SELECT lo_create(0)")
        source.call("streams_adm.cut_over", "east", fall_back=False)
        assert "fenced" in before.refusal("COMMIT") and "fenced" in after.refusal("COMMIT")
    source.run("BEGIN", "ANALYZE kv", "REINDEX TABLE kv", "SELECT streams_adm.set_up_queue(queue_name => 'q')",
               "COMMIT")

    with source.session() as nested, source.session() as chained:
        for session in (nested, chained):
            session.run("BEGIN", "TABLE kv")
        source.call("streams_adm.allow_writes")
        nested.run("SAVEPOINT s", "INSERT INTO kv VALUES (1, 1)", "RELEASE s", "INSERT INTO kv VALUES (2, 2)", "COMMIT")
        chained.run("COMMIT AND CHAIN", "INSERT INTO kv VALUES (3, 3)", "COMMIT")
    assert source.column("SELECT id FROM kv ORDER BY id") == [1, 2, 3]


def test_a_repair_passes_it_and_without_a_way_back_nothing_stays(source: Database, destination: Database) -> None:
    pair = linked_pair(source, destination)
    source.execute(f"{KV} INSERT INTO kv VALUES (1, 1)")
    pair.maintain("schemas", "public")
    pair.sync()
    source.call("streams_adm.cut_over", "east", fall_back=False)
    for database in (source, destination):
        assert database.rows("TABLE dba_streams_status") == []
        database.wait_for("SELECT NOT EXISTS (SELECT FROM pg_replication_slots WHERE database = current_database())")

    destination.run("UPDATE kv SET v = 2", "SELECT comparison.create_comparison('c', 'public', 'kv', 'back')",
                    "SELECT comparison.converge('c', (comparison.compare('c')).scan_id)")
    assert source.rows("TABLE kv") == [(1, 2)]
    source.call("streams_adm.allow_writes")
    assert "lacks what has been written" in source.notices[-1]

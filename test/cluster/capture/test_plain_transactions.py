"""Small transactions that a capture mines without the server's replay give the same LCRs as any other.

A table's first change after an invalidation is replayed by the server, so each test changes it several times.
"""

import itertools

import pytest

from harness import Sandbox, Stream
from harness.backlog import commit_each
from harness.samples import EVENTS, KV, noise
from harness.schemas import assert_converged, replicate_with_ddl
from harness.undecoded import stop_and_wait, undecoded

# This code reads the reorder buffer, which any major version may change.
pytestmark = pytest.mark.core


def churn(stream: Stream, table: str, first: int, value: str = "n") -> None:
    """Insert, update and delete rows of a table with columns id and v, one in each transaction."""
    commit_each(stream, f"INSERT INTO {table} (id, v) VALUES ({first} + n, {value})", 4)
    commit_each(stream, f"UPDATE {table} SET id = -id WHERE id = {first} + n", 2)
    commit_each(stream, f"DELETE FROM {table} WHERE id = {first} + 3", 1)


def test_the_server_does_not_replay_them(stream: Stream) -> None:
    stream.replicate(KV + "CREATE TABLE ranges (id int, v int4range);")
    with undecoded(stream):
        commit_each(stream, "INSERT INTO kv VALUES (n, n)", 500)
        commit_each(stream, "INSERT INTO ranges VALUES (n, int4range(0, n))", 100)
    stream.assert_in_sync()
    stop_and_wait(stream, "capture")
    # Each replay ends by rolling a local transaction back. Ranges need the catalog, so theirs are replayed.
    assert stream.source.wait_for("""SELECT xact_rollback FROM pg_stat_database
                                     WHERE datname = current_database() AND xact_rollback >= 100""") < 500


@pytest.mark.parametrize("parallelism", [1, 2])
def test_between_changes_of_definition(stream: Stream, parallelism: int) -> None:
    stream.create_tables(KV)
    replicate_with_ddl(stream, "global")
    stream.source.call("capture_adm.set_parameter", "the_capture", "parallelism", str(parallelism))
    firsts = itertools.count(0, 10)
    with undecoded(stream):
        churn(stream, "kv", next(firsts))
        for statement in ("ALTER TABLE kv ADD note text DEFAULT 'old', ADD gone int DEFAULT 7, ADD last date",
                          "ALTER TABLE kv ALTER note SET DEFAULT 'new', ALTER last SET DEFAULT '2020-02-02'",
                          "ALTER TABLE kv DROP gone", "ALTER TABLE kv ALTER v TYPE numeric(8, 2)",
                          "ALTER TABLE kv ALTER note TYPE varchar", "ALTER TABLE kv RENAME note TO remark",
                          "ALTER TABLE kv REPLICA IDENTITY FULL", "VACUUM FULL kv",
                          "BEGIN; ALTER TABLE kv DROP last; INSERT INTO kv VALUES (9999); ROLLBACK"):
            stream.source.execute(statement)
            churn(stream, "kv", next(firsts))
    assert_converged(stream)


def test_old_rows_show_the_default_of_a_column_added_later(stream: Stream) -> None:
    stream.create_tables("CREATE TABLE bag (id int); ALTER TABLE bag REPLICA IDENTITY FULL")
    replicate_with_ddl(stream, "global")
    with undecoded(stream):
        commit_each(stream, "INSERT INTO bag VALUES (n)", 10)
        stream.source.execute("ALTER TABLE bag ADD note text DEFAULT 'never stored'")
        commit_each(stream, "DELETE FROM bag WHERE id = n", 4)
        commit_each(stream, "UPDATE bag SET id = -id WHERE id = 4 + n", 4)
    assert_converged(stream)


def test_a_name_comes_to_mean_other_storage(stream: Stream) -> None:
    stream.create_tables(KV + "CREATE TABLE twin (v text, id int PRIMARY KEY)")
    replicate_with_ddl(stream, "global")
    swap = "ALTER TABLE kv RENAME TO spare; ALTER TABLE twin RENAME TO kv; ALTER TABLE spare RENAME TO twin"
    remake = "DROP TABLE kv; CREATE TABLE kv (extra text DEFAULT 'x', v bigint, id int PRIMARY KEY)"
    for step, statement in enumerate(("TRUNCATE kv", remake, swap)):
        with undecoded(stream):
            churn(stream, "kv", 100 * step)
            churn(stream, "twin", 100 * step + 10)
            stream.source.execute(statement)
            churn(stream, "kv", 100 * step + 20)
            churn(stream, "twin", 100 * step + 30)
        stream.assert_in_sync()


def test_a_transaction_that_is_open_while_ddl_commits(sandbox: Sandbox, stream: Stream) -> None:
    stream.create_tables(KV + "CREATE SCHEMA early; CREATE TABLE early.t (id int PRIMARY KEY, v int)")
    replicate_with_ddl(stream, "global")
    straddler = sandbox.session(stream.source)
    with undecoded(stream):
        churn(stream, "kv", 0)
        churn(stream, "early.t", 0)
        straddler.run("BEGIN", "INSERT INTO kv VALUES (100, 1)")
        stream.source.execute("ALTER TABLE early.t ADD note text DEFAULT 'added'")
        churn(stream, "early.t", 10)
        straddler.run("INSERT INTO early.t VALUES (100, 1, 'own')", "COMMIT")
        churn(stream, "early.t", 20)
        # This changes a table's name, and no row of its own in the catalog.
        straddler.run("BEGIN", "INSERT INTO kv VALUES (101, 1)")
        stream.source.execute("ALTER SCHEMA early RENAME TO late")
        straddler.run("INSERT INTO late.t VALUES (101, 1)", "COMMIT")
        churn(stream, "late.t", 30)
    assert_converged(stream)


def test_out_of_line_and_compressed_values(stream: Stream) -> None:
    stream.replicate("""CREATE TABLE keyed (id int PRIMARY KEY, v text); CREATE TABLE whole (id int, v text);
                        ALTER TABLE whole REPLICA IDENTITY FULL""")
    with undecoded(stream):
        for table in ("keyed", "whole"):
            for first, value in ((0, "n"), (10, noise(20_000, "n")), (20, "repeat('ab', 5000 + n)")):
                churn(stream, table, first, value)
    stream.assert_in_sync()


def test_values_of_many_types(stream: Stream) -> None:
    values = {"numeric": "n / 3.0", "name": "'é' || n", "jsonb": "jsonb_build_object('é', n)", "inet": "'::1'",
              "interval": "n * interval '1 day'", "uuid": "md5(n::text)::uuid", "polygon": "'(0,0),(1,1),(2,0)'",
              "varbit": "n::bit(9)", "int[]": "ARRAY[n]", "mood": "'glad'", "moods": "'{glad}'", "counts": "ARRAY[n]",
              "pair": "ROW(n, 'glad')::pair", "int4multirange": "'{[1,2)}'"}
    stream.replicate("""CREATE TYPE mood AS ENUM ('glad'); CREATE DOMAIN moods AS mood[]; CREATE DOMAIN counts AS int[];
                        CREATE TYPE pair AS (a int, b mood);"""
                     + "".join(f"CREATE TABLE t{i} (id int PRIMARY KEY, v {name});" for i, name in enumerate(values)))
    with undecoded(stream):
        for i, value in enumerate(values.values()):
            churn(stream, f"t{i}", 0, value)
    stream.assert_in_sync()


def test_upserts_savepoints_and_rollbacks(stream: Stream) -> None:
    stream.replicate(KV + EVENTS)
    with undecoded(stream):
        commit_each(stream, "INSERT INTO kv VALUES (n % 5, 0) ON CONFLICT (id) DO UPDATE SET v = kv.v + 1", 12)
        commit_each(stream, "INSERT INTO kv VALUES (n, 0) ON CONFLICT DO NOTHING; INSERT INTO events VALUES (n)", 8)
        for ending in ("RELEASE s; COMMIT", "ROLLBACK TO s; COMMIT", "ROLLBACK",
                       "ROLLBACK TO s; INSERT INTO events VALUES (3, 'after'); COMMIT", "PREPARE TRANSACTION 'plain'"):
            stream.source.execute(f"""BEGIN; INSERT INTO events VALUES (1, 'before'); SAVEPOINT s;
                                      INSERT INTO events VALUES (2, 'inside'); {ending}""")
        stream.source.run("COMMIT PREPARED 'plain'", "COPY events (id) FROM PROGRAM 'seq 1 300'")
    stream.assert_in_sync()


@pytest.mark.parametrize("takes_tagged", [False, True], ids=["passed_over", "captured"])
def test_tags_and_origins(stream: Stream, takes_tagged: bool) -> None:
    stream.replicate(KV)
    if takes_tagged:
        stream.add_rules("capture", "table", "kv", include_tagged_lcr=True)
    tag, untag = r"SELECT streams.set_tag('\x17')", "SELECT streams.set_tag()"
    insert = "INSERT INTO kv VALUES ({})".format
    with undecoded(stream):
        stream.source.run(insert(1), insert(2), tag, insert(-1), insert(-2), untag, insert(3),
                          "BEGIN", insert(4), tag, insert(-3), untag, insert(5), "COMMIT", insert(6),
                          "SELECT pg_replication_origin_create('elsewhere')",
                          "SELECT pg_replication_origin_session_setup('elsewhere')", insert(7),
                          "BEGIN", insert(8), "SELECT pg_replication_origin_session_reset()", insert(9), "COMMIT",
                          "SELECT pg_replication_origin_drop('elsewhere')", insert(10), insert(11))
    stream.sync()
    # The apply's rules never take what is tagged.
    assert stream.destination.column("SELECT id FROM kv ORDER BY 1") == list(range(1, 12))


def test_a_change_made_before_its_rule_is_reported_as_missed(sandbox: Sandbox, stream: Stream) -> None:
    stream.create_tables(KV + EVENTS)
    stream.set_up(["events"])
    stream.add_rules("apply", "table", "kv")
    straddler = sandbox.session(stream.source)
    straddler.run("BEGIN", "INSERT INTO kv VALUES (100, 1)")
    stream.add_rules("capture", "table", "kv")
    stream.instantiate(["kv"], stream.source.value("SELECT pg_current_wal_insert_lsn()"))
    churn(stream, "kv", 0)
    straddler.execute("COMMIT")
    assert "had begun before the capture's rule" in stream.wait_for_abort("apply")


def test_a_right_that_is_revoked_between_them(sandbox: Sandbox) -> None:
    stream = sandbox.own_stream()
    source = stream.source
    stream.create_tables(KV)
    stream.create_queues()
    source.execute("CREATE ROLE readers; CREATE ROLE miner IN ROLE readers; GRANT SELECT ON kv TO readers")
    source.call("aqadm.grant_queue_privilege", "ENQUEUE", "capture_queue", "miner")
    source.call("capture_adm.create_capture", "capture_queue", "the_capture", capture_user="miner")
    stream.add_rules("apply", "table", "kv")
    stream.create_propagation()
    stream.instantiate(["kv"])
    stream.start("capture", "apply")
    # A role's memberships can be changed from any database.
    for first, where, take, give in ((0, source, "REVOKE SELECT ON kv FROM readers", "GRANT SELECT ON kv TO readers"),
                                     (10, source.server.admin, "REVOKE readers FROM miner", "GRANT readers TO miner")):
        churn(stream, "kv", first)
        stream.assert_in_sync()
        where.execute(take)
        churn(stream, "kv", first + 100)
        assert "may not read" in stream.wait_for_abort("capture")
        assert stream.destination.value("SELECT count(*) FROM kv WHERE abs(id) > %s", first + 100) == 0
        where.execute(give)
        stream.start("capture")
    stream.assert_in_sync()

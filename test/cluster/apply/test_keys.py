"""Finding the row to change, and the destination's constraints."""

import pytest

from harness import Stream
from harness.installation import MAJOR
from harness.samples import KV, take_away_identity

pytestmark = [pytest.mark.both_captures, pytest.mark.both_writers]


@pytest.mark.core
def test_one_of_several_identical_rows_is_changed(stream: Stream) -> None:
    stream.replicate("CREATE TABLE t (j json, p point, n int)")
    assert stream.source.value("SELECT relreplident FROM pg_class WHERE oid = 't'::regclass") == "f"
    stream.source.run("INSERT INTO t SELECT '[1]', '(2,3)', NULL FROM generate_series(1, 4)",
                      "DELETE FROM t WHERE ctid = '(0,2)'", "UPDATE t SET n = 1 WHERE ctid = '(0,3)'")
    stream.assert_in_sync()


@pytest.mark.parametrize("at_source, at_destination", [
    ("ADD PRIMARY KEY (b, a)", "ADD PRIMARY KEY (a, b)"),
    ("ADD PRIMARY KEY (a) INCLUDE (c)", "ADD PRIMARY KEY (a) INCLUDE (c)"),
    ("ADD PRIMARY KEY (a)", "ADD UNIQUE (a)"),
    ("ADD PRIMARY KEY (a)", "REPLICA IDENTITY DEFAULT"),
    ("REPLICA IDENTITY FULL", "ADD PRIMARY KEY (a)"),
    ("REPLICA IDENTITY FULL", "ADD UNIQUE (c)"),
    ("ADD PRIMARY KEY (a), REPLICA IDENTITY NOTHING", "ADD PRIMARY KEY (a)"),
    ("ADD CONSTRAINT u UNIQUE (b); ALTER TABLE t REPLICA IDENTITY USING INDEX u", "ADD UNIQUE (b)"),
])
def test_kinds_of_key(stream: Stream, at_source: str, at_destination: str) -> None:
    table = "CREATE TABLE t (a int NOT NULL, b text NOT NULL, c int); ALTER TABLE t "
    stream.replicate(table + at_source, table + at_destination)
    stream.source.run("INSERT INTO t SELECT a, 'b' || a FROM generate_series(1, 6) a", "UPDATE t SET c = 1 WHERE a = 2",
                      "UPDATE t SET a = 30, b = 'moved' WHERE a = 3", "DELETE FROM t WHERE a IN (2, 5)")
    stream.assert_in_sync()


@pytest.mark.core
@pytest.mark.skipif(MAJOR < 18, reason="came with PostgreSQL 18")
def test_unique_column_whose_not_null_is_not_valid_is_no_key(stream: Stream) -> None:
    table = "CREATE TABLE t (k int UNIQUE, v text); INSERT INTO t VALUES (NULL, 'a'), (NULL, 'b');"
    stream.replicate(table + "ALTER TABLE t ADD NOT NULL k NOT VALID, REPLICA IDENTITY FULL")
    stream.source.execute("UPDATE t SET k = 5 WHERE v = 'b'")
    stream.assert_in_sync()


def test_runs_of_rows_that_are_stored_otherwise_here(stream: Stream) -> None:
    stream.replicate("CREATE TABLE t (a text, b int, v int, PRIMARY KEY (a, b)) WITH (fillfactor = 30)")
    stream.source.execute("INSERT INTO t SELECT i / 4, i % 4, i FROM generate_series(1, 2000) i")
    stream.sync()
    # These leave dead and aborted versions with the right key in the very places where the run would go on.
    stream.destination.run("UPDATE t SET v = v WHERE v % 7 = 0", "BEGIN; UPDATE t SET v = -1; ROLLBACK")
    stream.source.run("UPDATE t SET v = v + 1; UPDATE t SET v = v * 2 WHERE v % 50 > 0", "DELETE FROM t WHERE b > 0",
                      "UPDATE t SET b = b + 1")
    stream.assert_in_sync()


@pytest.mark.local_capture
@pytest.mark.parametrize("change", ["UPDATE kv SET v = 2", "DELETE FROM kv"])
def test_change_logged_without_a_key_is_queued(stream: Stream, change: str) -> None:
    stream.replicate(KV)
    stream.source.execute("INSERT INTO kv VALUES (1, 1)")
    stream.sync()
    stream.source.run(take_away_identity("kv"), change)
    message = stream.wait_for_queued_error()["error_message"]
    assert "kv" in message and "key" in message
    assert stream.destination.rows("TABLE kv") == [(1, 1)]


@pytest.mark.core
def test_deferrable_unique_values_can_be_swapped(stream: Stream) -> None:
    stream.replicate("""CREATE TABLE seats (id int PRIMARY KEY, seat int UNIQUE DEFERRABLE);
                        CREATE TABLE shifted (id int PRIMARY KEY DEFERRABLE, label text)""")
    stream.source.run("INSERT INTO seats VALUES (1, 10), (2, 20)", "UPDATE seats SET seat = 30 - seat",
                      "INSERT INTO shifted VALUES (1, 'a'), (2, 'b'), (3, 'c')", "UPDATE shifted SET id = id + 1",
                      "DELETE FROM shifted WHERE id = 3")
    stream.assert_in_sync()


@pytest.mark.parametrize("constraint", ["UNIQUE (v) DEFERRABLE", "UNIQUE (v) DEFERRABLE INITIALLY DEFERRED",
                                        "EXCLUDE (v WITH =) DEFERRABLE INITIALLY DEFERRED"])
def test_deferrable_constraint_is_checked_for_each_source_transaction(stream: Stream, constraint: str) -> None:
    stream.replicate(KV, f"{KV} ALTER TABLE kv ADD CONSTRAINT only_once {constraint}")
    stream.stop("apply")
    # The third transaction mends the clash, which must not hide it when all three are applied as a group.
    stream.source.run("INSERT INTO kv VALUES (1, 5)", "INSERT INTO kv VALUES (2, 5)", "DELETE FROM kv WHERE id = 1")
    stream.start("apply")
    assert "only_once" in stream.wait_for_queued_error()["error_message"]
    assert stream.destination.rows("TABLE kv") == [(1, 5)]

    stream.destination.execute("ALTER TABLE kv DROP CONSTRAINT only_once")
    stream.retry_errors()
    stream.assert_in_sync()


@pytest.mark.parametrize("index", ["CREATE UNIQUE INDEX ON t (name)", "CREATE UNIQUE INDEX ON t (upper(name))",
                                   "ALTER TABLE t ADD EXCLUDE (name WITH =)"])
def test_unique_value_is_released_and_used_again(stream: Stream, index: str) -> None:
    stream.replicate(f"CREATE TABLE t (id int PRIMARY KEY, name text); {index}")
    stream.stop("capture")
    # Ids go down, so that sorting by key would put each reuse before its release.
    for key in range(40, 0, -2):
        stream.source.run(f"INSERT INTO t VALUES ({key}, 'wanted')",
                          f"UPDATE t SET name = 'was {key}' WHERE id = {key}; "
                          f"INSERT INTO t VALUES ({key - 1}, 'wanted')",
                          f"DELETE FROM t WHERE id = {key - 1}")
    stream.start("capture")
    stream.assert_in_sync()


def test_foreign_key_actions_arrive_as_rows_and_do_not_run_again(stream: Stream) -> None:
    stream.replicate("""
        CREATE TABLE parent (id int PRIMARY KEY);
        CREATE TABLE child (id int PRIMARY KEY, parent int REFERENCES parent ON DELETE CASCADE ON UPDATE CASCADE);
        CREATE TABLE friend (id int PRIMARY KEY, parent int REFERENCES parent ON DELETE SET NULL)""")
    stream.source.run("INSERT INTO parent VALUES (1), (2)", "INSERT INTO child VALUES (1, 1), (2, 1), (3, 2)",
                      "INSERT INTO friend VALUES (1, 1)", "UPDATE parent SET id = 3 WHERE id = 2",
                      "DELETE FROM parent WHERE id = 1")
    stream.assert_in_sync()


def test_upsert_and_merge(stream: Stream) -> None:
    stream.replicate(KV)
    stream.source.run(
        "INSERT INTO kv VALUES (1, 1), (2, 2)",
        "INSERT INTO kv VALUES (2, 0), (3, 3) ON CONFLICT (id) DO UPDATE SET v = kv.v + 10",
        "INSERT INTO kv VALUES (3, 0), (4, 4) ON CONFLICT DO NOTHING",
        """MERGE INTO kv USING (VALUES (1), (4), (5)) given (id) ON kv.id = given.id
           WHEN MATCHED AND kv.id = 1 THEN DELETE WHEN MATCHED THEN UPDATE SET v = -v
           WHEN NOT MATCHED THEN INSERT VALUES (given.id, 5)""")
    stream.assert_in_sync()


def test_index_made_while_the_apply_runs_is_maintained(stream: Stream) -> None:
    stream.replicate(KV)
    stream.source.execute("INSERT INTO kv SELECT id, id FROM generate_series(1, 100) id")
    stream.sync()
    stream.destination.execute("CREATE INDEX CONCURRENTLY by_value ON kv (v)")
    stream.source.run("INSERT INTO kv SELECT id, id FROM generate_series(101, 3000) id",
                      "UPDATE kv SET v = -v WHERE id % 7 = 0")
    stream.assert_in_sync()

    by_index = "SELECT id, v FROM kv ORDER BY v"
    stream.destination.execute("SET enable_sort = off")
    assert stream.destination.rows(by_index) == stream.source.rows(by_index)

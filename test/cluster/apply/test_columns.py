"""Tables whose columns differ between the two sides, are computed, or change while the stream runs."""

import pytest

from harness import Stream
from harness.samples import KV

pytestmark = pytest.mark.both_writers


@pytest.mark.core
def test_columns_match_by_name(stream: Stream) -> None:
    stream.replicate("CREATE TABLE t (gone int, id int PRIMARY KEY, a int, b text); ALTER TABLE t DROP gone",
                     """CREATE TABLE t (b text, own int DEFAULT 42, lost text, a int, serial_own serial,
                                        id int PRIMARY KEY);
                        ALTER TABLE t DROP lost""")
    stream.source.execute("INSERT INTO t SELECT id, id * 2, id::text FROM generate_series(1, 3) id")
    stream.assert_in_sync()

    stream.destination.execute("UPDATE t SET own = 5 WHERE id = 1")
    stream.source.run("UPDATE t SET a = NULL, b = b || '!'", "DELETE FROM t WHERE id = 2")
    stream.assert_in_sync()
    assert stream.destination.rows("SELECT id, own, serial_own FROM t ORDER BY id") == [(1, 5, 1), (3, 42, 3)]


def test_null_is_not_replaced_by_the_destinations_default(stream: Stream) -> None:
    stream.replicate(KV, "CREATE TABLE kv (id int PRIMARY KEY, v int DEFAULT 9)")
    stream.source.execute("INSERT INTO kv VALUES (1, NULL)")
    stream.assert_in_sync()


@pytest.mark.core
def test_identity_and_stored_generated_columns(stream: Stream) -> None:
    table = """CREATE TABLE t (id int GENERATED ALWAYS AS IDENTITY {} PRIMARY KEY, a int,
                               square int GENERATED ALWAYS AS (a * a) STORED);
               CREATE INDEX ON t (square)"""
    stream.replicate(table.format(""), table.format("(START 500)"))
    stream.source.run("INSERT INTO t (a) SELECT generate_series(1, 50)", "UPDATE t SET a = -a - 1 WHERE a < 10",
                      "UPDATE t SET id = DEFAULT WHERE a > 40")
    stream.assert_in_sync()


def test_column_generated_only_at_the_destination(stream: Stream) -> None:
    stream.replicate(KV, "CREATE TABLE kv (id int PRIMARY KEY, next int GENERATED ALWAYS AS (v + 1) STORED, v int)")
    stream.source.run("INSERT INTO kv VALUES (1, 1), (2, 2)", "UPDATE kv SET v = 7 WHERE id = 2")
    stream.assert_in_sync()
    assert stream.destination.column("SELECT next FROM kv ORDER BY id") == [2, 8]


@pytest.mark.core
@pytest.mark.parametrize("kind", ["STORED", "VIRTUAL"])
def test_generated_column_in_a_keyless_table(stream: Stream, kind: str) -> None:
    if kind == "VIRTUAL" and stream.source.server.installation.major < 18:
        pytest.skip("virtual columns came with PostgreSQL 18")
    stream.replicate(f"CREATE TABLE t (a int, negated int GENERATED ALWAYS AS (-a) {kind}, b int)")
    stream.source.run("INSERT INTO t (a, b) VALUES (1, 1), (2, 2)", "UPDATE t SET a = 3 WHERE a = 1",
                      "DELETE FROM t WHERE a = 2")
    stream.assert_in_sync()


def test_rows_older_than_an_added_column_are_found(stream: Stream) -> None:
    stream.replicate("CREATE TABLE t (a int)")
    stream.source.execute("INSERT INTO t VALUES (1), (2), (3)")
    stream.sync()

    # Such a default lives in the catalog, not in the existing rows.
    for database in (stream.destination, stream.source):
        database.execute("ALTER TABLE t ADD b text DEFAULT 'implied'")
    stream.source.run("DELETE FROM t WHERE a = 1", "UPDATE t SET a = 4 WHERE a = 2", "INSERT INTO t VALUES (5, 'new')")
    stream.assert_in_sync()


def test_columns_change_within_a_transaction(stream: Stream) -> None:
    stream.replicate(KV, "CREATE TABLE kv (id int PRIMARY KEY, v int, w text)")
    stream.source.execute("""INSERT INTO kv VALUES (1, 1);
                             ALTER TABLE kv ADD w text; INSERT INTO kv VALUES (2, 2, 'two');
                             ALTER TABLE kv DROP v; INSERT INTO kv VALUES (3, 'three')""")
    stream.sync()
    assert stream.destination.rows("TABLE kv ORDER BY id") == [(1, 1, None), (2, 2, "two"), (3, None, "three")]


def test_column_missing_at_the_destination_is_queued_until_it_is_added(stream: Stream) -> None:
    stream.replicate("CREATE TABLE t (id int PRIMARY KEY, colour text)", "CREATE TABLE t (id int PRIMARY KEY)")
    stream.source.execute("INSERT INTO t VALUES (1, 'red')")
    assert "colour" in stream.wait_for_queued_error()["error_message"]

    stream.destination.execute("ALTER TABLE t ADD colour text")
    stream.retry_errors()
    stream.assert_in_sync()


def test_widest_and_narrowest_tables(stream: Stream) -> None:
    columns = ", ".join(f"c{number} int2" for number in range(1, 1600))
    stream.replicate(f"CREATE TABLE wide (id int PRIMARY KEY, {columns}); CREATE TABLE narrow ()")
    stream.source.run("INSERT INTO wide (id, c1, c800, c1599) VALUES (1, 1, 2, 3)", "UPDATE wide SET c1598 = 4",
                      "INSERT INTO narrow SELECT FROM generate_series(1, 3)",
                      "DELETE FROM narrow WHERE ctid = '(0,1)'")
    stream.assert_in_sync()


@pytest.mark.parametrize("rewrite", ["VACUUM FULL kv", "CLUSTER kv USING kv_pkey", "REINDEX TABLE kv",
                                     "ALTER TABLE kv ALTER v TYPE bigint"])
def test_table_rewritten_on_both_sides(stream: Stream, rewrite: str) -> None:
    stream.replicate(KV)
    stream.source.run("INSERT INTO kv VALUES (1, 1), (2, 2)", "UPDATE kv SET v = 0 WHERE id = 1")
    stream.sync()
    for database in (stream.destination, stream.source):
        database.execute(rewrite)
    stream.source.run("UPDATE kv SET v = v + 1", "INSERT INTO kv VALUES (3, 3)")
    stream.assert_in_sync()

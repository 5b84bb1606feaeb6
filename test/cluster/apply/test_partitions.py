"""Partitioned and inherited tables, on either side."""

import pytest

from harness import Stream
from harness.samples import noise

pytestmark = [pytest.mark.both_captures, pytest.mark.both_writers]

COLUMNS = "id int, zone int, body text, PRIMARY KEY (id, zone)"
PLAIN = f"CREATE TABLE t ({COLUMNS});"
BY_LIST = f"""
    CREATE TABLE t ({COLUMNS}) PARTITION BY LIST (zone);
    CREATE TABLE t_1 PARTITION OF t FOR VALUES IN (1);
    CREATE TABLE t_2 (body text, gone int, zone int NOT NULL, id int NOT NULL);
    ALTER TABLE t_2 DROP gone;
    ALTER TABLE t ATTACH PARTITION t_2 FOR VALUES IN (2);"""
TWO_LEVELS = f"""
    CREATE TABLE t ({COLUMNS}) PARTITION BY RANGE (id);
    CREATE TABLE t_low PARTITION OF t FOR VALUES FROM (MINVALUE) TO (10) PARTITION BY HASH (zone);
    CREATE TABLE t_low_0 PARTITION OF t_low FOR VALUES WITH (MODULUS 2, REMAINDER 0);
    CREATE TABLE t_low_1 PARTITION OF t_low FOR VALUES WITH (MODULUS 2, REMAINDER 1);
    CREATE TABLE t_rest PARTITION OF t DEFAULT;"""
SHAPES = {"plain": PLAIN, "by_list": BY_LIST, "two_levels": TWO_LEVELS}
FILL = "INSERT INTO t SELECT id, 1 + id % 2, 'row ' || id FROM generate_series(1, 20) id"


@pytest.mark.core
@pytest.mark.parametrize("at_source, at_destination", [
    ("plain", "by_list"), ("by_list", "plain"), ("by_list", "by_list"), ("by_list", "two_levels"),
    ("two_levels", "by_list")])
def test_rows_are_routed_and_moved(stream: Stream, at_source: str, at_destination: str) -> None:
    stream.replicate(SHAPES[at_source], SHAPES[at_destination])
    stream.source.run(FILL, f"UPDATE t SET body = {noise(20_000)} WHERE id IN (2, 3)",
                      "UPDATE t SET zone = 3 - zone WHERE id < 6", "UPDATE t SET id = id + 100 WHERE id IN (3, 8)",
                      "DELETE FROM t WHERE id % 5 = 0")
    stream.assert_in_sync()
    # Pruning hides a row that sits in the wrong partition.
    for key in stream.source.rows("SELECT id, zone FROM t"):
        assert stream.destination.rows("SELECT id, zone FROM t WHERE id = %s AND zone = %s", *key) == [key]

    stream.source.run("TRUNCATE t", "INSERT INTO t VALUES (1, 1, 'after')")
    stream.assert_in_sync()


def test_keyless_partitions(stream: Stream) -> None:
    stream.replicate("""CREATE TABLE t (zone int, n int) PARTITION BY LIST (zone);
                        CREATE TABLE t_1 PARTITION OF t FOR VALUES IN (1);
                        CREATE TABLE t_rest PARTITION OF t DEFAULT""")
    stream.source.run("INSERT INTO t VALUES (1, 1), (1, 1), (1, 2), (NULL, 3)", "UPDATE t SET zone = 2 WHERE n = 1",
                      "UPDATE t SET n = 4 WHERE n = 2", "DELETE FROM t WHERE zone IS NULL")
    stream.assert_in_sync()


def test_row_without_a_partition_is_queued_until_there_is_one(stream: Stream) -> None:
    stream.replicate(PLAIN, BY_LIST)
    stream.source.execute("INSERT INTO t VALUES (1, 1, 'fits'), (2, 3, 'does not')")
    assert "partition" in stream.wait_for_queued_error()["error_message"]
    assert stream.destination.rows("TABLE t") == []

    stream.destination.execute("CREATE TABLE t_3 PARTITION OF t FOR VALUES IN (3)")
    stream.retry_errors()
    stream.assert_in_sync()


def test_rule_for_one_partition(stream: Stream) -> None:
    stream.create_tables(BY_LIST, f"CREATE TABLE t_2 ({COLUMNS}); {PLAIN}")
    stream.set_up(["t_2"])
    stream.source.run(FILL, "UPDATE t SET zone = 3 - zone WHERE id < 5")
    stream.assert_in_sync()
    assert stream.destination.rows("TABLE t") == []


def test_negative_rule_for_one_partition(stream: Stream) -> None:
    stream.replicate(BY_LIST)
    stream.add_rules("capture", "table", "t_2", inclusion_rule=False)
    stream.source.execute(FILL)
    stream.assert_in_sync("t_1")
    assert stream.destination.rows("TABLE t_2") == []


def test_partitions_attached_and_detached_while_running(stream: Stream) -> None:
    stream.replicate(BY_LIST)
    stream.source.execute(FILL)
    stream.sync()
    for database in (stream.destination, stream.source):
        database.run(f"CREATE TABLE t_3 ({COLUMNS})", "ALTER TABLE t ATTACH PARTITION t_3 FOR VALUES IN (3)",
                     "ALTER TABLE t DETACH PARTITION t_1", "CREATE TABLE t_new PARTITION OF t FOR VALUES IN (1)")
    if stream.is_downstream:
        # With no helper at the source, a new table is published only when the capture next looks.
        stream.sync()
    stream.source.run("INSERT INTO t_1 VALUES (50, 1, 'detached')",
                      "INSERT INTO t VALUES (51, 1, 'new'), (52, 3, 'attached')", "UPDATE t SET zone = 3 WHERE id = 1")
    stream.assert_in_sync("t", "t_3", "t_new")
    assert stream.destination.rows("SELECT * FROM t_1 WHERE id >= 50") == []


def test_truncating_one_partition(stream: Stream) -> None:
    stream.replicate(BY_LIST)
    stream.source.run(FILL, "TRUNCATE t_2")
    stream.assert_in_sync()


@pytest.mark.parametrize("at_destination", [
    PLAIN,
    f"""CREATE TABLE t ({COLUMNS}) PARTITION BY LIST (zone);
        CREATE TABLE t_2 PARTITION OF t FOR VALUES IN (1, 2)"""], ids=["no_such_partition", "other_bound"])
def test_truncating_a_partition_that_the_destination_lacks_deletes_rows(stream: Stream, at_destination: str) -> None:
    stream.replicate(BY_LIST, at_destination)
    stream.source.execute(FILL)
    stream.sync()
    stream.source.execute("TRUNCATE t_2")
    stream.assert_in_sync("t")


def test_inheritance_children_are_tables_of_their_own(stream: Stream) -> None:
    stream.replicate("""CREATE TABLE base (id int PRIMARY KEY, v int);
                        CREATE TABLE derived (w int, PRIMARY KEY (id)) INHERITS (base)""")
    stream.source.run("INSERT INTO base VALUES (1, 1), (2, 2)", "INSERT INTO derived VALUES (1, 1, 1), (2, 2, 2)",
                      "UPDATE base SET v = v + 1", "DELETE FROM ONLY base WHERE id = 1")
    stream.assert_in_sync()
    stream.source.execute("TRUNCATE ONLY base")
    stream.assert_in_sync()

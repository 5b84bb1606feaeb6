"""TRUNCATE travels in order with the rows, and empties only what is replicated."""

import pytest

from harness import Stream
from harness.samples import EVENTS, KV
from harness.stream import STAGES, Stage

pytestmark = pytest.mark.both_writers

FAMILY = """CREATE TABLE parent (id serial PRIMARY KEY);
            CREATE TABLE child (id int PRIMARY KEY, parent int REFERENCES parent);"""


@pytest.mark.core
def test_truncate_between_inserts(stream: Stream) -> None:
    stream.replicate(KV)
    stream.stop("capture")
    stream.source.run("INSERT INTO kv SELECT id, 1 FROM generate_series(1, 50) id",
                      "INSERT INTO kv VALUES (51, 2); TRUNCATE kv; INSERT INTO kv VALUES (1, 3), (51, 3)",
                      "UPDATE kv SET v = 4 WHERE id = 1", "BEGIN", "TRUNCATE kv", "ROLLBACK")
    stream.start("capture")
    stream.assert_in_sync()


@pytest.mark.parametrize("statement", ["TRUNCATE child, parent", "TRUNCATE parent RESTART IDENTITY CASCADE",
                                       "SET LOCAL session_replication_role = replica; TRUNCATE parent CASCADE"])
def test_tables_tied_by_a_foreign_key_are_truncated_together(stream: Stream, statement: str) -> None:
    stream.replicate(FAMILY)
    stream.source.run("INSERT INTO parent VALUES (1), (2)", "INSERT INTO child VALUES (1, 1)", statement,
                      "INSERT INTO parent VALUES (2)")
    stream.assert_in_sync()


@pytest.mark.parametrize("stage", STAGES)
def test_filtered_table_in_the_same_statement_is_spared(stream: Stream, stage: Stage) -> None:
    stream.replicate(KV + EVENTS)
    stream.add_rules(stage, "table", "events", inclusion_rule=False)
    stream.destination.execute("INSERT INTO events VALUES (1, 'local')")
    stream.source.run("INSERT INTO kv VALUES (1, 1)", "TRUNCATE events, kv", "INSERT INTO kv VALUES (2, 2)")
    stream.assert_in_sync("kv")
    assert stream.destination.rows("TABLE events") == [(1, "local")]


def test_cascade_does_not_reach_a_table_that_only_the_destination_has(stream: Stream) -> None:
    stream.replicate("CREATE TABLE parent (id int PRIMARY KEY)", FAMILY)
    stream.source.execute("INSERT INTO parent VALUES (1)")
    stream.sync()
    stream.destination.execute("INSERT INTO child VALUES (1, 1)")
    stream.source.execute("TRUNCATE parent CASCADE")
    assert "foreign key" in stream.wait_for_queued_error()["error_message"]
    assert stream.destination.rows("TABLE child") == [(1, 1)]

    stream.destination.execute("ALTER TABLE child DROP CONSTRAINT child_parent_fkey")
    stream.retry_errors()
    stream.assert_in_sync()

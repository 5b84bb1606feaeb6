"""The order in which an apply writes shows neither to those who decode its WAL, nor to those who share its rows."""

import pytest

from harness import Sandbox, Stream, assert_same_contents, wait_until
from harness.backlog import backlog, commit_each, messages_by_servers, set_apply_parameters

TABLES = "".join(f"CREATE TABLE {name} (id int PRIMARY KEY, v int, pad text);" for name in "ab")


@pytest.mark.parametrize("how", ["tagged changes included", "apply without a tag"])
def test_third_database_gets_the_first_one_s_order(sandbox: Sandbox, stream: Stream, how: str) -> None:
    table = "CREATE TABLE a (id int PRIMARY KEY, badge int); INSERT INTO a VALUES (2, 7), (3, 8);"
    stream.replicate(table)
    third = sandbox.database("source")
    third.execute(table + "CREATE UNIQUE INDEX ON a (badge)")
    onward = Stream(stream.destination, third)
    onward.source_name, onward.destination_name = stream.destination_name, "third.example.com"
    onward.create_queues()
    if how == "apply without a tag":
        stream.destination.call("apply_adm.alter_apply", "the_apply", remove_apply_tag=True)
    for stage in ("apply", "capture"):
        onward.add_rules(stage, "table", "a", include_tagged_lcr=how == "tagged changes included")
    onward.create_propagation()
    onward.instantiate(["a"])
    onward.start("capture", "apply")
    onward.sync()

    # Sorted, the insert would collide. Merged, the last update would.
    stream.source.execute("""DELETE FROM a WHERE id = 2; INSERT INTO a VALUES (1, 7);
                             UPDATE a SET badge = 9 WHERE id = 3; UPDATE a SET badge = 8 WHERE id = 1""")
    stream.sync()
    onward.sync()
    assert_same_contents(stream.source, third, ["a"])


def test_capture_that_passes_over_the_apply_s_changes_leaves_it_free_to_sort(stream: Stream) -> None:
    stream.replicate(TABLES)
    stream.destination.call("streams_adm.add_table_rules", "a", "capture", "onward", "apply_queue")
    stream.source.execute("INSERT INTO a VALUES (3), (1), (2)")
    stream.sync()
    assert stream.destination.column("SELECT id FROM a ORDER BY ctid") == [1, 2, 3]


@pytest.mark.parametrize("serialization", ["full", "dependent_transactions"])
def test_slot_of_another_plugin_reads_the_source_s_order(sandbox: Sandbox, serialization: str) -> None:
    stream = sandbox.own_stream()
    stream.replicate(TABLES + "INSERT INTO b VALUES (0, 0)")
    set_apply_parameters(stream, commit_serialization=serialization)
    sides = (stream.source, stream.destination)
    for database in sides:
        database.execute("SELECT pg_create_logical_replication_slot('reader', 'test_decoding')")
    with backlog(stream):
        commit_each(stream, """INSERT INTO b VALUES (-n, n, repeat('x', 1500)); INSERT INTO a VALUES (-n, n);
                               UPDATE b SET v = n WHERE id = 0; INSERT INTO a VALUES (n, n, repeat('x', 1500))""", 2000)
    stream.assert_in_sync()
    assert messages_by_servers(stream) > 0

    # A slot reads only WAL that is flushed, which an apply leaves to the background.
    stream.destination.execute("CHECKPOINT")
    sent, written = (database.column("""SELECT left(data, 70) FROM pg_logical_slot_peek_changes('reader', NULL, NULL)
                                        WHERE starts_with(data, 'table public.')""") for database in sides)
    assert len(sent) == 8000
    assert written == sent


def test_local_transaction_that_locks_in_the_source_s_order_meets_no_deadlock(sandbox: Sandbox) -> None:
    stream = sandbox.own_stream(destination={"log_lock_waits": "on"})
    stream.replicate(TABLES + "INSERT INTO a VALUES (1, 0); INSERT INTO b VALUES (1, 0)")
    local = sandbox.session(stream.destination)
    local.run("BEGIN", "SELECT FROM b FOR UPDATE")
    stream.source.execute("UPDATE b SET v = 1; UPDATE a SET v = 1")
    # The apply has made its one check for a deadlock, so the next check would be the local transaction's.
    wait_until(lambda: "still waiting for" in stream.destination.server.log.text(), "the apply's long wait")
    local.run("SELECT FROM a FOR UPDATE", "COMMIT")
    stream.assert_in_sync()

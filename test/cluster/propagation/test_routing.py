"""Fan-out, fan-in, forwarding and rings."""

from typing import Sequence

import pytest

from harness import Database, MemoryWatch, Sandbox, Stream, assert_same_contents
from harness.fork import Fork
from harness.samples import EVENTS, KV, event_transactions, insert_events


def site(sandbox: Sandbox, name: str, tables: str = "") -> Database:
    """A database with a global name and the default queue."""
    database = sandbox.database("destination")
    database.execute(tables + "SELECT streams_adm.set_global_name(%s), streams_adm.set_up_queue()", name)
    return database


def name_of(database: Database) -> str:
    return str(database.value("TABLE global_name"))


def connect(sender: Database, receiver: Database, queue: str = "streams_queue") -> None:
    name = name_of(receiver)
    sender.call("streams_adm.create_database_link", name, receiver.conninfo)
    sender.call("propagation_adm.create_propagation", f"to_{name}", queue, "streams_queue", name)


def capture(source: Database, *tables: str) -> None:
    for table in tables:
        source.call("streams_adm.add_table_rules", table, "capture", "outgoing")
    source.call("capture_adm.start_capture", "outgoing")


def apply(source: Database, destination: Database, *tables: str) -> None:
    name = name_of(source)
    scn = source.call("streams.get_system_change_number")
    destination.call("streams_adm.add_global_rules", "apply", f"from_{name}", source_database=name)
    for table in tables:
        destination.call("apply_adm.set_table_instantiation_scn", table, name, scn)
    destination.call("apply_adm.start_apply", f"from_{name}")


def assert_arrives(source: Database, destination: Database, tables: Sequence[str]) -> None:
    source.call("streams_adm.wait_for_sync", name_of(destination), "60 s")
    assert_same_contents(source, destination, tables)


def own_site(sandbox: Sandbox, name: str, tables: str) -> Database:
    database = sandbox.server(name).database()
    database.execute(tables + "SELECT streams_adm.set_global_name(%s), streams_adm.set_up_queue()", name)
    return database


def test_each_destination_has_its_rules_and_a_later_one_disturbs_no_other(sandbox: Sandbox, stream: Stream) -> None:
    stream.replicate(EVENTS + KV)
    source = stream.source
    source.execute(insert_events(1, 10))
    stream.assert_in_sync()
    pids = source.workers("capture") + source.workers("propagation")

    west = site(sandbox, "west", EVENTS + KV)
    connect(source, west, "capture_queue")
    source.call("streams_adm.add_table_propagation_rules", "kv", "to_west", "capture_queue", "streams_queue@west")
    apply(source, west, "kv", "events")
    source.call("propagation_adm.stop_propagation", "to_west")
    source.run(insert_events(11, 20), "INSERT INTO kv VALUES (1, 1)")
    assert_arrives(source, stream.destination, ["events", "kv"])
    assert source.value("SELECT num_msgs FROM v$buffered_queues") >= 11

    source.call("propagation_adm.start_propagation", "to_west")
    assert_arrives(source, west, ["kv"])
    assert west.rows("TABLE events") == []
    source.wait_for("SELECT num_msgs = 0 FROM v$buffered_queues")
    assert set(pids) < set(source.workers("capture") + source.workers("propagation"))


@pytest.mark.core
def test_two_sources_through_a_forwarder_with_neither_tables_nor_apply(sandbox: Sandbox) -> None:
    north, south = own_site(sandbox, "north", EVENTS), own_site(sandbox, "south", KV)
    hub, end = site(sandbox, "hub"), site(sandbox, "end", EVENTS + KV)
    connect(hub, end)
    for source, table in ((north, "events"), (south, "kv")):
        connect(source, hub)
        capture(source, table)
        apply(source, end, table)
    for row in range(20):
        north.execute(insert_events(row, row))
        south.execute("INSERT INTO kv VALUES (%s, 0)", row)
        if row == 10:
            hub.execute("SELECT pg_terminate_backend(%s)", hub.worker("propagation"))
    assert_arrives(north, end, ["events"])
    assert_arrives(south, end, ["kv"])
    assert end.rows("SELECT source_database, src_dbname, total_msgs FROM v$propagation_receiver ORDER BY 1") == [
        ("NORTH", "HUB", 20), ("SOUTH", "HUB", 20)]
    hub.wait_for("SELECT num_msgs = 0 FROM v$buffered_queues")


def test_ring_does_not_circulate(sandbox: Sandbox) -> None:
    first, second, third = own_site(sandbox, "first", EVENTS), *(site(sandbox, n, EVENTS) for n in ("second", "third"))
    for sender, receiver in ((first, second), (second, third), (third, first)):
        connect(sender, receiver)
    capture(first, "events")
    for destination in (second, third):
        apply(first, destination, "events")
    first.execute(insert_events(1, 30))
    for destination in (second, third):
        assert_arrives(first, destination, ["events"])
    for database in (first, second, third):
        database.wait_for("SELECT (num_msgs, cnum_msgs) = (0, 30) FROM v$buffered_queues")
    assert third.rows("SELECT status, failures FROM dba_propagation") == [("ENABLED", 0)]
    assert third.value("SELECT total_msgs FROM v$propagation_sender") == 0


def test_propagation_made_again_resumes_or_reports_the_gap(sandbox: Sandbox) -> None:
    fork = Fork(sandbox)
    source, stream = fork.source, fork.stream
    source.execute(insert_events(1, 10))
    fork.assert_in_sync()

    # The other destination's place keeps the changes in the queue.
    source.call("propagation_adm.stop_propagation", "to_west")
    source.execute(insert_events(11, 20))
    fork.assert_in_sync(fork.east)
    source.call("propagation_adm.drop_propagation", "the_propagation")
    source.execute(insert_events(21, 30))
    stream.create_propagation()
    fork.assert_in_sync(fork.east)

    source.call("propagation_adm.start_propagation", "to_west")
    source.call("propagation_adm.drop_propagation", "the_propagation")
    source.execute(insert_events(31, 40))
    scn = stream.scn()
    fork.assert_in_sync(fork.west)
    stream.wait_for_acknowledgement(scn)
    stream.create_propagation()
    assert "gap in the stream" in stream.wait_for_abort("propagation")
    assert fork.east.value("SELECT max(id) FROM events") == 30


@pytest.mark.slow
def test_one_of_two_destinations_down_with_ten_times_the_pool_written(sandbox: Sandbox) -> None:
    """Without a split: the backlog waits in spill files."""
    fork = Fork(sandbox, {"pg_streams.pool_size": "2MB"})
    source = fork.source
    source.call("propagation_adm.set_parameter", "the_propagation", "max_retry_interval", "1")
    source.call("propagation_adm.set_parameter", "the_propagation", "max_failures", "infinite")
    fork.east.server.admin.execute(f"ALTER DATABASE {fork.east.name} ALLOW_CONNECTIONS false")
    fork.proxy.cut()
    with MemoryWatch(source.server) as memory:
        for statement in event_transactions(megabytes=20):
            source.execute(statement)
            assert source.value("SELECT publisher_state FROM v$buffered_publishers") == "PUBLISHING MESSAGES"
        fork.assert_in_sync(fork.west)
    memory.assert_below(20 << 20)
    queue = source.record("TABLE v$buffered_queues")
    assert queue["queue_size"] <= 2 << 20 and queue["spill_size"] >= 17 << 20

    fork.east.server.admin.execute(f"ALTER DATABASE {fork.east.name} ALLOW_CONNECTIONS true")
    fork.assert_in_sync()
    source.wait_for("SELECT num_msgs = 0 FROM v$buffered_queues")

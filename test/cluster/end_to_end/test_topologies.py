"""Streams other than one capture, one link and one apply."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from harness import Sandbox, Stream, assert_same_contents, wait_until
from harness.samples import EVENTS, KV, insert_events
from harness.stream import Stage


def start_and_check(stream: Stream) -> None:
    stream.instantiate(["events"])
    stream.start("capture", "apply")
    stream.source.run(insert_events(1, 500), "DELETE FROM events WHERE id < 10")
    stream.assert_in_sync()

    stream.source.execute("SELECT pg_terminate_backend(unnest(%s::int[]))", stream.source.workers("propagation"))
    stream.source.run("TRUNCATE events", insert_events(501, 510))
    scn = stream.scn()
    stream.assert_in_sync()
    stream.wait_for_acknowledgement(scn)


@pytest.mark.parametrize("beside", ["capture", "apply"])
def test_local_propagation(stream: Stream, beside: Stage) -> None:
    stream.create_tables(EVENTS)
    stream.create_queues()
    stream.add_rules("capture", "table", "events")
    stream.add_rules("apply", "table", "events")
    stream.home(beside).call("streams_adm.set_up_queue", queue_name="middle")
    link = stream.destination_name
    stream.source.call("propagation_adm.create_propagation", "first_hop", "capture_queue", "middle",
                       None if beside == "capture" else link)
    stream.home(beside).call("propagation_adm.create_propagation", "second_hop", "middle", "apply_queue",
                             link if beside == "capture" else None)
    start_and_check(stream)


def test_two_databases_of_one_server(sandbox: Sandbox) -> None:
    stream = Stream(sandbox.database("source"), sandbox.database("source"))
    stream.create_tables(EVENTS)
    stream.configure(["events"])
    start_and_check(stream)


@pytest.mark.core
def test_capture_and_apply_share_one_queue(stream: Stream) -> None:
    stream.create_tables(KV + EVENTS)
    # Each side writes one table and receives the other.
    sides = [(stream.source, "north", "kv"), (stream.destination, "south", "events")]
    pairs = list(zip(sides, reversed(sides)))
    for database, name, _ in sides:
        database.call("streams_adm.set_global_name", name)
        database.call("streams_adm.set_up_queue")
    for (database, name, own_table), (peer, peer_name, peer_table) in pairs:
        database.call("streams_adm.create_database_link", peer_name, peer.conninfo)
        database.call("streams_adm.add_table_rules", own_table, "capture", "outgoing")
        database.call("streams_adm.add_table_rules", peer_table, "apply", "incoming", source_database=peer_name)
        database.call("streams_adm.add_table_propagation_rules", own_table, "to_peer", "streams_queue",
                      f"streams_queue@{peer_name}", source_database=name)
    for (database, name, own_table), (peer, _, _) in pairs:
        scn = database.call("streams.get_system_change_number")
        peer.call("apply_adm.set_table_instantiation_scn", own_table, name, scn)
        peer.call("apply_adm.start_apply", "incoming")
        database.call("capture_adm.start_capture", "outgoing")

    for key in range(20):
        stream.source.execute("INSERT INTO kv VALUES (%s, 0)", key)
        stream.destination.execute("INSERT INTO events VALUES (%s, 'from the south')", key)
    for (database, _, own_table), (peer, peer_name, _) in pairs:
        database.call("streams_adm.wait_for_sync", peer_name, "60 s")
        assert_same_contents(database, peer, [own_table])
    assert stream.destination.column("SELECT id FROM events ORDER BY id") == list(range(20))


def test_each_subscriber_of_a_queue_has_its_own_cursor(sandbox: Sandbox, stream: Stream) -> None:
    stream.replicate(EVENTS)
    west = sandbox.database("destination")
    west.run(EVENTS, "SELECT streams_adm.set_global_name('west')", "SELECT streams_adm.set_up_queue()")
    west.call("streams_adm.add_table_rules", "events", "apply", "the_apply", source_database=stream.source_name)
    stream.source.call("streams_adm.create_database_link", "west", west.conninfo)
    stream.source.call("propagation_adm.create_propagation", "to_west", "capture_queue", "streams_queue", "west")
    west.call("apply_adm.set_table_instantiation_scn", "events", stream.source_name, stream.scn())
    west.call("apply_adm.start_apply", "the_apply")

    stream.stop("propagation")
    stream.source.execute(insert_events(1, 100))
    stream.source.call("streams_adm.wait_for_sync", "west", "60 s")
    assert_same_contents(stream.source, west, ["events"])
    assert stream.destination.rows("TABLE events") == []

    stream.start("propagation")
    stream.assert_in_sync()


def test_last_subscribers_that_are_dropped_at_once_leave_their_position(sandbox: Sandbox, stream: Stream) -> None:
    stream.replicate(KV)
    destination = stream.destination
    stream.source.execute("INSERT INTO kv VALUES (1, 1)")
    stream.sync()
    stream.stop("apply")
    destination.call("apply_adm.create_apply", "apply_queue", "second_apply")
    reached = destination.value("SELECT min(scn) FROM streams_catalog.subscription")
    first, second = sandbox.session(destination), sandbox.session(destination)
    pid = second.value("SELECT pg_backend_pid()")
    first.run("BEGIN", "SELECT apply_adm.drop_apply('the_apply')")
    with ThreadPoolExecutor() as pool:
        dropping = pool.submit(second.call, "apply_adm.drop_apply", "second_apply")
        wait_until(lambda: dropping.done() or destination.value("SELECT pg_blocking_pids(%s)", pid), "the second drop")
        first.execute("COMMIT")
        dropping.result()
    assert destination.value("SELECT floor_scn >= %s FROM streams_catalog.lane", reached)

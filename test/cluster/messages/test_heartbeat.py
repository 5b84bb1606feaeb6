"""The heartbeat passes every hop, whatever the rules."""

from harness import Database, Sandbox, Stream
from harness.samples import KV


def wait_for_fresh_beat(database: Database, source_name: str) -> None:
    now = database.value("SELECT clock_timestamp()")
    database.wait_for("""SELECT beat_time > %s AND lag >= '0' FROM dba_streams_heartbeat
                         WHERE source_database = upper(%s)""", now, source_name)


def test_beat_passes_a_forwarding_database(sandbox: Sandbox, stream: Stream) -> None:
    source, destination, middle = stream.source, stream.destination, sandbox.database("destination")
    stream.create_tables(KV)
    stream.create_queues()
    middle.call("streams_adm.set_up_queue")
    source.call("streams_adm.create_database_link", "middle", middle.conninfo)
    middle.call("streams_adm.create_database_link", "last", destination.conninfo)
    stream.add_rules("capture", "table", "kv")
    stream.add_rules("apply", "table", "kv")
    stream.add_rules("apply", "global", inclusion_rule=False)
    source.call("streams_adm.add_table_propagation_rules", "kv", "hop", "capture_queue", "streams_queue@middle")
    middle.call("propagation_adm.create_propagation", "hop", "streams_queue", "apply_queue", "last")
    source.call("streams_adm.add_heartbeat", "the_capture", "100 ms")
    stream.start("capture", "apply")

    for database in (middle, destination):
        wait_for_fresh_beat(database, stream.source_name)
    assert source.rows("TABLE dba_streams_heartbeat") == []
    source.wait_for("SELECT applied_scn > %s FROM dba_capture", stream.scn())

    stream.stop("apply")
    destination.wait_for("SELECT lag > arrival_time - beat_time + '200 ms' FROM dba_streams_heartbeat")
    stream.start("apply")
    source.call("streams_adm.remove_heartbeat", "the_capture")
    for database in (middle, destination):
        database.wait_for("SELECT NOT EXISTS (TABLE dba_streams_heartbeat)")


def test_beats_do_not_loop(stream: Stream) -> None:
    stream.create_tables(KV)
    sides = [(stream.source, "north"), (stream.destination, "south")]
    pairs = list(zip(sides, reversed(sides)))
    for database, name in sides:
        database.call("streams_adm.set_global_name", name)
        database.call("streams_adm.set_up_queue")
    for (database, _), (peer, peer_name) in pairs:
        database.call("streams_adm.create_database_link", peer_name, peer.conninfo)
        database.call("streams_adm.add_global_rules", "capture", "outgoing", include_tagged_lcr=True)
        database.call("apply_adm.create_apply", "streams_queue", "incoming", source_database=peer_name)
        database.call("propagation_adm.create_propagation", "to_peer", "streams_queue", "streams_queue", peer_name)
        database.run("SELECT capture_adm.start_capture('outgoing')", "SELECT apply_adm.start_apply('incoming')")
        database.call("streams_adm.add_heartbeat", "outgoing", "1 hour")
    for (database, _), (_, peer_name) in pairs:
        database.wait_for("SELECT EXISTS (TABLE dba_streams_heartbeat)")
        assert database.column("SELECT source_database FROM dba_streams_heartbeat") == [peer_name.upper()]
    for database, _ in sides * 2:
        database.call("streams_adm.wait_for_sync")
    for database, _ in sides:
        assert database.value("SELECT total_messages_enqueued FROM v$streams_capture") == 1

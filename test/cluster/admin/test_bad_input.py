"""Mistakes in the set-up get an error that names the object and the fix, and lose nothing."""

import pytest
from psycopg.conninfo import make_conninfo

from harness import Cluster, Sandbox, Stream
from harness.samples import KV

ADD_CAPTURE = "SELECT streams_adm.add_table_rules('kv', 'capture', 'the_capture', 'capture_queue')"

# Each call, and a word that its error must hold.
MISTAKES = {
    "capture_adm.start_capture('nobody')": "nobody",
    "capture_adm.stop_capture('the_propagation')": "the_propagation",
    "propagation_adm.drop_propagation('nobody')": "nobody",
    "apply_adm.start_apply('nobody')": "nobody",
    "capture_adm.create_capture('capture_queue', 'The_Capture')": "the_capture",
    "capture_adm.create_capture('no_queue', 'another')": "no_queue",
    "propagation_adm.create_propagation('another', 'capture_queue', 'apply_queue', 'no_link')": "no_link",
    "streams_adm.add_table_rules('kv', 'capturing', queue_name => 'capture_queue')": "capturing",
    "streams_adm.add_table_rules('cache', 'capture', 'the_capture', 'capture_queue')": "unlogged",
    "streams_adm.remove_queue('capture_queue')": "cascade",
    "streams_adm.wait_for_sync('nowhere')": "nowhere",
}


@pytest.mark.core
def test_refused_calls_leave_a_running_stream_alone(stream: Stream) -> None:
    stream.replicate(KV)
    stream.source.execute("CREATE UNLOGGED TABLE cache (id int PRIMARY KEY)")
    for key, (call, word) in enumerate(MISTAKES.items()):
        assert word in stream.source.refusal(f"SELECT {call}").lower(), call
        stream.source.execute("INSERT INTO kv VALUES (%s, 0)", key)
    stream.assert_in_sync()


def test_missing_destination_queue_is_reported_until_it_exists(stream: Stream) -> None:
    stream.create_tables(KV)
    stream.create_queues()
    stream.destination.call("streams_adm.remove_queue", "apply_queue")
    stream.add_rules("capture", "table", "kv")
    stream.create_propagation()
    stream.instantiate(["kv"])
    stream.start("capture")
    stream.source.execute("INSERT INTO kv VALUES (1, 1)")
    stream.wait_for_error("propagation", "APPLY_QUEUE")

    stream.destination.call("streams_adm.set_up_queue", queue_name="apply_queue")
    stream.add_rules("apply", "table", "kv")
    stream.start("apply", "propagation")
    stream.assert_in_sync()


def test_destination_without_the_extension_is_reported(sandbox: Sandbox, stream: Stream) -> None:
    stream.link_conninfo = sandbox.database("destination", extension=False).conninfo
    stream.create_tables(KV)
    stream.configure(["kv"])
    stream.start("capture")
    assert "pg_streams" in stream.wait_for_error("propagation")


def test_link_password_shows_nowhere(sandbox: Sandbox, stream: Stream) -> None:
    password = "plum-orchard-7"
    proxy = sandbox.proxy(stream)
    stream.link_conninfo = make_conninfo(proxy.conninfo, password=password)
    stream.replicate(KV)
    proxy.refuse()
    stream.source.execute("INSERT INTO kv VALUES (1, 1)")
    stream.wait_for_error("propagation")

    shown = [stream.source.rows(f"TABLE {view}") for view in ("dba_propagation", "dba_db_links", "pg_stat_activity")]
    assert password not in f"{shown} {stream.source.server.log.text()} {stream.destination.server.log.text()}"


def test_wal_level_too_low(sandbox: Sandbox) -> None:
    stream = sandbox.own_stream(source={"wal_level": "replica"}, destination={"wal_level": "replica"})
    stream.create_tables(KV)
    stream.source.call("streams_adm.set_up_queue", queue_name="capture_queue")
    assert "wal_level = logical" in stream.source.refusal(ADD_CAPTURE).replace("'", "")

    # Only a server that captures needs it.
    stream.source.server.restart(settings={"wal_level": "logical"})
    stream.set_up(["kv"])
    stream.source.execute("INSERT INTO kv VALUES (1, 1)")
    stream.assert_in_sync()


@pytest.mark.core
def test_output_plugin_not_listed(sandbox: Sandbox, cluster: Cluster) -> None:
    if not cluster.installation.has_setting("output_plugin_libraries"):
        pytest.skip("this server lets any output plugin run")
    unlisted, listed = {"output_plugin_libraries": "pgoutput"}, {"output_plugin_libraries": "pgoutput, pg_streams"}
    stream = sandbox.own_stream(source=unlisted)
    stream.create_tables(KV)
    stream.source.call("streams_adm.set_up_queue", queue_name="capture_queue")
    assert "output_plugin_libraries = 'pgoutput, pg_streams'" in stream.source.refusal(ADD_CAPTURE)

    stream.source.server.reload(listed)
    stream.set_up(["kv"])
    stream.source.server.restart(settings=unlisted)
    stream.source.execute("INSERT INTO kv VALUES (1, 1)")
    stream.wait_for_error("capture", "output_plugin_libraries")

    stream.source.server.reload(listed)
    stream.start("capture")
    stream.assert_in_sync()


def test_library_not_preloaded(sandbox: Sandbox) -> None:
    database = sandbox.server("source", {"shared_preload_libraries": ""}).database(extension=False)
    with database:
        assert "shared_preload_libraries" in database.refusal(
            "CREATE EXTENSION pg_streams; SELECT streams_adm.set_up_queue()")


def test_no_replication_slots(sandbox: Sandbox) -> None:
    stream = sandbox.own_stream(source={"max_replication_slots": 0})
    stream.create_tables(KV)
    stream.create_queues()
    assert "max_replication_slots" in stream.source.refusal(ADD_CAPTURE)

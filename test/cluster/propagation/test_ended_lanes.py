"""A destination closes the lanes of captures that are gone, once their changes are applied."""

from harness import Database, Sandbox, Stream
from harness.one_call import OneCall
from harness.samples import KV


def wait_for_open_lanes(database: Database, count: int) -> None:
    database.wait_for("SELECT count(*) = %s FROM streams_catalog.lanes()", count)


def test_lost_source_leaves_no_status_row(sandbox: Sandbox, destination: Database) -> None:
    stream = OneCall(sandbox.server("source").database(), destination)
    stream.source.run(KV, "INSERT INTO kv VALUES (1, 1)")
    stream.maintain("tables", "kv")
    stream.assert_in_sync()
    standby = sandbox.standby(stream.source.server)
    stream.source.server.stop("immediate")
    standby.promote()

    with Database(standby, stream.source.name) as stream.source:
        stream.source.run("SELECT streams_adm.remove_streams_configuration()", "INSERT INTO kv VALUES (2, 2)")
        destination.execute("TRUNCATE kv")
        stream.maintain("tables", "kv")
        stream.assert_in_sync()
        destination.wait_for("SELECT array_agg(status) = '{OK}' FROM dba_streams_status")
        wait_for_open_lanes(destination, 1)


def test_dropped_capture_is_applied_to_its_end_and_then_closed_at_every_hop(stream: Stream) -> None:
    source, destination = stream.source, stream.destination
    stream.replicate(KV)
    destination.call("streams_adm.set_up_queue", queue_name="next_queue")
    destination.call("propagation_adm.create_propagation", "onward", "apply_queue", "next_queue")
    destination.call("apply_adm.create_apply", "next_queue", "next_apply")
    destination.call("streams_adm.add_global_rules", "apply", "next_apply", "next_queue", inclusion_rule=False)
    destination.call("apply_adm.start_apply", "next_apply")
    stream.sync()
    stream.stop("apply")
    source.execute("INSERT INTO kv VALUES (1, 1)")
    scn = stream.scn()
    source.call("streams_catalog.request_mark", scn)
    destination.wait_for("SELECT min(enqueued_scn) >= %s FROM streams_catalog.lanes()", scn)

    stream.stop("capture")
    source.call("capture_adm.drop_capture", "the_capture")
    stream.add_rules("capture", "table", "kv")
    stream.start("capture")
    wait_for_open_lanes(destination, 4)
    stream.start("apply")
    wait_for_open_lanes(destination, 2)
    assert destination.rows("TABLE kv") == [(1, 1)]

    stream.instantiate(["kv"])
    source.execute("INSERT INTO kv VALUES (2, 2)")
    stream.assert_in_sync()
    destination.wait_for("SELECT array_agg(status) = '{OK,OK,OK}' FROM dba_streams_status")


def test_lane_that_was_closed_by_mistake_goes_on_where_it_stood(sandbox: Sandbox, stream: Stream) -> None:
    stream.replicate(KV)
    stream.source.execute("INSERT INTO kv VALUES (1, 1)")
    stream.sync()
    stream.stop("propagation")
    stream.source.execute("INSERT INTO kv VALUES (2, 2)")

    namesake = sandbox.database("source")
    namesake.call("streams_adm.set_global_name", stream.source_name)
    namesake.call("streams_adm.set_up_queue")
    namesake.call("streams_adm.create_database_link", "east", stream.destination.conninfo)
    namesake.call("propagation_adm.create_propagation", "other", "streams_queue", "apply_queue", "east")
    wait_for_open_lanes(stream.destination, 0)

    stream.start("propagation")
    stream.assert_in_sync()

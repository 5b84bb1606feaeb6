"""remove_streams_configuration leaves no slot or worker behind, and a database that can be set up again."""

from harness import Stream, wait_until
from harness.samples import KV

EMPTIED = ("dba_capture", "dba_propagation", "dba_apply", "dba_apply_error", "dba_streams_rules", "dba_capture_builds",
           "dba_capture_prepared_tables", "dba_apply_instantiated_objects", "dba_apply_key_columns",
           "dba_queue_schedules", "dba_streams_heartbeat")


def test_nothing_is_left_but_queues_and_links(stream: Stream) -> None:
    stream.replicate(KV)
    stream.source.run("SELECT capture_adm.build()", "SELECT streams_adm.add_heartbeat('the_capture')")
    stream.destination.run("SELECT apply_adm.set_key_columns('kv', 'id')", "INSERT INTO kv VALUES (1, 1)")
    stream.source.execute("INSERT INTO kv VALUES (1, 1)")
    stream.wait_for_queued_error()

    for database in (stream.source, stream.destination):
        for _ in range(2):
            database.call("streams_adm.remove_streams_configuration")
        assert [view for view in EMPTIED if database.rows(f"TABLE {view}")] == []
        assert len(database.rows("TABLE dba_queues")) == 1
        wait_until(lambda: not database.slots() and not any(
            database.workers(role) for role in ("capture", "propagation", "apply", "manager")), "everything to end")
    assert len(stream.source.rows("TABLE dba_db_links")) == 1

    stream.source.call("streams_adm.drop_database_link", stream.destination_name)
    stream.set_up(["kv"])
    stream.source.execute("INSERT INTO kv VALUES (2, 2)")
    stream.assert_in_sync()

"""The limits on subscribers, routes and databases can be reached, and the step beyond each is refused by name."""

from contextlib import suppress

import pytest
from psycopg.errors import ConfigurationLimitExceeded

from harness import Database, Sandbox, Stream, wait_until
from harness.faults import fault, release
from harness.one_call import OneCall
from harness.samples import KV

ADD_APPLY = "SELECT apply_adm.create_apply('apply_queue', 'a' || n) FROM generate_series(%s::int, %s::int) AS n"
CONFIGURE = "SELECT streams_adm.set_up_queue(); SELECT apply_adm.create_apply('streams_queue', 'the_apply')"
ADD_QUEUES = "SELECT streams_adm.set_up_queue(queue_name => 'q' || n) FROM generate_series(1, %s::int) AS n"


def test_subscribers_of_a_queue(stream: Stream) -> None:
    stream.replicate(KV)
    stream.destination.execute(ADD_APPLY, 2, 64)
    assert "more than 64 subscribers" in stream.destination.refusal(ADD_APPLY, 65, 65)
    stream.destination.execute("SELECT apply_adm.drop_apply('a' || n) FROM generate_series(2, 64) AS n")
    stream.source.execute("INSERT INTO kv VALUES (1, 1)")
    stream.assert_in_sync()


def test_a_copy_is_no_subscriber(source: Database, destination: Database) -> None:
    source.execute(KV)
    call = OneCall(source, destination)
    with fault(source, "copy_after_snapshot", "wait"):
        call.maintain("tables", "kv")
    queue = source.value("SELECT name FROM dba_queues")
    try:
        source.execute(ADD_APPLY.replace("apply_queue", queue), 2, 64)
    finally:
        release(source, "copy_after_snapshot")
    assert "more than 64 subscribers" in source.refusal(ADD_APPLY.replace("apply_queue", queue), 65, 65)


@pytest.mark.slow
def test_queues_on_a_route(sandbox: Sandbox) -> None:
    with sandbox.server("source", {"max_worker_processes": 80}).database() as database:
        database.execute(KV)
        database.execute(ADD_QUEUES, 65)
        database.call("streams_adm.add_table_rules", "kv", "capture", "the_capture", "q1")
        database.execute("""SELECT propagation_adm.create_propagation('to_q' || n, 'q' || n - 1, 'q' || n)
                            FROM generate_series(2, 65) AS n""")
        database.call("capture_adm.start_capture", "the_capture")
        database.wait_for("SELECT error_message LIKE '%%more than 64 queues%%' FROM dba_propagation"
                          " WHERE propagation_name = 'TO_Q65'")
        assert database.column("SELECT propagation_name FROM dba_propagation WHERE error_message <> ''") == ["TO_Q65"]


def finds_a_place(database: Database) -> bool:
    with suppress(ConfigurationLimitExceeded):
        database.execute(CONFIGURE)
        return True
    return False


@pytest.mark.soak
def test_databases_of_a_server(sandbox: Sandbox) -> None:
    server = sandbox.server("source", {"max_worker_processes": 140})
    databases = [server.database() for _ in range(129)]
    for database in databases[:128]:
        with database:
            database.execute(CONFIGURE)
    with databases[128] as last:
        assert "at most 128 databases" in last.refusal(CONFIGURE)
        databases[0].drop()
        wait_until(lambda: finds_a_place(last), "the launcher to forget the dropped database")
        wait_until(lambda: last.workers("manager"), "the last database's manager")

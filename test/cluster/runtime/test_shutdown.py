"""Whatever our workers are waiting for, they never hold up DROP DATABASE or a fast shutdown."""

import pytest
from psycopg import sql

from harness import Proxy, Sandbox, Session, Stream, wait_until
from harness.faults import fault
from harness.samples import EVENTS, KV, event_transactions, insert_events

SMALL_QUEUE = {"pg_streams.pool_size": "1MB", "pg_streams.max_spill_size": "2MB"}


def assert_other_databases_can_be_dropped(stream: Stream) -> None:
    # Dropping waits until every process of the server has answered a signal.
    for server in (stream.source.server, stream.destination.server):
        passing = server.database(extension=False)
        passing.drop()
        assert passing.name not in server.admin.column("SELECT datname FROM pg_database")


def jam(sandbox: Sandbox, stream: Stream) -> Session:
    """Block the apply and fill both queues. Returns the session that holds the lock."""
    stream.replicate(EVENTS)
    holder = sandbox.session(stream.destination)
    holder.run("BEGIN", "LOCK events")
    stream.source.run(*event_transactions(megabytes=10))
    stream.destination.wait_until_blocked("apply")
    stream.source.wait_for("SELECT bool_or(paused) FROM streams_catalog.lanes()")
    return holder


def block_first_change(sandbox: Sandbox, stream: Stream) -> None:
    """Make the apply wait with a table's route written, and so with locks on the catalog."""
    stream.replicate(f"{EVENTS}; {KV}")
    holder = sandbox.session(stream.destination)
    holder.run("BEGIN", "INSERT INTO kv VALUES (1, 0)")
    stream.source.execute(f"{insert_events(1, 1)}; INSERT INTO kv VALUES (1, 1)")
    pid = stream.destination.wait_until_blocked("apply")
    assert stream.destination.rows(
        "SELECT mode FROM pg_locks WHERE pid = %s AND relation = 'streams_catalog.table_route'::regclass", pid)


def hang_connecting(sandbox: Sandbox, stream: Stream) -> Proxy:
    proxy = sandbox.proxy(stream)
    stream.replicate(KV)
    proxy.stall()
    connections = proxy.connections
    stream.source.execute("INSERT INTO kv VALUES (1, 1)")
    stream.source.call("pg_terminate_backend", stream.source.worker("propagation"))
    wait_until(lambda: proxy.connections > connections, "the propagation to connect again")
    return proxy


@pytest.mark.core
def test_drop_the_source_database(stream: Stream) -> None:
    stream.replicate(KV)
    assert_other_databases_can_be_dropped(stream)
    admin = stream.source.server.admin
    stream.source.close()
    admin.execute(sql.SQL("DROP DATABASE {}").format(sql.Identifier(stream.source.name)))
    assert admin.rows("SELECT slot_name FROM pg_replication_slots") == []
    wait_until(lambda: not stream.destination.workers("receiver"), "the receiver to end")


def test_drop_the_destination_database(stream: Stream) -> None:
    stream.replicate(KV)
    stream.destination.close()
    stream.destination.server.admin.execute(f"DROP DATABASE {stream.destination.name}")
    stream.source.execute("INSERT INTO kv VALUES (1, 1)")
    assert "does not exist" in stream.wait_for_error("propagation", stream.destination.name)


def test_drop_a_database_whose_manager_is_just_starting(sandbox: Sandbox) -> None:
    server = sandbox.server("source")
    with server.database() as controls, server.database() as doomed:
        with fault(controls, "manager_after_connect", "wait"):
            doomed.execute("SELECT streams_adm.set_up_queue(); SELECT apply_adm.create_apply('streams_queue', 'a')")
        doomed.worker("manager")
    server.admin.execute(f"DROP DATABASE {doomed.name}")
    assert doomed.name not in server.admin.column("SELECT datname FROM pg_database")


def test_refused_drop_leaves_the_stream_running(stream: Stream) -> None:
    stream.replicate(KV)
    assert "currently open database" in stream.source.refusal(f"DROP DATABASE {stream.source.name}")
    stream.source.execute("INSERT INTO kv VALUES (1, 1)")
    stream.assert_in_sync()


def test_drop_the_extension(stream: Stream) -> None:
    stream.replicate(KV)
    stream.source.execute("DROP EXTENSION pg_streams CASCADE")
    wait_until(lambda: not any(map(stream.source.workers, ("manager", "capture", "propagation"))), "the workers to end")
    wait_until(lambda: not stream.source.slots(), "the slot to go")


def test_drop_the_extension_while_the_apply_is_blocked(sandbox: Sandbox, stream: Stream) -> None:
    block_first_change(sandbox, stream)
    stream.destination.run("SET lock_timeout = '20s'", "DROP EXTENSION pg_streams CASCADE")
    wait_until(lambda: not any(map(stream.destination.workers, ("manager", "apply"))), "the workers to end")


def test_drop_of_the_extension_that_is_rolled_back(stream: Stream) -> None:
    stream.replicate(KV)
    stream.source.run("BEGIN", "DROP EXTENSION pg_streams CASCADE", "ROLLBACK", "INSERT INTO kv VALUES (1, 1)")
    stream.assert_in_sync()


def test_drop_an_apply_that_is_blocked(sandbox: Sandbox, stream: Stream) -> None:
    block_first_change(sandbox, stream)
    stream.destination.run("SET lock_timeout = '20s'", "SELECT apply_adm.drop_apply('the_apply')")
    wait_until(lambda: not stream.destination.workers("apply"), "the worker to end")
    assert stream.destination.rows("TABLE events") == []


@pytest.mark.parametrize("side", ["source", pytest.param("destination", marks=pytest.mark.core)])
def test_with_a_blocked_apply_and_full_queues(sandbox: Sandbox, side: str) -> None:
    stream = sandbox.own_stream(SMALL_QUEUE, SMALL_QUEUE)
    holder = jam(sandbox, stream)
    assert_other_databases_can_be_dropped(stream)
    (stream.source if side == "source" else stream.destination).server.restart("fast")
    holder.close()
    stream.assert_in_sync()


def test_while_connecting_to_a_silent_peer(sandbox: Sandbox) -> None:
    stream = sandbox.own_stream()
    proxy = hang_connecting(sandbox, stream)
    assert_other_databases_can_be_dropped(stream)
    stream.source.server.restart("fast")
    proxy.resume()
    stream.assert_in_sync()

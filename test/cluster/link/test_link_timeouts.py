"""Every use of a link gives up on a network that is silent, and none on a far end that is busy."""

import select
import socket
from concurrent.futures import ThreadPoolExecutor

import pytest
from psycopg.conninfo import make_conninfo

from harness import Database, Proxy, Sandbox, Stream
from harness.faults import fault, release
from harness.one_call import OneCall
from harness.paused_copy import BIG, SMALL, maintain, paused_in_mid_table
from harness.samples import KV

SILENCE = "for 1 seconds"


def shorten_timeout(source: Database) -> None:
    source.execute("""SELECT propagation_adm.set_parameter(propagation_name, 'network_timeout', '1')
                      FROM dba_propagation""")


def wait_for_copy_trouble(source: Database, text: str) -> None:
    source.wait_for("SELECT bool_or(strpos(i::text, %s) > 0) FROM dba_streams_instantiation AS i", text)


def wait_until_one_statement_has_run_long(database: Database, application: str) -> int:
    """Three times the time-out."""
    return int(database.wait_for("""
        SELECT min(pid) FROM pg_stat_activity WHERE application_name LIKE %s AND datname = current_database()
          AND state = 'active' AND query_start < now() - interval '3 s'""", application))


@pytest.mark.parametrize("new_connections_work", [False, True], ids=["relay", "connection"])
def test_a_copy_notices_a_stall(source: Database, destination: Database, new_connections_work: bool) -> None:
    source.execute(BIG)
    with Proxy(destination) as proxy:
        call = OneCall(source, destination, proxy.conninfo)
        with paused_in_mid_table(call, maintain("big")):
            shorten_timeout(source)
            if new_connections_work:
                proxy.stall_open_connections()
            else:
                proxy.stall()
        if not new_connections_work:
            wait_for_copy_trouble(source, SILENCE)
            proxy.resume()
        call.assert_in_sync()


def test_a_copy_and_a_comparison_wait_for_a_busy_far_end(sandbox: Sandbox, source: Database,
                                                         destination: Database) -> None:
    source.execute(SMALL)
    destination.execute("CREATE TABLE small (id int PRIMARY KEY, v int)")
    call, holder = OneCall(source, destination), sandbox.session(destination)
    with fault(source, "copy_after_range_read", "wait"):
        call.maintain("tables", "small")
    shorten_timeout(source)
    source.call("comparison.create_comparison", "c", "public", "small", call.LINK)
    holder.run("BEGIN", "LOCK small")
    release(source, "copy_after_range_read")
    with ThreadPoolExecutor() as pool:
        comparison = pool.submit(sandbox.session(source).value, "SELECT scan_id FROM comparison.compare('c')")
        wait_until_one_statement_has_run_long(destination, "pg_streams copy")
        assert destination.value("""SELECT count(*) FROM pg_stat_activity WHERE datname = current_database()
                                    AND application_name = 'pg_streams copy' AND wait_event_type = 'Lock'""") == 1
        holder.execute("COMMIT")
        assert comparison.result()
    call.assert_in_sync()


def test_calls_notice_a_stall(sandbox: Sandbox, stream: Stream) -> None:
    proxy = sandbox.proxy(stream)
    stream.replicate(KV)
    stream.source.call("comparison.create_comparison", "c", "public", "kv", stream.destination_name)
    stream.stop("propagation")
    shorten_timeout(stream.source)
    holder = sandbox.session(stream.destination)
    holder.run("BEGIN", "LOCK kv")
    with ThreadPoolExecutor() as pool:
        refusal = pool.submit(sandbox.session(stream.source).refusal, "SELECT comparison.compare('c')")
        wait_until_one_statement_has_run_long(stream.destination, "pg_streams comparison")
        proxy.stall()
        assert SILENCE in refusal.result()
    assert SILENCE in stream.source.refusal("SELECT streams_adm.measure_link(%s)", stream.destination_name)
    stream.start("propagation")
    assert SILENCE in stream.source.refusal("SELECT streams_adm.wait_for_sync(timeout => '1 s')")


@pytest.mark.slow
def test_pg_dump_waits_for_a_lock_and_notices_a_stall(sandbox: Sandbox, source: Database,
                                                      destination: Database) -> None:
    source.execute(SMALL)
    call, holder = OneCall(source, destination), sandbox.session(source)
    with Proxy(source) as proxy:
        source.call("streams_adm.create_database_link", "self", proxy.conninfo)
        with fault(source, "copy_after_snapshot", "wait"):
            # The copy's snapshot waits for this transaction, and so sees the shorter time-out.
            holder.run("BEGIN", "SELECT pg_current_xact_id()")
            call.maintain("tables", "small", source_database="self")
            shorten_timeout(source)
            holder.execute("COMMIT")
        holder.run("BEGIN", "LOCK pg_ts_parser")
        release(source, "copy_after_snapshot")
        wait_until_one_statement_has_run_long(source, "pg_streams pg_dump%")
        proxy.stall_open_connections()
        holder.execute("ROLLBACK")
        call.assert_in_sync()


@pytest.mark.core
def test_a_link_overrides_the_far_end_s_time_limits(stream: Stream) -> None:
    stream.create_queues()
    limits = stream.destination.column("""
        SELECT name FROM pg_settings WHERE name IN ('statement_timeout', 'lock_timeout', 'transaction_timeout',
                                                    'idle_session_timeout', 'idle_in_transaction_session_timeout')""")
    for limit in limits:
        stream.destination.execute(f"ALTER DATABASE {stream.destination.name} SET {limit} = '1h'")
    assert stream.source.value(
        "SELECT streams_catalog.query_link(server_id, 'postgres', %s, %s::text) FROM streams_catalog.link",
        "SELECT count(*) FROM unnest($1::text[]) AS name WHERE current_setting(name) = '0'", limits) == str(len(limits))


def test_each_address_of_a_host_gets_the_connect_timeout(sandbox: Sandbox, monkeypatch: pytest.MonkeyPatch) -> None:
    destination = sandbox.database("destination")
    hosts = destination.server.data.with_suffix(".hosts")
    hosts.write_text("127.0.0.2 twofold.test\n127.0.0.1 twofold.test\n")
    with monkeypatch.context() as environment:
        environment.setenv("LD_PRELOAD", "libnss_wrapper.so")
        environment.setenv("NSS_WRAPPER_HOSTS", str(hosts))
        server = sandbox.server("source")
    with server.database() as source, socket.create_server(("127.0.0.2", destination.server.port)) as silent:
        source.call("streams_adm.create_database_link", "east",
                    make_conninfo(destination.conninfo, host="twofold.test", connect_timeout=2))
        assert source.value("""SELECT streams_catalog.query_link(server_id, 'postgres', 'SELECT current_database()',
                                                                 VARIADIC '{}')
                               FROM streams_catalog.link""") == destination.name
        assert select.select([silent], [], [], 0)[0], "the silent address was not tried"

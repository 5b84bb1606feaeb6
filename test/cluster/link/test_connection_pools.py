"""A link and an application that share a pool of connections."""

from contextlib import ExitStack

import pytest

from harness import Database, Stream, assert_same_contents
from harness.one_call import OneCall
from harness.pgbouncer import PgBouncer, PoolMode
from harness.samples import KV

SESSION_STATE = """
    SELECT streams.get_tag(), ARRAY(SELECT name FROM pg_prepared_statements WHERE statement !~ 'get_tag'),
           ARRAY(SELECT name FROM pg_settings WHERE source = 'session' AND name <> 'application_name')"""
CLEAN: tuple[object, ...] = (None, [], [])


@pytest.mark.core
def test_discard_all_ends_a_tag_and_a_receiver(stream: Stream) -> None:
    stream.replicate(KV)
    stream.source.run(r"SELECT streams.set_tag('\x17')", "DISCARD PLANS")
    assert stream.source.call("streams.get_tag") == b"\x17"
    stream.source.run("DISCARD ALL", "INSERT INTO kv VALUES (1, 1)")
    assert stream.source.call("streams.get_tag") is None
    stream.assert_in_sync()

    stream.stop("propagation")
    lane = stream.destination.value("""
        SELECT lane_id FROM streams_catalog.lane, streams_catalog.attach_receiver(lane_id, incarnation, sender)""")
    stream.destination.execute("DISCARD ALL")
    assert "not attached" in stream.destination.refusal("SELECT streams_catalog.receive(%s, 0, '', 0)", lane)


@pytest.mark.parametrize("reset", ["DISCARD ALL", ""], ids=["default", "no_reset_query"])
def test_a_session_pool_carries_a_stream_and_passes_nothing_on(source: Database, destination: Database,
                                                               reset: str) -> None:
    source.execute(f"{KV} INSERT INTO kv SELECT g, g FROM generate_series(1, 100) g")
    with PgBouncer(destination, "session", server_reset_query=reset) as pool, ExitStack() as clients:
        call = OneCall(source, destination, pool.conninfo)
        destination.call("streams_adm.create_database_link", "back", source.conninfo)
        call.maintain("tables", "kv", bi_directional=True)
        call.sync()
        source.execute("UPDATE kv SET v = -v")
        call.assert_in_sync()
        source.call("comparison.create_comparison", "c", "public", "kv", call.LINK)
        assert source.value("SELECT consistent FROM comparison.compare('c')")

        # Together they take every backend that the link has given back.
        for key in range(101, 113):
            client = clients.enter_context(pool.session())
            client.execute("INSERT INTO kv VALUES (%s, 0)", key)
            assert client.rows(SESSION_STATE) == [CLEAN]
        destination.call("streams_adm.wait_for_sync")
        assert_same_contents(source, destination, ["kv"])


@pytest.mark.parametrize("mode, settings", [
    ("transaction", {}), ("transaction", {"server_round_robin": 1}), ("transaction", {"default_pool_size": 1}),
    ("statement", {}),
], ids=["transaction", "round_robin", "one_backend", "statement"])
def test_a_pool_that_shares_backends_is_refused(stream: Stream, mode: PoolMode, settings: dict[str, int]) -> None:
    source, destination = stream.source, stream.destination
    stream.create_tables(KV)
    with PgBouncer(destination, mode, **settings) as pool, pool.session() as one, pool.session() as other:
        if "server_round_robin" in settings:
            one.execute("BEGIN")
            other.execute("SELECT")
            one.execute("COMMIT")
        refusal = OneCall(source, destination, pool.conninfo).refusal("tables", "kv")
        assert "leads to a connection pool" in refusal and "pool_mode = session" in refusal
        assert source.rows("TABLE dba_capture") == []

        stream.link_conninfo = pool.conninfo
        stream.configure(["kv"])
        stream.wait_for_error("propagation", "leads to a connection pool")
        for client in (one, other, one):
            assert client.rows(SESSION_STATE) == [CLEAN]

    with PgBouncer(destination, "session") as pool:
        port = pool.conninfo.partition("port=")[2].split()[0]
        source.execute("""ALTER SERVER "EAST.EXAMPLE.COM" OPTIONS (SET port %s)""", port)
        stream.instantiate(["kv"])
        stream.start("capture", "propagation", "apply")
        source.execute("INSERT INTO kv VALUES (1, 1)")
        stream.assert_in_sync()

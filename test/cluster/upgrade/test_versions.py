"""Streams between major versions, pg_upgrade of either end, and the extension's own version."""

from typing import Iterator

import pytest

from harness import Cluster, Database, Sandbox, Stream, wait_until
from harness.installation import MAJOR, NEWEST_MAJOR, REPOSITORY
from harness.samples import KV

TYPED = """CREATE TYPE mood AS ENUM ('sad', 'glad');
           CREATE TABLE typed (id int PRIMARY KEY, n numeric, t timestamptz, i interval, j jsonb, a text[], m mood,
                               r int4range, u uuid, b bytea)"""
TYPED_ROW = """INSERT INTO typed SELECT %s, 1.50, now(), '1 mon 2 s', '{"a": [1]}', '{x,NULL}', 'glad', '[1,9)',
                                        gen_random_uuid(), string_agg(uuid_send(gen_random_uuid()), '')
               FROM generate_series(1, 1000)"""


@pytest.fixture(scope="module")
def newest() -> Iterator[Cluster]:
    assert MAJOR < NEWEST_MAJOR, "these tests start from an older version"
    with Cluster(major=NEWEST_MAJOR) as cluster:
        yield cluster


def upgraded(database: Database, sandbox: Sandbox, newest: Cluster) -> Database:
    # 15.20 gives every new column an option that the older 18.6 refuses, with or without this extension.
    database.run("SET default_transaction_read_only = off",
                 "UPDATE pg_attribute SET attoptions = NULL WHERE attoptions::text ~ '^{pg_attver=[0-9]+}$'")
    return Database(sandbox.keep(newest.upgrade(database.server)), database.name)


@pytest.mark.versions
@pytest.mark.parametrize("direction", ["to the newest", "from the newest"])
def test_stream_between_versions(sandbox: Sandbox, newest: Cluster, direction: str) -> None:
    with sandbox.server("old").database() as old, sandbox.keep(newest.server("new")).database() as new:
        stream = Stream(old, new) if direction == "to the newest" else Stream(new, old)
        stream.replicate(TYPED)
        for key in range(3):
            stream.source.execute(TYPED_ROW, key)
        stream.source.run("UPDATE typed SET n = n + 1 WHERE id = 1", "DELETE FROM typed WHERE id = 2")
        stream.assert_in_sync()


@pytest.mark.versions
def test_pg_upgrade_of_the_destination_and_then_the_source(sandbox: Sandbox, newest: Cluster) -> None:
    stream = sandbox.own_stream()
    proxy = sandbox.proxy(stream)
    stream.replicate(KV + TYPED)
    stream.source.execute(TYPED_ROW, 1)

    stream.source.execute("INSERT INTO kv VALUES (1, 1)")
    stream.destination = upgraded(stream.destination, sandbox, newest)
    proxy.redirect(stream.destination)
    stream.destination.call("streams_adm.adopt_configuration")
    stream.start("propagation")
    stream.assert_in_sync()

    stream.source.execute("INSERT INTO kv VALUES (2, 2)")
    stream.source.call("streams_adm.prepare_upgrade")
    stream.source = upgraded(stream.source, sandbox, newest)
    assert "read-only" in stream.source.refusal("INSERT INTO kv VALUES (3, 3)")
    stream.source.run("SET default_transaction_read_only = off", "SELECT streams_adm.adopt_configuration()")
    stream.sync()
    stream.source.close()
    stream.source.run("INSERT INTO kv VALUES (3, 3)", "UPDATE typed SET n = 2")
    stream.assert_in_sync()

    stream.source.server.restart("immediate")
    stream.source.execute("INSERT INTO kv VALUES (4, 4)")
    stream.assert_in_sync()


def test_upgrade_that_is_called_off(sandbox: Sandbox, stream: Stream) -> None:
    stream.replicate(KV)
    with stream.source.session() as other:
        assert str(other.value("SELECT pg_backend_pid()")) in stream.source.refusal(
            "SELECT streams_adm.prepare_upgrade()")
    stream.source.wait_for("""SELECT count(*) = 1 FROM pg_stat_activity
                              WHERE datname = current_database() AND backend_type = 'client backend'""")
    stream.source.run("INSERT INTO kv VALUES (1, 1)", "SELECT streams_adm.prepare_upgrade()")
    assert stream.destination.rows("TABLE kv") == [(1, 1)]
    assert stream.statuses() == ["DISABLED", "DISABLED", "ENABLED"]
    with stream.source.session() as late:
        assert "read-only" in late.refusal("INSERT INTO kv VALUES (2, 2)")

    stream.source.call("streams_adm.adopt_configuration")
    sandbox.session(stream.source).execute("INSERT INTO kv VALUES (2, 2)")
    stream.assert_in_sync()


def test_library_that_does_not_match_the_sql_says_so(sandbox: Sandbox) -> None:
    stream = sandbox.own_stream()
    stream.replicate(KV)
    source, server = stream.source, stream.source.server
    current = source.value("SELECT extversion FROM pg_extension WHERE extname = 'pg_streams'")
    assert f"default_version = '{current}'" in (REPOSITORY / "control" / "pg_streams.control").read_text()

    source.execute("UPDATE pg_extension SET extversion = '0.9' WHERE extname = 'pg_streams'")
    server.restart()
    source.execute("INSERT INTO kv VALUES (1, 1)")
    for call in ("capture_adm.stop_capture('the_capture')", "streams.set_tag('a')",
                 """streams.execute_lcr(jsonb_populate_record(NULL::streams.lcr, '{"command_type": "TRUNCATE"}'))"""):
        refusal = source.refusal(f"SELECT {call}")
        assert "0.9" in refusal and "ALTER EXTENSION pg_streams UPDATE" in refusal, call
    assert source.call("streams.get_tag") is None
    wait_until(lambda: "has version 0.9" in server.log.text() and source.workers("manager"), "the manager's warning")
    assert source.workers("capture") == []

    script = server.installation.sharedir / "extension" / f"pg_streams--0.9--{current}.sql"
    script.write_text("")
    source.execute("ALTER EXTENSION pg_streams UPDATE")
    stream.assert_in_sync()

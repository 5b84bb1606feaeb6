"""Memory stays bounded whatever the size of a transaction or a row."""

from contextlib import contextmanager
from typing import Iterator

import pytest

from harness import Database, MemoryWatch, Sandbox, Session, Stream, assert_same_contents, wait_until
from harness.server import Settings

MEGABYTE = 1 << 20
SMALL: Settings = {"pg_streams.pool_size": "1MB", "logical_decoding_work_mem": "4MB"}
TABLE = "CREATE TABLE t (id int PRIMARY KEY, n int, body text); ALTER TABLE t ALTER body SET STORAGE EXTERNAL"


@contextmanager
def patient_session(database: Database) -> Iterator[Session]:
    """A session with no time limit, whose process, and so its memory, has gone when the block ends."""
    with database.session() as session:
        pid = session.value("SELECT pg_backend_pid()")
        session.execute("SET statement_timeout = 0")
        yield session
    wait_until(lambda: pid not in database.server.children(), "the session's process to end")


def replicate_within(stream: Stream, statement: str, limit_megabytes: int) -> None:
    # The memory of the writer and of the comparison is not ours, so they run outside the watch.
    stream.stop("capture")
    with patient_session(stream.source) as writer:
        writer.execute(statement)

    servers = stream.source.server, stream.destination.server
    with patient_session(stream.source) as waiter, MemoryWatch(*servers) as watch:
        stream.start("capture")
        waiter.call("streams_adm.wait_for_sync", timeout="15 min")
    watch.assert_below(limit_megabytes * MEGABYTE)

    with patient_session(stream.source) as expected, patient_session(stream.destination) as actual:
        assert_same_contents(expected, actual, ["t"], columns="id, n, md5(body)")


@pytest.mark.slow
@pytest.mark.parametrize("megabytes, limit_megabytes, settings", [
    pytest.param(100, 64, SMALL, id="100MB"), pytest.param(2048, 256, {}, id="2GB", marks=pytest.mark.soak)])
def test_large_transaction(sandbox: Sandbox, megabytes: int, limit_megabytes: int, settings: Settings) -> None:
    stream = sandbox.own_stream(settings, settings)
    stream.replicate(TABLE)
    replicate_within(stream, f"""INSERT INTO t SELECT id, 0, repeat(md5(id::text), 32)
                                 FROM generate_series(1, {megabytes * 1024}) id""", limit_megabytes)


@pytest.mark.parametrize("megabytes, settings", [
    pytest.param(12, SMALL, id="12MB", marks=pytest.mark.core),
    pytest.param(160, {}, id="160MB", marks=pytest.mark.soak)])
def test_row_larger_than_the_pool(sandbox: Sandbox, megabytes: int, settings: Settings) -> None:
    stream = sandbox.own_stream(settings, settings)
    stream.replicate(TABLE)
    body = f"(SELECT string_agg(repeat(md5(part::text), 32), '') FROM generate_series(1, {megabytes * 1024}) part)"
    replicate_within(stream, f"INSERT INTO t VALUES (1, 0, 'before'), (2, 0, {body}), (3, 0, 'after')", 256 + megabytes)
    replicate_within(stream, "UPDATE t SET n = 1", 256 + megabytes)


@pytest.mark.soak
def test_transaction_with_very_many_subtransactions(sandbox: Sandbox) -> None:
    stream = sandbox.own_stream()
    stream.replicate(TABLE)
    replicate_within(stream, """DO $$ BEGIN
        FOR key IN 1..100000 LOOP
            BEGIN
                INSERT INTO t VALUES (key, 0, repeat('x', 1000));
                PERFORM 1 / (key % 100);
            EXCEPTION WHEN division_by_zero THEN NULL;
            END;
        END LOOP; END $$""", 256)

"""A failing transaction reaches the error queue once and whole, whatever its size and whatever fails meanwhile."""

import pytest

from harness import Sandbox
from harness.error_queue import MODEST_KV, go_on_after_errors, queued
from harness.faults import Action, fault, release
from harness.memory import MemoryWatch
from harness.samples import EVENTS, KV, insert_events

QUEUING = "apply_while_queuing_error"


@pytest.mark.parametrize("action", ["error", "kill"])
def test_fault_while_queuing(sandbox: Sandbox, action: Action) -> None:
    stream = sandbox.own_stream()
    destination = stream.destination
    stream.replicate(KV + EVENTS, MODEST_KV + EVENTS)
    go_on_after_errors(stream)
    for key, point in enumerate([QUEUING, "apply_before_commit", "apply_after_commit"]):
        transaction = f"{insert_events(1, 400)}; INSERT INTO kv VALUES ({key}, 100)"
        if point == QUEUING:
            with fault(destination, point, action, skip=2):
                stream.source.execute(transaction)
        else:
            # The apply is held until it is sure that its next commit is the one that queues.
            with fault(destination, QUEUING, "wait"):
                stream.source.execute(transaction)
            with fault(destination, point, action):
                release(destination, QUEUING)
        assert len(queued(stream)) == key + 1

    assert destination.rows("TABLE events") == []
    assert destination.column("SELECT message_count FROM dba_apply_error") == [401] * 3
    assert destination.value("SELECT count(DISTINCT error_id) FROM streams_catalog.error_batch") == 3
    destination.execute("ALTER TABLE kv DROP CONSTRAINT modest")
    stream.retry_errors()
    stream.assert_in_sync()


def test_crash_neither_passes_an_error_nor_executes_half_of_it(sandbox: Sandbox) -> None:
    stream = sandbox.own_stream()
    destination = stream.destination
    stream.replicate(KV + EVENTS, MODEST_KV + EVENTS)
    with fault(destination, QUEUING, "wait"):
        stream.source.run("INSERT INTO events VALUES (1, 'queued'); INSERT INTO kv VALUES (1, 100)",
                          "INSERT INTO kv VALUES (2, 2)")
    with fault(destination, "apply_after_commit", "kill"):
        release(destination, QUEUING)
    assert "modest" in stream.wait_for_abort("apply")
    assert destination.rows("TABLE kv") == []

    destination.execute("ALTER TABLE kv DROP CONSTRAINT modest")
    sandbox.session(destination).run("BEGIN", "SELECT apply_adm.execute_all_errors()")
    destination.server.restart("immediate")
    assert destination.rows("TABLE events") == []
    stream.retry_errors()
    stream.assert_in_sync()


@pytest.mark.slow
@pytest.mark.parametrize("megabytes", [pytest.param(60, id="60MB"),
                                       pytest.param(1024, id="1GB", marks=pytest.mark.soak)])
def test_large_transaction_is_queued_and_retried_in_bounded_memory(sandbox: Sandbox, megabytes: int) -> None:
    rows = megabytes * 1024
    table = "CREATE TABLE t (id int PRIMARY KEY, body text);"
    stream = sandbox.own_stream()
    stream.replicate(table, f"{table} ALTER TABLE t ADD CONSTRAINT not_last CHECK (id < {rows})")
    for database in (stream.source, stream.destination):
        database.execute("SET statement_timeout = '30 min'")

    with MemoryWatch(stream.destination.server) as watch:
        stream.source.execute(f"INSERT INTO t SELECT id, repeat(md5(id::text), 32) FROM generate_series(1, {rows}) id")
        queued(stream, timeout=1800)
        assert stream.destination.rows("SELECT message_number, message_count FROM dba_apply_error") == [(rows, rows)]
        stream.destination.execute("ALTER TABLE t DROP CONSTRAINT not_last")
        stream.retry_errors()
    watch.assert_below(48 << 20)
    stream.assert_in_sync(columns="id, md5(body)")

"""The parameters that stop an apply, or have it pass over a transaction."""

import pytest

from harness import Stream, wait_until
from harness.backlog import backlog, commit_each, coordinator, messages_by_servers, set_apply_parameters
from harness.samples import EVENTS, insert_events

INSERT = "INSERT INTO events VALUES (n, repeat('x', 4000))"


def wait_for_stop(stream: Stream, parameter: str) -> None:
    wait_until(lambda: stream.view("apply")["status"] == "DISABLED", "the apply to stop")
    assert parameter in stream.view("apply")["error_message"]


def applied_ids(stream: Stream) -> list[int]:
    return stream.destination.column("SELECT id FROM events ORDER BY id")


@pytest.mark.parametrize("size", [1, 2000], ids=["small", "large"])
def test_maximum_scn(stream: Stream, size: int) -> None:
    stream.replicate(EVENTS)
    with backlog(stream):
        commit_each(stream, INSERT, 1500)
        stream.source.execute("SELECT pg_logical_emit_message(false, 'filler', '')")
        set_apply_parameters(stream, maximum_scn=stream.scn())
        stream.source.execute(insert_events(1501, 1500 + size))
    wait_for_stop(stream, "maximum_scn")
    assert applied_ids(stream) == list(range(1, 1501))
    set_apply_parameters(stream, maximum_scn=None)
    stream.start("apply")
    stream.assert_in_sync()


@pytest.mark.parametrize("limit", [3, 1501])
def test_transaction_limit(stream: Stream, limit: int) -> None:
    stream.replicate(EVENTS)
    with backlog(stream):
        commit_each(stream, INSERT, limit + 500)
        set_apply_parameters(stream, transaction_limit=limit, disable_on_limit="y")
    wait_for_stop(stream, "transaction_limit")
    assert applied_ids(stream) == list(range(1, limit + 1))
    set_apply_parameters(stream, transaction_limit=300, disable_on_limit="n")
    stream.start("apply")
    stream.assert_in_sync()
    stream.destination.wait_for("SELECT total_applied = 200 FROM v$streams_apply_coordinator")


def test_time_limit(stream: Stream) -> None:
    stream.replicate(EVENTS)
    set_apply_parameters(stream, disable_on_limit="y", time_limit=1)
    wait_for_stop(stream, "time_limit")


def test_ignore_transaction(stream: Stream) -> None:
    stream.replicate(EVENTS)
    with backlog(stream):
        for ignored in (insert_events(-1, -1), insert_events(-2, -2), insert_events(-12000, -3)):
            xid = stream.source.value(f"WITH done AS ({ignored}) SELECT txid_current()")
            set_apply_parameters(stream, ignore_transaction=xid)
            commit_each(stream, INSERT, 900)
    stream.sync()
    assert applied_ids(stream) == sorted(list(range(1, 901)) * 3)
    assert coordinator(stream)["total_ignored"] == 3
    assert messages_by_servers(stream) > 0

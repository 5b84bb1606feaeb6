"""Backlogs that are long enough for an apply to start its servers."""

from contextlib import contextmanager
from typing import Any, Iterator

from .stream import Stream

# Room for 16 servers.
MANY_WORKERS = {"max_worker_processes": 24}


def set_apply_parameters(stream: Stream, **values: object) -> None:
    for name, value in values.items():
        stream.destination.call("apply_adm.set_parameter", "the_apply", name, None if value is None else str(value))


def coordinator(stream: Stream) -> dict[str, Any]:
    return stream.destination.record("SELECT * FROM v$streams_apply_coordinator")


def messages_by_servers(stream: Stream) -> int:
    """What the servers have applied, as against the coordinator."""
    return int(stream.destination.value("""SELECT coalesce(sum(applied_messages), 0)
                                           FROM streams_catalog.apply_servers() WHERE server_id > 0"""))


def commit_each(stream: Stream, statement: str, count: int) -> None:
    """Run a statement at the source in a transaction of its own for each `n` from 1 to `count`."""
    stream.source.execute(f"DO $$ BEGIN FOR n IN 1..{count} LOOP {statement}; COMMIT; END LOOP; END $$")


def wait_for_arrival(stream: Stream) -> None:
    """Wait until the destination's queue has all that the source has committed. The apply must be held up."""
    scn = stream.scn()
    # It asks for a mark, which might otherwise be 10 s away.
    stream.source.refusal("SELECT streams_adm.wait_for_sync(timeout => '100 ms')")
    stream.destination.wait_for("SELECT bool_and(enqueued_scn >= %s) FROM streams_catalog.lanes()", scn)


@contextmanager
def backlog(stream: Stream, starts_apply: bool = True) -> Iterator[None]:
    """Have all that the block commits wait in the destination's queue, and then start the apply."""
    stream.stop("apply", "capture")
    stream.destination.wait_for("SELECT NOT EXISTS (SELECT FROM v$streams_apply_coordinator)")
    yield
    stream.start("capture")
    wait_for_arrival(stream)
    if starts_apply:
        stream.start("apply")

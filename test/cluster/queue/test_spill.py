"""A queue that outgrows its memory spills to disk, and then pauses its publisher."""

import pytest

from harness import Database, Sandbox, Stream
from harness.faults import fault, release
from harness.samples import EVENTS, event_transactions, insert_events

MEGABYTE = 1 << 20
SMALL_POOL = {"pg_streams.pool_size": "1MB"}
SMALL_SPILL = SMALL_POOL | {"pg_streams.max_spill_size": "4MB"}


def held(database: Database, what: str) -> int:
    return int(database.value(f"SELECT coalesce(sum({what}), 0) FROM streams_catalog.lanes()"))


def wait_until_disk_is_free(stream: Stream) -> None:
    for database in (stream.source, stream.destination):
        database.wait_for("""SELECT sum(spilled_bytes + stored_bytes) < 100000 AND NOT bool_or(paused)
                             FROM streams_catalog.lanes()""")


@pytest.mark.core
def test_source_spills_while_the_propagation_is_stopped(sandbox: Sandbox) -> None:
    stream = sandbox.own_stream(source=SMALL_POOL)
    stream.replicate(EVENTS)
    stream.stop("propagation")
    stream.source.run(*event_transactions(megabytes=10))
    stream.source.wait_for("SELECT sum(spilled_bytes) > %s FROM streams_catalog.lanes()", 8 * MEGABYTE)
    assert held(stream.source, "memory_bytes") <= MEGABYTE

    stream.start("propagation")
    stream.assert_in_sync()
    wait_until_disk_is_free(stream)


def test_capture_pauses_at_the_spill_limit_while_writers_go_on(sandbox: Sandbox) -> None:
    stream = sandbox.own_stream(source=SMALL_SPILL)
    stream.replicate(EVENTS)
    stream.stop("propagation")
    stream.source.run(*event_transactions(megabytes=12))
    stream.source.wait_for("SELECT bool_or(paused) FROM streams_catalog.lanes()")
    stream.source.execute(insert_events(-10, -1))
    assert held(stream.source, "spilled_bytes") < 6 * MEGABYTE
    assert (stream.view("capture")["status"], stream.view("capture")["error_message"]) == ("ENABLED", None)

    stream.start("propagation")
    stream.assert_in_sync()
    wait_until_disk_is_free(stream)


@pytest.mark.parametrize("settings", [{}, SMALL_POOL], ids=["by_age", "for_lack_of_memory"])
def test_destination_stores_what_a_stopped_apply_leaves(sandbox: Sandbox, settings: dict[str, str]) -> None:
    stream = sandbox.own_stream(destination=settings)
    stream.replicate(EVENTS)
    stream.stop("apply")
    stream.source.run(*event_transactions(megabytes=4))
    scn = stream.scn()
    # A later commit carries the position past `scn` without a wait for a progress mark.
    stream.source.execute(insert_events(-1, -1))
    stream.wait_for_acknowledgement(scn)
    assert held(stream.destination, "stored_bytes") > 3 * MEGABYTE

    # The source has let these changes go, so only the queue table can supply them.
    stream.source.server.stop("immediate")
    stream.destination.server.restart("immediate")
    stream.start("apply")
    stream.destination.wait_for("SELECT EXISTS (SELECT FROM events WHERE id = 3999)")
    stream.source.server.start()
    stream.assert_in_sync()
    wait_until_disk_is_free(stream)


def test_full_destination_holds_back_the_source_without_an_error(sandbox: Sandbox) -> None:
    stream = sandbox.own_stream(source=SMALL_SPILL, destination=SMALL_SPILL)
    stream.replicate(EVENTS)
    stream.stop("apply")
    stream.source.run(*event_transactions(megabytes=16))
    stream.destination.wait_for("SELECT sum(stored_bytes) > %s FROM streams_catalog.lanes()", 2 * MEGABYTE)
    stream.source.wait_for("SELECT bool_or(paused) FROM streams_catalog.lanes()")
    assert held(stream.destination, "stored_bytes + spilled_bytes") < 6 * MEGABYTE
    assert (stream.view("propagation")["status"], stream.view("propagation")["error_message"]) == ("ENABLED", None)

    stream.start("apply")
    stream.assert_in_sync()
    wait_until_disk_is_free(stream)


@pytest.mark.slow
def test_transactions_larger_than_the_spill_limit_do_not_wait_for_themselves(sandbox: Sandbox) -> None:
    stream = sandbox.own_stream(source=SMALL_SPILL, destination=SMALL_SPILL)
    stream.replicate(EVENTS)
    stream.source.run(insert_events(1, 1), insert_events(2, 8000), insert_events(8001, 16000), insert_events(0, 0))
    stream.assert_in_sync()
    wait_until_disk_is_free(stream)


@pytest.mark.slow
@pytest.mark.parametrize("side", ["source", "destination"])
def test_crash_with_part_of_a_transaction_stored(sandbox: Sandbox, side: str) -> None:
    stream = sandbox.own_stream(source=SMALL_POOL, destination=SMALL_POOL)
    stream.replicate(EVENTS)
    stream.stop("apply")
    with fault(stream.destination, "receiver_before_enqueue", "wait", skip=12):
        stream.source.execute(insert_events(1, 20000))
    stream.destination.wait_for("SELECT sum(stored_bytes) > 0 FROM streams_catalog.lanes()")

    (stream.source if side == "source" else stream.destination).server.restart("immediate")
    release(stream.destination, "receiver_before_enqueue")
    stream.start("apply")
    stream.assert_in_sync()
    wait_until_disk_is_free(stream)

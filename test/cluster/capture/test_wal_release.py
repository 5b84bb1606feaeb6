"""A capture with nothing to send still lets the server recycle WAL and vacuum its catalogs."""

import pytest

from harness import Database, Sandbox, Stream, wait_until
from harness.samples import EVENTS, KV, insert_events
from harness.stream import STAGES, Stage


def write_noise(database: Database) -> tuple[str, int]:
    """Returns the end of the WAL that was written, and the transaction's id."""
    database.execute("BEGIN")
    xid = database.value("SELECT pg_current_xact_id()::xid::text::bigint")
    database.run(insert_events(1, 2000), "COMMIT")
    return database.value("SELECT pg_current_wal_lsn()"), xid


def slot_is_past(stream: Stream, lsn: str, xid: int) -> bool:
    return bool(stream.source.value("""
        SELECT confirmed_flush_lsn >= %s AND restart_lsn >= %s AND catalog_xmin::text::bigint > %s
        FROM pg_replication_slots WHERE database = current_database()""", lsn, lsn, xid))


def assert_released_on_request(stream: Stream, lsn: str, xid: int) -> None:
    def hurried() -> bool:
        # A slot's restart point moves only to a record of running transactions, which a checkpoint writes.
        stream.source.execute("CHECKPOINT")
        stream.sync()
        return slot_is_past(stream, lsn, xid)

    wait_until(hurried, "the slot to release its WAL")


def busy_neighbour(sandbox: Sandbox) -> Database:
    neighbour = sandbox.database("source", extension=False)
    neighbour.execute(EVENTS)
    return neighbour


@pytest.mark.slow
def test_idle_database(sandbox: Sandbox, stream: Stream) -> None:
    stream.replicate(KV)
    lsn, xid = write_noise(busy_neighbour(sandbox))
    stream.wait_for_acknowledgement(lsn)
    assert_released_on_request(stream, lsn, xid)


@pytest.mark.parametrize("stage", [pytest.param("capture", marks=pytest.mark.core), *STAGES[1:]])
def test_wholly_filtered_database(stream: Stream, stage: Stage) -> None:
    stream.replicate(KV + EVENTS)
    stream.add_rules(stage, "table", "events", inclusion_rule=False)
    assert_released_on_request(stream, *write_noise(stream.source))
    assert stream.destination.rows("TABLE events") == []


@pytest.mark.soak
@pytest.mark.parametrize("filtered", [False, True], ids=["idle", "filtered"])
def test_release_needs_no_help(sandbox: Sandbox, stream: Stream, filtered: bool) -> None:
    stream.create_tables(KV + EVENTS)
    stream.set_up(["kv"])
    lsn, xid = write_noise(stream.source if filtered else busy_neighbour(sandbox))
    wait_until(lambda: slot_is_past(stream, lsn, xid), "the slot to release its WAL", timeout=180)

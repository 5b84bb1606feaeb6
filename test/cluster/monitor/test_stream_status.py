"""dba_streams_status at both ends, and the alert queries of docs/guides/monitoring.md as they are printed."""

import re
from pathlib import Path
from typing import Any

import pytest

from harness import Database, Sandbox, Session, Stream, wait_until
from harness.fork import Fork
from harness.samples import EVENTS, KV, event_transactions, insert_events
from harness.stream import STAGES

PAGE = Path(__file__).parents[3] / "docs" / "guides" / "monitoring.md"
ALERTS = dict(re.findall(r"^### ([^\n]+)\n[^#`]*```sql\n(.*?)```", PAGE.read_text(), re.M | re.S))


def wait_for_status(database: Session, **wanted: object) -> dict[str, Any]:
    def matching() -> dict[str, Any]:
        row = database.record("TABLE dba_streams_status")
        seen.update(row)
        return row if wanted.items() <= row.items() else {}

    seen: dict[str, Any] = {}
    try:
        return wait_until(matching, f"the status {wanted}")
    finally:
        print(seen)


def alerts(database: Database) -> set[str]:
    """The alerts that fire, with one second in place of five minutes."""
    return {title for title, query in ALERTS.items() if database.rows(query.replace("> 300", "> 1"))}


def wait_for_alerts(database: Database, *titles: str) -> None:
    wait_until(lambda: alerts(database) >= set(titles), f"the alerts {titles}")


def wait_for_calm(stream: Stream) -> None:
    stream.assert_in_sync()
    for database in (stream.source, stream.destination):
        wait_for_status(database, status="OK", bottleneck=None, error_message=None)
        wait_until(lambda: not alerts(database), "the alerts to end")


@pytest.mark.slow
def test_names_the_stage_that_is_stopped(stream: Stream) -> None:
    stream.replicate(KV)
    assert len(ALERTS) == PAGE.read_text().count("```sql")
    common = {"source_database": "HQ.EXAMPLE.COM", "destination_database": "EAST.EXAMPLE.COM", "status": "OK",
              "propagation_name": "THE_PROPAGATION", "apply_name": "THE_APPLY", "apply_state": "RUNNING",
              "lag_seconds": 0, "queued_errors": 0}
    row = wait_for_status(stream.source, **common, capture_state="RUNNING", propagation_state="RUNNING")
    assert row["wal_held_bytes"] > 0
    wait_for_status(stream.destination, **common, capture_state="UNKNOWN", propagation_state="CONNECTED", lag_bytes=0,
                    wal_held_bytes=None)

    for number, stage in enumerate(STAGES):
        stream.stop(stage)
        stream.source.execute("INSERT INTO kv SELECT id, 0 FROM generate_series(%s, 3000, 3) id", number)
        wait_for_status(stream.source, status="STOPPED", bottleneck=stage.upper(), **{f"{stage}_state": "DISABLED"})
        stream.source.wait_for("SELECT lag_seconds > 1 AND lag_bytes > 50000 FROM dba_streams_status")
        wait_for_alerts(stream.source, "A stream needs a person", "A stream is behind")
        if stage == "propagation":
            wait_for_status(stream.destination, status="UNKNOWN", bottleneck="UPSTREAM", lag_seconds=None)
            wait_for_alerts(stream.destination, "The other end is out of reach")
        stream.start(stage)
        wait_for_calm(stream)


@pytest.mark.slow
def test_source_sees_an_apply_that_waits_or_fails(sandbox: Sandbox, stream: Stream) -> None:
    stream.replicate(KV, KV + "ALTER TABLE kv ADD CONSTRAINT small CHECK (v < 10)")
    blocker = sandbox.session(stream.destination)
    blocker.run("BEGIN", "LOCK kv")
    stream.source.execute("INSERT INTO kv VALUES (1, 99)")
    # The destination stores the change and acknowledges it, so the source's own queue shows no lag.
    stream.wait_for_acknowledgement(stream.scn())
    for database in (stream.source, stream.destination):
        wait_for_status(database, status="BEHIND", bottleneck="APPLY", apply_state="RUNNING")
    blocker.run("COMMIT")
    for database in (stream.source, stream.destination):
        row = wait_for_status(database, status="FAILED", bottleneck="APPLY", queued_errors=1)
        assert "small" in row["error_message"]
    wait_for_alerts(stream.destination, "A stream needs a person", "The health check finds an error")


def test_dead_link_gives_an_honest_answer(sandbox: Sandbox, stream: Stream) -> None:
    proxy = sandbox.proxy(stream)
    stream.replicate(KV)
    stream.source.call("propagation_adm.set_parameter", "the_propagation", "network_timeout", "600")
    stream.source.call("streams_adm.add_heartbeat", "the_capture", "200 ms")
    stream.destination.wait_for("SELECT EXISTS (TABLE dba_streams_heartbeat)")
    proxy.stall()
    stream.source.execute("SET statement_timeout = '20 s'")
    row = stream.source.record("TABLE dba_streams_status")
    assert (row["apply_state"], row["queued_errors"]) == ("UNKNOWN", None) and row["status"] != "OK"
    assert "no connection for 2 seconds" in row["error_message"]
    wait_for_status(stream.source, status="BEHIND", bottleneck="PROPAGATION")
    wait_for_status(stream.destination, status="BEHIND", bottleneck="UPSTREAM")
    wait_for_alerts(stream.destination, "Beats are overdue")

    proxy.refuse()
    proxy.cut()
    wait_for_status(stream.source, status="RETRYING", bottleneck="PROPAGATION", apply_state="UNKNOWN")
    wait_for_alerts(stream.source, "The other end is out of reach")


def test_halves_of_streams_have_rows(stream: Stream) -> None:
    stream.create_tables(KV)
    assert stream.source.rows("TABLE dba_streams_status") == []
    stream.create_queues()
    stream.add_rules("capture", "table", "kv")
    stream.add_rules("apply", "table", "kv")
    stream.start("capture", "apply")
    wait_for_status(stream.source, status="STOPPED", capture_state="RUNNING", apply_state="MISSING")
    wait_for_status(stream.destination, status="UNVERIFIED", propagation_state="DISCONNECTED")
    stream.instantiate(["kv"], stream.scn())
    wait_for_status(stream.destination, status="UNKNOWN", propagation_state="DISCONNECTED", lag_seconds=None)

    stream.destination.call("apply_adm.drop_apply", "the_apply")
    stream.create_propagation()
    wait_for_status(stream.source, status="STOPPED", propagation_state="RUNNING", apply_state="MISSING")
    stream.destination.call("streams_adm.set_up_queue", queue_name="onward")
    stream.destination.call("propagation_adm.create_propagation", "relay", "apply_queue", "onward")
    wait_for_status(stream.source, status="OK", apply_state="FORWARDED")


def test_split_stream_keeps_its_row(sandbox: Sandbox) -> None:
    fork = Fork(sandbox)
    fork.set_parameters(split_threshold=0)
    fork.proxy.refuse()
    fork.source.execute(insert_events(1, 10))
    fork.wait_for("SPLIT DONE", cloned_capture_status="DISABLED")
    query = "SELECT destination_database, status, bottleneck, capture_state FROM dba_streams_status"
    expected = [("EAST.EXAMPLE.COM", "RETRYING", "PROPAGATION", "PAUSED"), ("WEST", "OK", None, "RUNNING")]
    wait_until(lambda: fork.source.rows(query) == expected, str(expected))
    assert fork.source.value("SELECT lag_seconds > 0 AND lag_bytes > 10000 FROM dba_streams_status LIMIT 1")
    assert fork.source.rows("SELECT * FROM streams_adm.health_check() WHERE finding = 'is stopped'") == []


def test_monitor_sees_disks_fill(sandbox: Sandbox) -> None:
    stream = sandbox.own_stream(source={"pg_streams.pool_size": "1MB", "pg_streams.max_spill_size": "4MB"})
    stream.replicate(EVENTS)
    stream.source.execute("CREATE ROLE watcher LOGIN IN ROLE pg_monitor")
    with stream.source.session("watcher") as watcher:
        wait_for_status(watcher, status="OK", apply_state="RUNNING")
        stream.stop("propagation")
        stream.source.run(*event_transactions(megabytes=6))
        wait_for_status(watcher, capture_state="PAUSED", bottleneck="PROPAGATION")
        assert watcher.rows(ALERTS["A queue is filling the disk"])
        assert not watcher.rows(ALERTS["WAL is piling up"])
        assert watcher.rows(ALERTS["WAL is piling up"].replace("10GB", "5MB"))

    with Database(sandbox.standby(stream.source.server), stream.source.name) as standby:
        assert standby.rows("TABLE dba_streams_status") == []
        assert standby.column("SELECT severity FROM streams_adm.health_check()") == ["INFO"]

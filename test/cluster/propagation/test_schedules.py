"""Jobs: when a propagation may send, apart from whether its process runs."""

from datetime import timedelta
from typing import Any

from harness import Database, Stream, assert_same_contents, wait_until
from harness.samples import EVENTS, insert_events


def job_call(stream: Stream, routine: str, **options: object) -> None:
    stream.source.call(f"aqadm.{routine}", "capture_queue", stream.destination_name, **options)


def schedule(stream: Stream) -> dict[str, Any]:
    return stream.source.record("TABLE dba_queue_schedules")


def assert_holds_back(stream: Stream, row: int) -> None:
    """A new row reaches the queue and stays there, with the propagation up and its connection closed."""
    wait_until(lambda: not stream.destination.workers("receiver"), "the connection to close")
    before = stream.destination.rows("TABLE events")
    stream.source.execute(insert_events(row, row))
    stream.source.wait_for("SELECT message_lag > 0 FROM v$buffered_subscribers")
    assert stream.destination.rows("TABLE events") == before
    assert stream.source.workers("propagation")


def test_process_stays_up_while_its_job_is_off(stream: Stream) -> None:
    stream.replicate(EVENTS)
    pid = stream.source.worker("propagation")
    assert (schedule(stream)["process_name"][0], schedule(stream)["session_id"]) == ("J", pid)
    for row, (off, on, cause) in enumerate([
            ("disable_propagation_schedule", "enable_propagation_schedule", "has its schedule disabled"),
            ("unschedule_propagation", "schedule_propagation", "has no schedule")]):
        job_call(stream, off)
        assert_holds_back(stream, row)
        assert stream.view("propagation")["status"] == "DISABLED"
        assert stream.source.column("SELECT state FROM dba_scheduler_jobs") in (["DISABLED"], [])
        assert cause in stream.source.refusal("SELECT streams_adm.wait_for_sync()")
        job_call(stream, on)
        stream.assert_in_sync()
    assert stream.source.workers("propagation") == [pid]

    stream.stop("propagation")
    assert schedule(stream)["schedule_disabled"] == "N"
    assert stream.source.rows("SELECT job_class, enabled FROM dba_scheduler_jobs") == [
        ("AQ$_PROPAGATION_JOB_CLASS", "TRUE")]


def test_start_time_duration_and_next_time(stream: Stream) -> None:
    stream.replicate(EVENTS)
    source = stream.source
    tomorrow = source.value("SELECT now() + '1 day'")
    job_call(stream, "unschedule_propagation")
    job_call(stream, "schedule_propagation", start_time=tomorrow, latency=5)
    assert_holds_back(stream, 1)
    assert [schedule(stream)[name] for name in ("next_run_date", "process_name", "latency")] == [tomorrow, None, 5]
    assert source.value("SELECT state FROM v$propagation_sender") == "Waiting for the next window"

    job_call(stream, "unschedule_propagation")
    job_call(stream, "schedule_propagation", duration=0.5, next_time="now() + interval '0.2 s'")
    source.wait_for("SELECT run_count >= 2 FROM dba_scheduler_jobs")
    stream.assert_in_sync()

    job_call(stream, "alter_propagation_schedule", duration=0.1, next_time="SysDate + 1/24")
    pause = source.wait_for("SELECT next_run_date - last_run_date FROM dba_queue_schedules")
    assert timedelta(hours=1) <= pause < timedelta(hours=1, minutes=1)
    assert_holds_back(stream, 2)

    # The day is that of the caller's time zone.
    source.execute("SET timezone = 'UTC-5:30'")
    job_call(stream, "alter_propagation_schedule", duration=0.1, next_time="TRUNC(SYSDATE) + 1 + 1/24")
    source.wait_for("SELECT next_run_time = '01:00:00' FROM dba_queue_schedules")

    job_call(stream, "alter_propagation_schedule", duration=0.1)
    source.wait_for("SELECT state = 'COMPLETED' FROM dba_scheduler_jobs")
    job_call(stream, "alter_propagation_schedule")
    stream.assert_in_sync()


def add_queue(stream: Stream, name: str, queue_to_queue: bool) -> None:
    stream.destination.call("streams_adm.set_up_queue", queue_name=name)
    stream.source.call("propagation_adm.create_propagation", f"to_{name}", "capture_queue", f"postgres.{name}",
                       stream.destination_name, queue_to_queue=queue_to_queue)


def disabled(source: Database) -> list[str]:
    return source.column("SELECT propagation_name FROM dba_propagation WHERE status = 'DISABLED' ORDER BY 1")


def test_queue_to_dblink_shares_a_job_and_queue_to_queue_has_its_own(stream: Stream) -> None:
    stream.replicate(EVENTS)
    source = stream.source
    add_queue(stream, "shared", queue_to_queue=False)
    add_queue(stream, "own", queue_to_queue=True)
    assert source.rows("SELECT destination, propagation_names FROM dba_queue_schedules ORDER BY 2") == [
        ("EAST.EXAMPLE.COM", "THE_PROPAGATION, TO_SHARED"), ('"postgres"."OWN"@EAST.EXAMPLE.COM', "TO_OWN")]

    job_call(stream, "disable_propagation_schedule")
    assert disabled(source) == ["THE_PROPAGATION", "TO_SHARED"]
    job_call(stream, "enable_propagation_schedule", destination_queue="shared")
    source.call("aqadm.disable_propagation_schedule", "Capture_Queue", ' "POSTGRES"."OWN"@East.Example.Com ')
    assert disabled(source) == ["TO_OWN"]
    source.execute(insert_events(1, 10))
    stream.destination.wait_for("SELECT count(*) = 10 FROM events")
    assert_same_contents(source, stream.destination, ["events"])

    for name in ("the_propagation", "to_shared"):
        source.call("propagation_adm.drop_propagation", name)
    assert source.column("SELECT propagation_names FROM dba_queue_schedules") == ["TO_OWN"]
    job_call(stream, "enable_propagation_schedule")
    assert disabled(source) == []
    add_queue(stream, "other", queue_to_queue=True)
    assert "several queue-to-queue" in source.refusal(
        "SELECT aqadm.disable_propagation_schedule('capture_queue', 'east.example.com')")


def test_bad_schedules_are_refused_at_the_call(stream: Stream) -> None:
    stream.create_queues()
    stream.create_propagation()
    alter = "SELECT aqadm.alter_propagation_schedule('capture_queue', %s, %s, %s, %s)"
    link = stream.destination_name
    for arguments, cause in [
            ((link, 1, "tomorrow at noon", 1), "invalid next_time"),
            ((link, 1, "42", 1), "invalid next_time"),
            ((link, 1, "SYSDATE + 1/0", 1), "division by zero"),
            ((link, 1, "now()); SELECT (now()", 1), "invalid next_time"),
            ((link, 0, None, 1), "invalid duration"),
            ((link, "NaN", None, 1), "invalid duration"),
            ((link, 1, None, -1), "invalid latency"),
            (("nowhere", 1, None, 1), "database link NOWHERE does not exist"),
            ((f"other@{link}", 1, None, 1), "no propagation leads"),
            ((None, 1, None, 1), "no propagation leads")]:
        assert cause in stream.source.refusal(alter, *arguments)
    assert "already has a schedule" in stream.source.refusal(
        "SELECT aqadm.schedule_propagation('capture_queue', %s)", link)
    assert schedule(stream)["propagation_window"] is None

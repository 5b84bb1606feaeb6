"""Back-off, the job that failures break, and connections that die in silence."""

from datetime import timedelta

import pytest

from harness import Sandbox, Stream, wait_until
from harness.samples import EVENTS, insert_events


def set_parameters(stream: Stream, **parameters: object) -> None:
    for name, value in parameters.items():
        stream.source.call("propagation_adm.set_parameter", "the_propagation", name, str(value))


def test_sixteenth_failure_disables_the_job_until_a_restart_by_hand(sandbox: Sandbox, stream: Stream) -> None:
    proxy = sandbox.proxy(stream)
    stream.replicate(EVENTS)
    set_parameters(stream, retry_interval=0.01, max_retry_interval=0.01)
    proxy.refuse()
    stream.source.execute(insert_events(1, 100))
    message = stream.wait_for_abort("propagation")
    assert "EAST.EXAMPLE.COM" in message
    assert stream.source.rows("SELECT schedule_disabled, failures, last_error_msg FROM dba_queue_schedules") == [
        ("Y", 16, message)]
    assert stream.source.rows("SELECT state, failure_count FROM dba_scheduler_jobs") == [("BROKEN", 16)]

    proxy.resume()
    wait_until(lambda: not stream.source.workers("propagation"), "the propagation to end")
    assert "has aborted" in stream.source.refusal("SELECT streams_adm.wait_for_sync()")
    stream.start("propagation")
    stream.assert_in_sync()
    assert stream.source.rows("SELECT schedule_disabled, failures FROM dba_queue_schedules") == [("N", 0)]


def test_shared_job_breaks_and_resumes_as_one(stream: Stream) -> None:
    stream.replicate(EVENTS)
    source = stream.source
    source.execute("""SELECT propagation_adm.create_propagation('astray', 'capture_queue', 'late', 'east.example.com'),
                             propagation_adm.set_parameter('astray', 'max_failures', '1')""")
    assert "shares with propagation ASTRAY" in stream.wait_for_abort("propagation")
    source.execute(insert_events(1, 10))
    stream.destination.call("streams_adm.set_up_queue", queue_name="late")
    source.call("aqadm.enable_propagation_schedule", "capture_queue", stream.destination_name)
    assert source.rows("SELECT DISTINCT status, failures FROM dba_propagation") == [("ENABLED", 0)]
    source.call("propagation_adm.drop_propagation", "astray")
    stream.assert_in_sync()


def test_delay_doubles_up_to_its_limit_and_a_success_resets_it(sandbox: Sandbox, stream: Stream) -> None:
    proxy = sandbox.proxy(stream)
    stream.replicate(EVENTS)
    set_parameters(stream, retry_interval=1000, max_retry_interval=5000)
    proxy.refuse()
    for failures, seconds in enumerate([1000, 2000, 4000, 5000], start=1):
        assert stream.source.wait_for("SELECT retry_time - error_date FROM dba_propagation WHERE failures = %s",
                                      failures) == timedelta(seconds=seconds)
        if seconds == 5000:
            proxy.resume()
        stream.start("propagation")
    stream.source.wait_for("SELECT failures = 0 AND error_message IS NULL FROM dba_propagation")


@pytest.mark.parametrize("rows", [0, 100], ids=["idle", "sending"])
def test_half_open_connection_is_noticed(sandbox: Sandbox, stream: Stream, rows: int) -> None:
    proxy = sandbox.proxy(stream)
    stream.replicate(EVENTS)
    proxy.stall()
    set_parameters(stream, network_timeout=1, retry_interval=0.1)
    stream.source.execute(insert_events(1, rows))
    stream.wait_for_error("propagation", "for 1 s")
    set_parameters(stream, network_timeout="")
    proxy.resume()
    stream.assert_in_sync()


def test_flow_control_is_no_failure(stream: Stream) -> None:
    stream.replicate(EVENTS)
    set_parameters(stream, max_failures=1)
    pid = stream.source.worker("propagation")
    stream.destination.call("aqadm.stop_queue", "apply_queue", dequeue=False)
    stream.source.execute(insert_events(1, 500))
    stream.source.wait_for("SELECT state = 'Waiting for apply to read' FROM v$propagation_sender")
    assert stream.destination.rows("TABLE events") == []
    assert "QUEUE STOPPED" in stream.destination.value("SELECT publisher_state FROM v$buffered_publishers")
    stream.destination.call("aqadm.start_queue", "apply_queue")
    stream.assert_in_sync()
    assert stream.source.workers("propagation") == [pid]

"""Starting and stopping processes, and what a restart of the server makes of their status."""

import pytest

from harness import Sandbox, Stream, wait_until
from harness.samples import EVENTS, KV
from harness.stream import STAGES, Stage


@pytest.mark.parametrize("stage", STAGES)
def test_stopped_process_takes_no_new_work(stream: Stream, stage: Stage) -> None:
    stream.replicate(KV)
    stream.stop(stage)
    stream.source.execute("INSERT INTO kv VALUES (1, 1)")
    wait_until(lambda: not stream.home(stage).workers(stage), f"the {stage} to end")
    assert stream.view(stage)["status"] == "DISABLED"
    assert stream.destination.rows("TABLE kv") == []

    stream.start(stage)
    stream.assert_in_sync()


@pytest.mark.parametrize("stage", STAGES)
def test_quick_stops_and_starts_lose_and_repeat_nothing(stream: Stream, stage: Stage) -> None:
    stream.replicate(EVENTS)
    for key in range(15):
        stream.source.execute("INSERT INTO events VALUES (%s, 'running')", key)
        stream.stop(stage)
        stream.source.execute("INSERT INTO events VALUES (%s, 'stopped')", key)
        stream.start(stage)
    stream.assert_in_sync()


def test_stop_that_is_rolled_back_has_no_effect(stream: Stream) -> None:
    stream.replicate(KV)
    pid = stream.source.worker("capture")
    stream.source.run("BEGIN", "SELECT capture_adm.stop_capture('the_capture')", "ROLLBACK",
                      "INSERT INTO kv VALUES (1, 1)")
    stream.assert_in_sync()
    assert stream.source.workers("capture") == [pid]


@pytest.mark.parametrize("stopped", STAGES)
def test_status_is_kept_across_a_restart(sandbox: Sandbox, stopped: Stage) -> None:
    stream = sandbox.own_stream()
    stream.replicate(KV)
    stream.stop(stopped)
    stream.source.execute("INSERT INTO kv VALUES (1, 1)")
    stream.source.server.stop()
    stream.destination.server.restart()
    stream.source.server.start()

    for stage in STAGES:
        if stage != stopped:
            stream.home(stage).worker(stage)
    assert stream.statuses() == ["DISABLED" if stage == stopped else "ENABLED" for stage in STAGES]
    assert stream.home(stopped).workers(stopped) == []

    stream.start(stopped)
    stream.assert_in_sync()


def test_aborted_apply_stays_aborted_across_a_restart(sandbox: Sandbox) -> None:
    stream = sandbox.own_stream()
    stream.replicate(KV)
    stream.destination.execute("INSERT INTO kv VALUES (1, 0)")
    stream.source.execute("INSERT INTO kv VALUES (1, 1)")
    message = stream.wait_for_abort("apply")
    stream.destination.execute("DELETE FROM kv")

    stream.destination.server.restart()
    stream.destination.worker("manager")
    assert (stream.view("apply")["status"], stream.view("apply")["error_message"]) == ("ABORTED", message)

    stream.retry_errors()
    stream.assert_in_sync()


def test_no_worker_starts_while_the_extension_is_switched_off(sandbox: Sandbox) -> None:
    stream = sandbox.own_stream()
    stream.replicate(KV)
    stream.source.server.restart(settings={"pg_streams.enabled": "off"})
    stream.source.execute("INSERT INTO kv VALUES (1, 1)")
    stream.source.refusal("SELECT streams_adm.wait_for_sync(timeout => '1 s')")
    assert stream.source.workers("capture") + stream.source.workers("propagation") == []

    stream.source.server.restart(settings={"pg_streams.enabled": "on"})
    stream.assert_in_sync()

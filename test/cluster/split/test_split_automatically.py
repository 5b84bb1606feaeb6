"""A dead or slow destination is split off by itself, hurts no other, and comes back; also through crashes."""

import pytest

from harness import Sandbox, Stream
from harness.faults import fault
from harness.fork import Fork
from harness.samples import EVENTS, event_transactions, insert_events

MEGABYTE = 1 << 20
SMALL_SPILL = {"pg_streams.pool_size": "1MB", "pg_streams.max_spill_size": "4MB"}


def assert_merges_back(fork: Fork) -> None:
    fork.wait_for("MERGE DONE")
    fork.assert_no_clones()
    fork.source.execute(insert_events(-5, -1))
    fork.assert_in_sync()


@pytest.mark.slow
def test_dead_link_with_ten_times_the_pool_written(sandbox: Sandbox) -> None:
    fork = Fork(sandbox, SMALL_SPILL)
    fork.proxy.refuse()
    fork.source.run(*event_transactions(megabytes=12))
    fork.assert_in_sync(fork.west)
    split = fork.wait_for("SPLIT DONE", automatic="YES", cloned_capture_status="DISABLED")
    assert split["lag"] > 0
    fork.source.wait_for("SELECT sum(memory_bytes + spilled_bytes) < 100000 FROM dba_queues")
    assert "timed out" in fork.source.refusal("SELECT streams_adm.wait_for_sync(timeout => '0.1 s')")

    fork.proxy.resume()
    fork.assert_in_sync(fork.east)
    assert_merges_back(fork)


def test_split_stream_never_gives_up_and_its_clone_follows_the_link(sandbox: Sandbox) -> None:
    fork = Fork(sandbox)
    fork.set_parameters(split_threshold=0, merge_threshold=-1)
    fork.proxy.refuse()
    fork.source.execute(insert_events(1, 10))
    name = fork.wait_for("SPLIT DONE")["cloned_streams_name"]
    for parameter, value in {"retry_interval": "0.1", "max_retry_interval": "0.1", "max_failures": "2"}.items():
        fork.source.call("propagation_adm.set_parameter", name, parameter, value)
    fork.source.wait_for("""SELECT failures > 3 AND status = 'ENABLED' FROM dba_propagation
                            WHERE propagation_name = %s""", name)

    fork.proxy.resume()
    fork.assert_in_sync()
    fork.proxy.refuse()
    fork.source.execute(insert_events(11, 20))
    fork.wait_for("SPLIT DONE", cloned_capture_status="DISABLED")
    fork.proxy.resume()
    fork.set_parameters(split_threshold="", merge_threshold="infinite")
    assert_merges_back(fork)


@pytest.mark.slow
def test_link_that_is_only_slow_is_split_for_the_wal_it_holds(sandbox: Sandbox) -> None:
    fork = Fork(sandbox)
    fork.set_parameters(split_wal_size="1MB")
    fork.proxy.stall()
    fork.source.run(*event_transactions(megabytes=2))
    name = fork.wait_for("SPLIT DONE", cloned_capture_status="ENABLED")["cloned_streams_name"]
    assert fork.source.value("SELECT failures FROM dba_propagation WHERE propagation_name = %s", name) == 0
    fork.assert_in_sync(fork.west)
    fork.proxy.resume()
    assert_merges_back(fork)


def test_clone_that_loses_its_slot_costs_only_its_own_destination(sandbox: Sandbox) -> None:
    fork = Fork(sandbox, {"max_slot_wal_keep_size": "64MB"})
    source = fork.source
    fork.proxy.refuse()
    # No parameter is set: the split comes in time because of max_slot_wal_keep_size.
    for row in range(40):
        source.run(insert_events(row, row), "SELECT pg_switch_wal()", "CHECKPOINT", insert_events(-row, -row))
        scn = fork.stream.scn()
        fork.assert_in_sync(fork.west)
        if source.value("""SELECT pg_current_wal_lsn() - acked_scn > 32 * 2 ^ 20 FROM dba_propagation
                           WHERE destination_dblink = 'EAST.EXAMPLE.COM'"""):
            source.wait_for("SELECT applied_scn >= %s FROM dba_capture WHERE capture_name = 'THE_CAPTURE'", scn)
        if source.value("SELECT bool_or(wal_status = 'lost') FROM pg_replication_slots"):
            break
    split = fork.wait_for("ERROR", cloned_capture_status="ABORTED", original_capture_status="ENABLED")
    assert "has been invalidated" in split["error_message"]
    assert source.server.log.text().count('terminating background worker "pg_streams capture"') <= 1
    assert "has aborted" in source.refusal("SELECT streams_adm.merge_streams('the_propagation')")

    fork.set_parameters(split_threshold="infinite")
    source.call("capture_adm.drop_capture", split["cloned_capture_name"])
    fork.assert_no_clones()
    fork.resume_link()
    assert "gap in the stream" in fork.stream.wait_for_abort("propagation")
    source.execute(insert_events(100, 110))
    fork.assert_in_sync(fork.west)


@pytest.mark.parametrize("settings, cause", [
    ({"max_replication_slots": 1}, "no replication slot is free"),
    # The launcher, the manager, the capture and two propagations.
    ({"max_worker_processes": 5, "max_logical_replication_workers": 0}, "no background worker is free"),
], ids=["slot", "worker"])
def test_nonsplittable_for_lack_of(sandbox: Sandbox, settings: dict[str, int], cause: str) -> None:
    fork = Fork(sandbox, settings)
    assert cause in fork.source.refusal("SELECT streams_adm.split_streams('the_propagation')")
    fork.set_parameters(split_threshold=0)
    fork.proxy.refuse()
    fork.source.execute(insert_events(1, 10))
    assert cause in fork.wait_for("NONSPLITTABLE")["error_message"]
    fork.resume_link()
    fork.assert_in_sync()
    fork.source.wait_for("SELECT NOT EXISTS (TABLE dba_streams_split_merge)")


def test_nonsplittable_with_one_destination_or_several_publishers(stream: Stream) -> None:
    stream.replicate(EVENTS)
    stream.source.call("capture_adm.set_parameter", "the_capture", "split_threshold", "0")
    stream.stop("propagation")
    stream.source.wait_for("SELECT error_number = 26789 FROM dba_streams_split_merge WHERE status = 'NONSPLITTABLE'")
    stream.source.call("capture_adm.create_capture", "capture_queue", "second_capture")
    stream.scn()
    assert "several publishers" in stream.source.refusal("SELECT streams_adm.split_streams('the_propagation')")


def crash_points(*steps: int) -> list[tuple[str, int]]:
    """Steps 0 to 3 are: begin, detach, hold and rejoin."""
    return [(f"split_{when}_step_commit", step) for step in steps for when in ("before", "after")]


@pytest.mark.parametrize("point, skip", [
    ("split_after_slot_copied", 0), ("split_after_step_commit", 1), ("split_after_step_commit", 2),
    *(pytest.param(*case, marks=pytest.mark.soak)
      for case in crash_points(0, 3) + [("split_before_step_commit", 1), ("split_before_step_commit", 2)]),
])
def test_crash_of_the_server_at_a_step(sandbox: Sandbox, point: str, skip: int) -> None:
    fork = Fork(sandbox, {})
    fork.proxy.refuse()
    fork.source.execute(insert_events(1, 50))
    fork.stream.wait_for_error("propagation")
    with fault(fork.source, point, "kill", skip):
        fork.set_parameters(split_threshold=0)
        if skip >= 2:
            fork.wait_for("SPLIT DONE")
            fork.source.execute(insert_events(51, 100))
            fork.assert_in_sync(fork.west)
            fork.proxy.resume()
    if skip < 2:
        fork.wait_for("SPLIT DONE")
        fork.source.execute(insert_events(51, 100))
        fork.resume_link()
    assert_merges_back(fork)


@pytest.mark.parametrize("point", ["split_after_slot_copied", "split_before_step_commit"])
def test_passing_error_in_a_step_is_retried(sandbox: Sandbox, point: str) -> None:
    fork = Fork(sandbox)
    with fault(fork.source, point, "error"):
        assert fork.split_by_hand()["error_message"] is None
    fork.source.execute(insert_events(1, 50))
    fork.source.call("streams_adm.merge_streams", "cloned_propagation")
    assert_merges_back(fork)

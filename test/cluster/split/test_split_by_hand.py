"""split_streams, the two ways to merge, and what happens to a split when its parts are changed or dropped."""

import pytest

from harness import Sandbox, wait_until
from harness.fork import Fork
from harness.samples import KV, insert_events


@pytest.fixture
def fork(sandbox: Sandbox) -> Fork:
    return Fork(sandbox)


@pytest.mark.core
def test_split_and_merge(fork: Fork) -> None:
    source = fork.source
    fork.stream.stop("propagation")
    source.execute(insert_events(1, 100))
    split = fork.split_by_hand()
    assert (split["original_streams_name"], split["cloned_capture_status"]) == ("THE_PROPAGATION", "DISABLED")
    assert source.rows("""SELECT source_queue_name, original_propagation_name, original_source_queue_name
                          FROM dba_propagation WHERE propagation_name = 'CLONED_PROPAGATION'
                       """) == [("CLONED_QUEUE", "THE_PROPAGATION", "CAPTURE_QUEUE")]

    # The original capture lets go of what the split stream has not had.
    source.execute(insert_events(101, 200))
    scn = fork.stream.scn()
    fork.assert_in_sync(fork.west)
    source.wait_for("SELECT applied_scn >= %s FROM dba_capture WHERE capture_name = 'THE_CAPTURE'", scn)
    fork.stream.start("propagation")
    assert "CLONED_CAPTURE at HQ.EXAMPLE.COM is stopped" in source.refusal("SELECT streams_adm.wait_for_sync()")
    assert source.call("streams_adm.merge_streams_job", "cloned_propagation", merge_threshold=0) is False

    source.call("capture_adm.start_capture", "cloned_capture")
    fork.assert_in_sync()
    assert fork.newest_split()["status"] == "SPLIT DONE"

    source.call("streams_adm.merge_streams", "cloned_propagation")
    row = 200
    while fork.newest_split()["status"] != "MERGE DONE" and row < 50_000:
        row += 1
        source.execute(insert_events(row, row))
    fork.assert_no_clones()
    source.execute(insert_events(-5, -1))
    fork.assert_in_sync()
    assert fork.east.value("SELECT count(*) FROM streams_catalog.lane") == 1
    assert fork.stream.statuses() == ["ENABLED"] * 3


def test_merge_job_and_rules_that_change_during_the_split(fork: Fork) -> None:
    for database in (fork.source, fork.east, fork.west):
        database.run(KV, "INSERT INTO kv VALUES (1, 1)")
    split = fork.split_by_hand(auto_merge_threshold=30, merge_job_name="my_job")
    assert (split["job_name"], split["job_state"], split["action_threshold"]) == ("MY_JOB", "SCHEDULED", 30)

    fork.replicate("kv")
    fork.source.run("INSERT INTO kv VALUES (2, 2)", insert_events(1, 10))
    fork.stream.add_rules("capture", "table", "events", inclusion_rule=False)
    fork.stream.scn()
    fork.source.run("UPDATE kv SET v = v + 1", insert_events(11, 20))
    fork.source.call("capture_adm.start_capture", "cloned_capture")
    fork.wait_for("MERGE DONE", job_state="COMPLETED")
    fork.stream.tables.remove("events")
    fork.assert_in_sync()
    for destination in (fork.east, fork.west):
        assert destination.column("SELECT id FROM events ORDER BY id") == list(range(1, 11))


def test_a_clone_that_is_dropped_as_it_starts_passes_no_change_by(fork: Fork) -> None:
    fork.split_by_hand()
    fork.source.execute(insert_events(1, 10))
    with fork.source.session() as dropper:
        dropper.run("BEGIN", "LOCK streams_catalog.capture_rule")
        fork.source.execute("UPDATE streams_catalog.process SET status = 'ENABLED' WHERE name = 'CLONED_CAPTURE'")
        fork.source.wait_for("""SELECT count(*) = 2 FROM pg_stat_activity
                                WHERE datname = current_database() AND backend_type = 'pg_streams capture'""")
        fork.source.wait_until_blocked("capture")
        dropper.run("DELETE FROM streams_catalog.process WHERE name = 'CLONED_CAPTURE'", "COMMIT")
    # It gives up by itself, unless the manager is quicker to end it.
    wait_until(lambda: len(fork.source.workers("capture")) < 2, "the clone to end")
    assert fork.east.rows("TABLE events") in ([], fork.source.rows("TABLE events"))


def test_split_by_create_propagation_and_merge_under_a_new_name(fork: Fork) -> None:
    source = fork.source
    source.call("streams_adm.set_up_queue", queue_name="side")
    create = """SELECT propagation_adm.create_propagation('aside', %s, %s, 'east.example.com',
                    original_propagation_name => 'the_propagation')"""
    assert "must have its destination" in source.refusal(create, "side", "other_queue")
    assert "must be an unused queue" in source.refusal(create, "capture_queue", "apply_queue")
    source.execute(create, "side", "apply_queue")
    fork.wait_for("SPLIT DONE", cloned_streams_name="ASIDE", cloned_queue_name="SIDE")
    source.execute(insert_events(1, 10))

    script = source.call("streams_adm.merge_streams", "aside", "to_east", "capture_queue", perform_actions=False)
    assert fork.newest_split()["status"] == "SPLIT DONE"
    source.execute(script)
    fork.wait_for("MERGE DONE")
    fork.assert_no_clones(("TO_EAST", "TO_WEST"))
    fork.assert_in_sync()

    script = source.value("SELECT script FROM streams_adm.split_streams('to_east', 'it''s', perform_actions => false)")
    fork.assert_no_clones(("TO_EAST", "TO_WEST"))
    source.execute(script)
    assert source.call("streams_adm.merge_streams_job", "it's", merge_threshold=600) is True
    fork.wait_for("MERGE DONE", cloned_streams_name="IT'S")
    fork.assert_no_clones(("TO_EAST", "TO_WEST"))


def test_refusals(fork: Fork) -> None:
    def check(*cases: tuple[str, str]) -> None:
        for call, cause in cases:
            assert cause in fork.source.refusal(f"SELECT {call}")

    split = "streams_adm.split_streams('the_propagation'"
    check((f"{split}, 'to_west')", "propagation TO_WEST already exists"),
          (f"{split}, cloned_queue_name => 'capture_queue')", "queue CAPTURE_QUEUE already exists"),
          (f"{split}, cloned_capture_name => 'the_capture')", "capture THE_CAPTURE already exists"),
          (f"{split}, auto_merge_threshold => -1)", "invalid auto_merge_threshold"),
          ("streams_adm.merge_streams('to_west')", "is not split off"),
          ("capture_adm.set_parameter('the_capture', 'split_threshold', '-1')", "invalid value"))
    fork.split_by_hand()
    create = "propagation_adm.create_propagation"
    check((f"{split})", "is already split off"),
          ("streams_adm.split_streams('to_west')", "the only destination"),
          ("streams_adm.merge_streams('cloned_propagation', 'to_west')", "TO_WEST already exists"),
          ("streams_adm.merge_streams('cloned_propagation', queue_name => 'cloned_queue')", "was not split off from"),
          ("streams_adm.merge_streams_job('cloned_propagation')", "merge_threshold is required"),
          (f"{create}('the_propagation', 'capture_queue', 'q', 'west')", "is split off as CLONED_PROPAGATION"),
          (f"{create}('p', 'capture_queue', 'apply_queue', 'east.example.com')", "already leads"),
          (f"{create}('p', 'cloned_queue', 'q', 'west')", "is the clone of a split stream"),
          (f"{create}('p', 'capture_queue', 'cloned_queue')", "is the clone of a split stream"),
          ("streams_adm.add_table_rules('events', 'capture', 'cloned_capture', 'cloned_queue', "
           "inclusion_rule => false)", "Change capture THE_CAPTURE"))


@pytest.mark.parametrize("drop, propagations, captures", [
    ("capture_adm.drop_capture('the_capture')", ("THE_PROPAGATION", "TO_WEST"), ()),
    ("propagation_adm.drop_propagation('cloned_propagation')", ("TO_WEST",), ("THE_CAPTURE",)),
    ("streams_adm.remove_queue('capture_queue', cascade => true)", (), ()),
    ("streams_adm.remove_queue('cloned_queue', cascade => true)", ("THE_PROPAGATION", "TO_WEST"), ("THE_CAPTURE",)),
], ids=["capture", "propagation", "queue", "cloned_queue"])
def test_a_drop_leaves_no_clone(fork: Fork, drop: str, propagations: tuple[str, ...],
                                captures: tuple[str, ...]) -> None:
    fork.split_by_hand()
    fork.source.call("capture_adm.start_capture", "cloned_capture")
    fork.source.execute(f"SELECT {drop}")
    fork.assert_no_clones(propagations, captures)
    assert fork.newest_split().get("status") == ("ERROR" if "cloned_queue" in drop else None)


def test_open_transactions_do_not_hold_up_a_split(sandbox: Sandbox, fork: Fork) -> None:
    writer = sandbox.session(fork.source)
    writer.run("BEGIN", insert_events(1, 10))
    fork.split_by_hand(auto_merge_threshold=60)

    # The merge needs the row that this locks. The manager goes on with its other work.
    administrator = sandbox.session(fork.source)
    administrator.run("BEGIN", "SELECT propagation_adm.start_propagation('cloned_propagation')")
    fork.source.call("capture_adm.start_capture", "cloned_capture")
    fork.wait_for("MERGING")
    fork.source.run("SELECT propagation_adm.stop_propagation('to_west')")
    fork.source.wait_for("SELECT count(*) = 1 FROM pg_stat_activity WHERE datname = current_database() "
                         "AND backend_type = 'pg_streams propagation'")
    fork.source.call("propagation_adm.start_propagation", "to_west")
    administrator.run("ROLLBACK")
    fork.wait_for("MERGE DONE")
    writer.run("COMMIT")
    fork.assert_in_sync()

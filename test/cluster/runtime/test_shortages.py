"""A shortage, or a worker that keeps crashing, shows in the status and is retried until it has passed."""

import shutil

import pytest

from harness import Database, Sandbox, Stream, wait_until
from harness.faults import fault
from harness.one_call import OneCall
from harness.samples import KV


def assert_retrying(stream: Stream, stage: str, cause: str) -> None:
    stream.wait_for_error(stage, cause)
    assert stream.view(stage)["status"] == "ENABLED"


def test_no_free_slot(sandbox: Sandbox) -> None:
    stream = sandbox.own_stream(source={"max_replication_slots": 1})
    stream.create_tables(KV)
    stream.source.call("pg_create_physical_replication_slot", "other")
    stream.configure(["kv"])
    stream.start("capture", "apply")
    assert_retrying(stream, "capture", "max_replication_slots")
    assert "max_replication_slots" in stream.source.refusal("SELECT streams.get_system_change_number()")

    stream.source.call("pg_drop_replication_slot", "other")
    stream.source.wait_for("SELECT first_scn IS NOT NULL FROM dba_capture")
    stream.instantiate(["kv"])
    stream.source.execute("INSERT INTO kv VALUES (1, 1)")
    stream.assert_in_sync()


def test_no_free_worker(sandbox: Sandbox) -> None:
    stream = sandbox.own_stream()
    stream.replicate(KV)
    stream.destination.server.restart(settings={"max_worker_processes": 2, "max_logical_replication_workers": 0})
    stream.source.execute("INSERT INTO kv VALUES (1, 1)")
    assert_retrying(stream, "apply", "max_worker_processes")
    stream.destination.server.restart(settings={"max_worker_processes": 3})
    stream.assert_in_sync()


def test_full_disk_at_the_destination(stream: Stream) -> None:
    stream.replicate(KV)
    stream.destination.execute("""
        CREATE FUNCTION fill() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN RAISE disk_full; END $$;
        CREATE TRIGGER fill BEFORE INSERT ON kv FOR EACH ROW EXECUTE FUNCTION fill();
        ALTER TABLE kv ENABLE ALWAYS TRIGGER fill""")
    stream.source.execute("INSERT INTO kv VALUES (1, 1)")
    assert_retrying(stream, "apply", "disk_full")
    assert stream.destination.rows("TABLE dba_apply_error") == []
    stream.destination.execute("DROP TRIGGER fill ON kv")
    stream.assert_in_sync()


def test_no_room_for_spill_files(sandbox: Sandbox) -> None:
    stream = sandbox.own_stream({"pg_streams.pool_size": "1MB"})
    stream.replicate("CREATE TABLE events (id int PRIMARY KEY, body text)")
    stream.stop("propagation")
    # With a file in the folder's place, no file can be made there.
    obstacle = stream.source.server.data / "base" / "pgsql_tmp"
    shutil.rmtree(obstacle, ignore_errors=True)
    obstacle.touch()
    stream.source.execute("""DO $$ BEGIN FOR g IN 1..5000 LOOP
                                 INSERT INTO events VALUES (g, repeat('x', 500)); COMMIT; END LOOP; END $$""")
    assert_retrying(stream, "capture", "spill file")
    obstacle.unlink()
    stream.start("propagation")
    stream.assert_in_sync()


def idle_apply_after_crashes(sandbox: Sandbox, count: int) -> Database:
    database = sandbox.server("destination").database()
    database.run("SELECT streams_adm.set_up_queue()", "SELECT apply_adm.create_apply('streams_queue', 'idle')",
                 "SELECT apply_adm.start_apply('idle')")
    is_idle = """SELECT EXISTS (SELECT FROM pg_stat_activity JOIN v$streams_apply_coordinator ON sid = pid
                                WHERE wait_event = 'Extension' AND startup_time IS NOT NULL)"""
    database.wait_for(is_idle)
    for _ in range(count):
        assert database.server.kill(database.worker("apply"))
        database.wait_for(is_idle)
    return database


def test_an_apply_with_nothing_to_do_has_not_yet_got_over_its_crash(sandbox: Sandbox) -> None:
    with idle_apply_after_crashes(sandbox, 2) as database:
        assert database.value("SELECT failures FROM streams_catalog.process") == 2


@pytest.mark.soak
def test_an_apply_that_stays_up_gets_over_its_crash(sandbox: Sandbox) -> None:
    with idle_apply_after_crashes(sandbox, 1) as database:
        assert "crashed" in database.value("SELECT error_message FROM dba_apply")
        database.wait_for("SELECT error_message IS NULL FROM dba_apply")


@pytest.mark.slow
def test_a_set_up_that_starts_again_has_not_yet_got_over_its_crash(sandbox: Sandbox) -> None:
    stream = sandbox.own_stream()
    call = OneCall(stream.source, stream.destination)
    call.source.execute(f"{KV}; INSERT INTO kv VALUES (1, 1)")
    with fault(call.source, "copy_after_snapshot", "wait"):
        call.maintain("tables", "kv")
    # The next attempt, whenever it comes, waits for this at the destination.
    in_the_way = sandbox.session(call.destination)
    in_the_way.run("BEGIN", KV)
    assert call.source.server.kill(call.source.worker("instantiation"))
    call.destination.wait_for("SELECT EXISTS (SELECT FROM pg_locks WHERE NOT granted)")
    assert "crashed" in call.progress("kv")["error_message"]
    in_the_way.execute("ROLLBACK")
    call.assert_in_sync()


@pytest.mark.slow
def test_worker_that_keeps_crashing_waits_longer_each_time(sandbox: Sandbox) -> None:
    stream = sandbox.own_stream()
    stream.replicate(KV)
    destination = stream.destination
    destination.execute("""
        CREATE FUNCTION hang() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN PERFORM pg_sleep(600); END $$;
        CREATE TRIGGER hang BEFORE INSERT ON kv FOR EACH ROW EXECUTE FUNCTION hang();
        ALTER TABLE kv ENABLE ALWAYS TRIGGER hang""")
    stream.source.execute("INSERT INTO kv VALUES (1, 1)")
    delays = []
    for crashes in (1, 2, 3):
        assert destination.server.kill(destination.wait_for(
            "SELECT min(pid) FROM pg_stat_activity WHERE wait_event = 'PgSleep' AND backend_type ~ 'apply'"))
        delays.append(wait_until(lambda: destination.value(
            "SELECT extract(epoch FROM retry_time - error_date) FROM streams_catalog.process WHERE failures = %s",
            crashes), f"crash {crashes} to be counted"))
        assert_retrying(stream, "apply", "crashed")
    assert [float(delay) for delay in delays] == pytest.approx([1, 2, 4], abs=0.2)

    stream.stop("apply")
    destination.execute("DROP TRIGGER hang ON kv")
    stream.start("apply", "propagation")
    stream.assert_in_sync()
    assert stream.view("apply")["error_message"] is None

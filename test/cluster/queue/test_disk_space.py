"""A stream's files leave the disk to the application, and a slow disk holds up only the stream that uses it."""

import os
import shutil
import subprocess
from contextlib import contextmanager
from pathlib import Path
from typing import Iterator

import pytest

from harness import Database, Sandbox, Server, Stream, wait_until
from harness.samples import EVENTS, KV, event_transactions, insert_events
from test_spill import MEGABYTE, SMALL_POOL, held

NO_ROOM = {"pg_streams.reserved_disk_space": "1000TB"}
ROOM = {"pg_streams.reserved_disk_space": "0"}


@contextmanager
def small_disk(server: Server, spare_megabytes: int) -> Iterator[None]:
    """Move the server's tables and temporary files to a file system with only so much room left."""
    base, moved = server.data / "base", server.data / "moved"
    server.stop()
    size = sum(path.stat().st_blocks * 512 for path in base.rglob("*")) + spare_megabytes * MEGABYTE
    base.rename(moved)
    base.mkdir()
    if subprocess.run(["mount", "-t", "tmpfs", "-o", f"size={size}", "tmpfs", base], capture_output=True).returncode:
        pytest.skip("a file system cannot be mounted here")
    try:
        shutil.copytree(moved, base, dirs_exist_ok=True)
        server.installation.hand_over(base)
        server.start()
        yield
    finally:
        server.stop("immediate")
        subprocess.run(["umount", "--lazy", base], check=True)


@contextmanager
def hanging(file: Path) -> Iterator[None]:
    """Whoever opens the file during the block waits for its end, and then fails: it is a named pipe meanwhile."""
    pipe, real = file.with_name("pipe"), file.with_name("real")
    os.mkfifo(pipe)
    pipe.chmod(0o666)
    file.rename(real)
    file.symlink_to(pipe)
    try:
        yield
    finally:
        real.replace(file)
        os.close(os.open(pipe, os.O_RDWR))
        pipe.unlink()


def temporary_files(database: Database) -> list[Path]:
    return sorted((database.server.data / "base" / "pgsql_tmp").glob("*"))


def wait_until_paused(database: Database) -> None:
    database.wait_for("SELECT bool_or(paused) FROM streams_catalog.lanes()")


@pytest.mark.slow
def test_the_application_can_fill_a_small_disk_while_the_destination_is_down(sandbox: Sandbox) -> None:
    stream = sandbox.own_stream(source=SMALL_POOL)
    source = stream.source
    stream.replicate(EVENTS)
    with small_disk(source.server, spare_megabytes=32):
        stream.destination.server.stop()
        statements = event_transactions(megabytes=26)
        source.run(*statements[:100])
        wait_until_paused(source)
        assert held(source, "spilled_bytes") > 2 * MEGABYTE
        for statement in statements[100:]:
            source.execute(statement)
            # The manager needs a moment, which a disk of a real size gives it.
            wait_until(lambda: shutil.disk_usage(source.server.data / "base").free > MEGABYTE, "room on the disk")
        assert stream.view("capture")["error_message"] is None

        stream.destination.server.start()
        stream.start("propagation")
        stream.source.wait_for("SELECT error_message IS NULL FROM dba_propagation")
        stream.assert_in_sync()


@pytest.mark.slow
@pytest.mark.parametrize("side", ["source", "destination"])
def test_spill_files_are_given_back_and_the_stream_goes_on_from_memory(sandbox: Sandbox, side: str) -> None:
    stream = sandbox.own_stream(**{side: SMALL_POOL})
    database: Database = getattr(stream, side)
    stream.replicate(EVENTS)
    stream.stop("propagation" if side == "source" else "apply")
    statements = event_transactions(megabytes=6)
    stream.source.run(*statements[:30])
    database.wait_for("SELECT sum(spilled_bytes + stored_bytes) > %s FROM streams_catalog.lanes()", MEGABYTE)

    database.server.reload(NO_ROOM)
    stream.source.run(*statements[30:])
    wait_until(lambda: not temporary_files(database), "the spill files to go")
    wait_until_paused(database)
    database.wait_for("SELECT bool_or(finding ~ 'short of disk space') FROM streams_adm.health_check()")
    assert held(database, "stored_bytes") < 4 * MEGABYTE

    stream.start("propagation", "apply")
    stream.assert_in_sync()


@pytest.mark.parametrize("limit, lifted, cause", [
    (NO_ROOM, ROOM, "Free some space"),
    ({"temp_file_limit": "1MB"}, {"temp_file_limit": "-1"}, "Raise temp_file_limit"),
], ids=["disk", "temp_file_limit"])
def test_a_large_transaction_waits_in_wal_until_its_file_has_room(sandbox: Sandbox, limit: dict[str, str],
                                                                  lifted: dict[str, str], cause: str) -> None:
    stream = sandbox.own_stream(source={"logical_decoding_work_mem": "64kB", **limit})
    stream.replicate(EVENTS)
    writer = sandbox.session(stream.source)
    writer.run("BEGIN", insert_events(1, 2000))
    stream.source.execute(insert_events(0, 0))
    stream.wait_for_error("capture", cause)
    writer.execute("COMMIT")
    assert stream.view("capture")["status"] == "ENABLED"

    stream.source.server.reload(lifted)
    stream.source.wait_for("SELECT error_message IS NULL FROM dba_capture")
    stream.assert_in_sync()


def test_the_file_of_an_idle_open_transaction_is_given_back(sandbox: Sandbox) -> None:
    stream = sandbox.own_stream(source={"logical_decoding_work_mem": "64kB"})
    stream.replicate(EVENTS)
    writer = sandbox.session(stream.source)
    writer.run("BEGIN", insert_events(1, 500))
    stream.source.execute(insert_events(0, 0))
    stream.sync()
    assert temporary_files(stream.source)
    stream.source.server.reload(NO_ROOM)
    stream.wait_for_error("capture", "Free some space")
    wait_until(lambda: not temporary_files(stream.source), "the file to go")


@pytest.mark.slow
def test_a_spill_file_that_hangs_holds_up_no_other_database(sandbox: Sandbox) -> None:
    stuck = sandbox.own_stream(source={"pg_streams.pool_size": "2MB", "max_worker_processes": 16},
                               destination={"max_worker_processes": 16})
    with stuck.source.server.database() as source, stuck.destination.server.database() as destination:
        other = Stream(source, destination)
        other.replicate(KV)
        stuck.replicate(EVENTS)
        stuck.stop("propagation")
        statements = event_transactions(megabytes=4)
        stuck.source.run(*statements[:30])
        stuck.source.wait_for("SELECT bool_or(enqueued_scn >= %s) FROM streams_catalog.lanes()",
                              stuck.source.value("SELECT pg_current_wal_lsn() - 20000"))

        for stage, wake in [("capture", lambda: stuck.source.run(*statements[30:])),
                            ("propagation", lambda: stuck.start("propagation"))]:
            with hanging(temporary_files(source)[0]):
                wake()
                source.wait_for("SELECT wait_event_type = 'IO' FROM pg_stat_activity WHERE pid = %s",
                                stuck.source.worker(stage))
                source.execute("INSERT INTO kv SELECT count(*), 0 FROM kv")
                other.assert_in_sync()
            stuck.wait_for_error(stage, "spill file")
            stuck.source.wait_for(f"SELECT error_message IS NULL FROM dba_{stage}")
    stuck.assert_in_sync()

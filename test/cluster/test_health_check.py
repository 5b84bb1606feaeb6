"""Each finding of health_check appears with its cause, and goes when psql has run its advice."""

import subprocess

import pytest

from harness import Database, Sandbox, Stream, wait_until
from harness.installation import clean_environment
from harness.one_call import OneCall
from harness.samples import EVENTS, KV, event_transactions

# Names that break any statement or comment that does not quote them.
ODD = '"Odd\'s ""t"";\n:x %s\\"'
# What the tests' servers have to begin with.
USUAL = ("fsync is off", "max_slot_wal_keep_size sets no limit", "has no heartbeat", "max_worker_processes")


def advice(database: Database, text: str) -> list[str]:
    return database.column("SELECT advice FROM streams_adm.health_check() WHERE strpos(finding, %s) > 0", text)


def run_advice(database: Database, text: str, **variables: object) -> None:
    scripts = wait_until(lambda: advice(database, text), f"the finding {text!r}")
    psql = [database.server.installation.bindir / "psql", "-Xq", "-v", "ON_ERROR_STOP=1", database.conninfo]
    subprocess.run(psql + [f"--set={name}={value}" for name, value in variables.items()], input="\n".join(scripts),
                   text=True, check=True, stdout=subprocess.DEVNULL, env=clean_environment())
    if "restart the server" in scripts[0]:
        database.server.restart()


def mend(database: Database, text: str, **variables: object) -> None:
    run_advice(database, text, **variables)
    wait_until(lambda: not advice(database, text), f"the finding {text!r} to go")


def assert_healthy(*databases: Database) -> None:
    for database in databases:
        findings = database.rows("SELECT component, finding FROM streams_adm.health_check()")
        assert [row for row in findings if not any(text in row[1] for text in USUAL)] == []


@pytest.mark.core
def test_advice_finishes_a_set_up(stream: Stream) -> None:
    source, destination = stream.source, stream.destination
    assert source.rows("SELECT * FROM streams_adm.health_check()") == []
    stream.create_tables(f"""
        CREATE TABLE {ODD} (id int PRIMARY KEY, v int); {KV}
        CREATE TABLE parted (id int PRIMARY KEY) PARTITION BY HASH (id);
        CREATE TABLE part PARTITION OF parted FOR VALUES WITH (MODULUS 1, REMAINDER 0);
        CREATE TABLE local (id int, CONSTRAINT {ODD} FOREIGN KEY (id) REFERENCES {ODD})""")
    stream.configure([ODD, "kv", "parted"])
    source.execute(f"ALTER TABLE {ODD} REPLICA IDENTITY NOTHING; ALTER TABLE kv SET UNLOGGED")
    mend(source, "logs no key")
    mend(source, "is unlogged")
    mend(source, "has no heartbeat")
    mend(destination, "has foreign key")
    assert len(advice(destination, "has no instantiation SCN")) == 3
    with pytest.raises(subprocess.CalledProcessError):
        run_advice(destination, "has no instantiation SCN")
    mend(destination, "has no instantiation SCN", source_scn=stream.scn())
    for database in (source, destination):
        mend(database, "is stopped")
    source.execute(f"INSERT INTO {ODD} VALUES (1, 1); UPDATE {ODD} SET v = 2; INSERT INTO parted VALUES (1)")
    stream.sync()
    assert destination.rows(f"SELECT * FROM {ODD}, parted") == [(1, 2, 1)]
    assert_healthy(source, destination)


def test_what_has_stopped_or_failed(sandbox: Sandbox, stream: Stream) -> None:
    source, destination = stream.source, stream.destination
    proxy = sandbox.proxy(stream)
    stream.replicate(KV)
    for routine, finding in (("disable_propagation_schedule", "schedule disabled"),
                             ("unschedule_propagation", "has no schedule")):
        source.call(f"aqadm.{routine}", "capture_queue", stream.destination_name)
        mend(source, finding)
    source.call("aqadm.alter_propagation_schedule", "capture_queue", stream.destination_name, duration=0.1)
    mend(source, "last window")
    source.call("aqadm.stop_queue", "capture_queue")
    mend(source, "is stopped")

    source.call("propagation_adm.set_parameter", "the_propagation", "max_failures", "1")
    proxy.refuse()
    stream.wait_for_abort("propagation")
    proxy.resume()
    mend(source, "has aborted")

    destination.execute("INSERT INTO kv VALUES (1, 0)")
    source.execute("INSERT INTO kv VALUES (1, 1)")
    stream.wait_for_abort("apply")
    destination.execute("DELETE FROM kv")
    mend(destination, "in the error queue (1)")
    mend(destination, "has aborted")
    stream.assert_in_sync()
    assert_healthy(source, destination)


def test_one_call_set_up(sandbox: Sandbox, source: Database, destination: Database) -> None:
    status = "SELECT status || ' ' || coalesce(bottleneck, '-') = %s FROM dba_streams_status LIMIT 1"
    source.execute(KV + "INSERT INTO kv VALUES (1, 99)")
    destination.execute(KV + "ALTER TABLE kv ADD CONSTRAINT small CHECK (v < 10)")
    call = OneCall(source, destination)
    call.maintain("tables", "kv")
    call.wait_for_status("kv", "ERROR")
    source.wait_for(status, "FAILED COPY")
    assert_healthy(destination)

    destination.execute("ALTER TABLE kv DROP CONSTRAINT small")
    writer = sandbox.session(source)
    writer.run("BEGIN", "INSERT INTO kv VALUES (2, 2)")
    mend(source, "could not be copied")
    source.wait_for(status, "COPYING COPY")
    assert_healthy(source, destination)
    writer.run("COMMIT")
    call.assert_in_sync()
    source.wait_for(status, "OK -")
    assert_healthy(source, destination)


def test_two_way_tables(stream: Stream) -> None:
    stream.create_tables(f"""CREATE TABLE {ODD} (id serial PRIMARY KEY, {ODD} int,
                                                 b int GENERATED ALWAYS AS (1) STORED);
                             CREATE TABLE down (id int GENERATED BY DEFAULT AS IDENTITY (INCREMENT -1) PRIMARY KEY)""")
    pairs = [(stream.source, stream.destination, "south"), (stream.destination, stream.source, "north")]
    for _, peer, name in pairs:
        peer.call("streams_adm.set_global_name", name)
        peer.call("streams_adm.set_up_queue")
        peer.call("streams_adm.add_schema_rules", "public", "capture", "out")
    for database, peer, name in pairs:
        database.call("streams_adm.create_database_link", name, peer.conninfo)
        database.call("apply_adm.create_apply", "streams_queue", "in", source_database=name)
        database.call("propagation_adm.create_propagation", "over", "streams_queue", "streams_queue", name)
        mend(database, "has no instantiation SCN", source_scn=peer.call("streams.get_system_change_number"))
    for database, _, _ in pairs:
        mend(database, "does not log all old values")
        mend(database, "has no conflict handler")
        assert len(advice(database, "can give the same values")) == 2
    for database, _, _ in pairs:
        run_advice(database, "can give the same values")
        mend(database, "is stopped")

    def settle() -> None:
        for database, _, _ in pairs:
            database.call("streams_adm.wait_for_sync")

    for database, _, _ in pairs * 3:
        database.execute(f"INSERT INTO {ODD} DEFAULT VALUES; INSERT INTO down DEFAULT VALUES")
    settle()
    for database, _, _ in pairs:
        database.call("apply_adm.stop_apply", "in")
    for number, (database, _, _) in enumerate(pairs):
        database.execute(f"UPDATE {ODD} SET {ODD} = {number}")
    for database, _, _ in pairs:
        mend(database, "is stopped")
    settle()
    for database, _, _ in pairs:
        assert database.column(f"SELECT {ODD} FROM {ODD}") == [0] * 6
        assert_healthy(database)


def test_settings_and_privileges(sandbox: Sandbox) -> None:
    stream = sandbox.own_stream(source={"max_replication_slots": 1})
    source, destination = stream.source, stream.destination
    stream.replicate(KV)
    for database, stage in ((source, "capture"), (destination, "apply")):
        stream.stop(stage)
        database.execute(f"CREATE ROLE {ODD} SUPERUSER")
        database.call(f"{stage}_adm.alter_{stage}", f"the_{stage}", **{f"{stage}_user": ODD})
        database.execute(f"""ALTER ROLE {ODD} NOSUPERUSER; ALTER TABLE kv ENABLE ROW LEVEL SECURITY;
                             REVOKE ALL ON SCHEMA public FROM PUBLIC""")
        mend(database, "which lacks")
        stream.start(stage)
    source.execute("INSERT INTO kv VALUES (1, 1)")
    stream.assert_in_sync()

    mend(source, "sets no limit", wal_limit="10GB")
    source.server.restart(settings={"max_worker_processes": 3})
    mend(source, "of max_worker_processes are in use")
    mend(source, "of max_replication_slots are in use")
    source.server.reload({"pg_streams.enabled": "off"})
    mend(source, "pg_streams.enabled is off")
    if source.value("SELECT current_setting('output_plugin_libraries', true)"):
        source.server.restart(settings={"output_plugin_libraries": "pgoutput, test_decoding"})
        mend(source, "output_plugin_libraries lacks")
        assert source.value("SHOW output_plugin_libraries") == "pgoutput, test_decoding, pg_streams"
    mend(source, "fsync is off")


def test_wal_and_spill(sandbox: Sandbox) -> None:
    small_pool = {"pg_streams.pool_size": "1MB"}
    stream = sandbox.own_stream(small_pool | {"min_wal_size": "32MB", "max_wal_size": "32MB"}, small_pool)
    source = stream.source

    def burn_wal(segments: int) -> None:
        source.run(*["SELECT pg_logical_emit_message(true, '', ''), pg_switch_wal()"] * segments)

    stream.replicate(EVENTS)
    stream.stop("propagation")
    source.run(*event_transactions(megabytes=4))
    mend(source, "has spilled")
    stream.sync()
    with stream.destination.session() as blocker:
        stream.destination.server.reload({"pg_streams.max_spill_size": "1MB"})
        blocker.run("BEGIN", "LOCK events")
        source.run(*event_transactions(megabytes=4))
        mend(stream.destination, "pauses its publishers")

    build = source.call("capture_adm.build")
    stream.stop("capture")
    burn_wal(4)
    held_mb = source.value("""SELECT (pg_current_wal_lsn() - restart_lsn)::bigint >> 20 FROM pg_replication_slots
                              WHERE slot_name = %s""", stream.view("capture")["slot_name"])
    source.server.reload({"max_slot_wal_keep_size": f"{held_mb + 32}MB"})
    mend(source, "may lose its slot")
    assert any(str(build) in script for script in advice(source, "more than max_wal_size"))
    run_advice(source, "more than max_wal_size")
    # A slot lets WAL go at the server's next record of running transactions, which a checkpoint brings forward.
    wait_until(lambda: source.run("CHECKPOINT") or stream.sync() or not advice(source, "more than max_wal_size"),
               "the WAL to be released")
    stream.assert_in_sync()

    stream.stop("capture")
    source.wait_for("SELECT NOT bool_or(active) FROM pg_replication_slots")
    source.call("pg_drop_replication_slot", stream.view("capture")["slot_name"])
    source.server.restart(settings={"wal_level": "replica"})
    mend(source, "wal_level is not logical")
    mend(source, "has lost its replication slot")


def test_copy_gets_no_other_advice(sandbox: Sandbox) -> None:
    server = sandbox.server("all")
    original = server.database()
    original.call("streams_adm.set_up_queue")
    original.call("apply_adm.create_apply", "streams_queue", "in")
    original.close()
    for name, replaces_original in (("heir", True), ("clone", False)):
        server.admin.execute(f"CREATE DATABASE {name} TEMPLATE {original.name}")
        copy = Database(server, name)
        with copy:
            assert copy.column("SELECT component FROM streams_adm.health_check()") == ["database"]
            mend(copy, "is a restored, cloned", replaces_original=replaces_original)
            assert copy.value("SELECT EXISTS (TABLE dba_apply)") == replaces_original

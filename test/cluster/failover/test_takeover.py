"""A promoted standby goes on with the streams by itself, and no other copy of the source does."""

import pytest

from harness import Cluster, Database, Pgbench, Sandbox, assert_same_contents, wait_until
from harness.advice import advice, mend
from harness.failover import SLOT_POSITIONS, Replicated, is_ready, nudge
from harness.faults import fault
from harness.one_call import OneCall
from harness.samples import KV

INSERT = "INSERT INTO kv SELECT coalesce(max(id), 0) + 1, 0 FROM kv"


def streaming(sandbox: Sandbox, destination: Database, definitions: str = KV) -> tuple[Replicated, OneCall]:
    servers = Replicated(sandbox)
    servers.primary.execute(definitions)
    pair = OneCall(servers.primary, destination)
    servers.enable()
    pair.maintain("global", include_ddl=True)
    pair.sync()
    return servers, pair


def assert_goes_on(servers: Replicated, pair: OneCall) -> None:
    pair.source = servers.primary
    pair.source.wait_for("SELECT bool_and(status = 'ENABLED') AND NOT streams_catalog.is_promoted() FROM dba_capture")
    pair.source.execute(INSERT)
    pair.assert_in_sync()


@pytest.mark.core
@pytest.mark.slow
def test_a_failover_under_load_and_another_after_pg_rewind(sandbox: Sandbox, destination: Database) -> None:
    servers, pair = streaming(sandbox, destination)
    Pgbench(servers.primary).initialize()
    for _ in range(2):
        with Pgbench(servers.primary).running(), Pgbench(servers.standby).running():
            servers.wait_until_ready()
            servers.fail_over()
            servers.primary.wait_for("SELECT max(mtime) > localtimestamp - interval '0.1 s' FROM pgbench_history")
            servers.rejoin()
        assert_goes_on(servers, pair)
        Pgbench.assert_balanced(destination)


def test_nothing_passes_a_standby_that_is_away(sandbox: Sandbox, destination: Database) -> None:
    servers, pair = streaming(sandbox, destination)
    source = servers.primary
    servers.standby.server.stop()
    source.execute(INSERT)
    assert "held back for standby b" in source.refusal("SELECT streams_adm.wait_for_sync(timeout => '1 s')")
    assert source.rows('SELECT bottleneck, state FROM dba_streams_status, "v$streams_capture"') == [
        ("STANDBY b", "WAITING FOR STANDBY")]
    assert destination.rows("TABLE kv") == []
    assert "not connected" in source.value("SELECT reason FROM dba_streams_failover WHERE standby = 'b'")
    mend(source, "is away", is_gone=True)
    pair.assert_in_sync()

    servers.standby.server.start()
    mend(source, "a failover would end its streams")
    assert source.rows("TABLE streams_catalog.standby") == [("b", True)]


def test_the_list_of_standbys(sandbox: Sandbox) -> None:
    source = Replicated(sandbox).primary
    listed = "SELECT array_agg(standby) FROM dba_streams_failover WHERE is_ready"
    assert "physical slots are: b" in source.refusal("SELECT streams_adm.enable_failover()")
    for wrong in ("c", "b; c"):
        assert "there is no physical replication slot" in source.refusal("SELECT streams_adm.enable_failover(%s)",
                                                                         wrong)
    assert "at most 16" in source.refusal(
        "SELECT streams_adm.enable_failover(ARRAY(SELECT generate_series(1, 17)::text))")
    for typed in ("b", " B ,", '"b"', ["B"], "{b}"):
        source.call("streams_adm.disable_failover")
        assert source.value(listed) is None
        source.execute(f"SELECT streams_adm.enable_failover(%s::text{'[]' * isinstance(typed, list)})", typed)
        assert source.value(listed) == ["b"]

    source.call("streams_adm.disable_failover")
    source.server.reload({"synchronous_standby_names": "*"})
    source.wait_for("SELECT sync_state = 'sync' FROM pg_stat_replication WHERE state = 'streaming'")
    source.call("streams_adm.enable_failover")
    assert source.value(listed) == ["b"]


@pytest.mark.slow
def test_neither_a_test_copy_nor_the_old_primary_feeds_anybody(cluster: Cluster, sandbox: Sandbox,
                                                               destination: Database) -> None:
    servers, pair = streaming(sandbox, destination)
    servers.wait_until_ready()
    # A copy of the standby's files has the slots too.
    servers.standby.server.stop()
    copy = Database(sandbox.keep(cluster.cold_copy(servers.standby.server, "copy", {"primary_slot_name": "drill"})),
                    servers.primary.name)
    servers.standby.server.start()
    assert copy.rows(SLOT_POSITIONS)
    copy.server.promote()
    copy.execute("INSERT INTO kv VALUES (-1, 0)")
    copy.wait_for("SELECT status = 'DISABLED' FROM dba_propagation")

    old = servers.fail_over()
    assert_goes_on(servers, pair)
    old.server.start()
    old.execute("INSERT INTO kv VALUES (-2, 0)")
    wait_until(lambda: old.rows(SLOT_POSITIONS) == [], "the old primary to drop its slot")
    assert advice(old, "promoted copy")
    assert_goes_on(servers, pair)


@pytest.mark.core
@pytest.mark.slow
def test_a_demoted_primary_drops_its_slots_and_can_take_over_again(sandbox: Sandbox, destination: Database) -> None:
    servers, pair = streaming(sandbox, destination)
    for _ in range(2):
        servers.wait_until_ready()
        old = servers.fail_over(cleanly=True)
        assert_goes_on(servers, pair)
        servers.rejoin(rewind=False)
        wait_until(lambda: not (old.server.data / "pg_streams.timeline").exists(), "the old slots to go")


@pytest.mark.core
@pytest.mark.slow
def test_a_planned_switchover_needs_no_slot_at_the_standby(sandbox: Sandbox, destination: Database) -> None:
    servers = Replicated(sandbox)
    pair = OneCall(servers.primary, destination)
    pair.source.execute(KV)
    Pgbench(pair.source).initialize()
    pair.maintain("global")
    for _ in range(2):
        Pgbench(pair.source).run(100)
        pair.source.wait_for("SELECT count(*) = 0 FROM pg_stat_activity WHERE application_name = 'pgbench'")
        pair.source.call("streams_adm.prepare_upgrade")
        old = servers.fail_over(cleanly=True)
        pair.source = servers.primary
        pair.source.close()
        pair.source.run("SET default_transaction_read_only = off", "SELECT streams_adm.adopt_configuration()")
        pair.sync()
        assert_goes_on(servers, pair)
        servers.rejoin(rewind=False)
        wait_until(lambda: old.rows(SLOT_POSITIONS) == [], "the old primary to drop its slot")


@pytest.mark.slow
def test_during_a_copy(sandbox: Sandbox, destination: Database) -> None:
    servers, pair = streaming(sandbox, destination)
    source = servers.primary
    source.execute("INSERT INTO kv SELECT n, n FROM generate_series(1, 200000) AS n")
    servers.wait_until_ready()
    with destination.server.database() as second:
        source.call("streams_adm.create_database_link", "west", second.conninfo)
        with fault(source, "copy_after_range_read", "wait", skip=1):
            source.call("streams_adm.maintain_global", destination_database="west")
        servers.fail_over()
        assert_goes_on(servers, pair)
        pair.source.call("streams_adm.wait_for_sync")
        assert_same_contents(pair.source, second, ["kv"])
        pair.source.call("streams_adm.remove_destination", "west")
        second.drop()


@pytest.mark.slow
def test_during_a_split(sandbox: Sandbox, destination: Database) -> None:
    servers, pair = streaming(sandbox, destination)
    source, second = servers.primary, sandbox.server("second").database()
    source.call("streams_adm.create_database_link", "west", second.conninfo)
    source.call("streams_adm.maintain_global", destination_database="west")
    source.call("streams_adm.wait_for_sync")
    servers.wait_until_ready()
    second.server.stop()
    source.execute("SELECT capture_adm.set_parameter(capture_name, 'split_threshold', '0') FROM dba_capture")
    source.execute(INSERT)
    source.wait_for("SELECT bool_or(status = 'SPLIT DONE') FROM dba_streams_split_merge")
    source.execute(INSERT)
    pair.sync()
    servers.wait_until_ready()

    servers.fail_over()
    second.server.start()
    pair.source = servers.primary
    pair.source.execute(INSERT)
    pair.source.wait_for("SELECT bool_or(status = 'MERGE DONE') FROM dba_streams_split_merge")
    pair.source.call("streams_adm.wait_for_sync")
    for database in (destination, second):
        assert_same_contents(pair.source, database, ["kv"])


@pytest.mark.slow
def test_one_end_of_a_two_way_pair(sandbox: Sandbox) -> None:
    servers, other = Replicated(sandbox), sandbox.server("other").database("other")
    servers.primary.execute(KV)
    other.call("streams_adm.create_database_link", "back", servers.conninfo)
    pair = OneCall(servers.primary, other)
    servers.enable()
    pair.maintain("tables", "kv", bi_directional=True)
    pair.sync()
    servers.wait_until_ready()

    servers.standby.server.stop()
    other.execute("INSERT INTO kv VALUES (-1, 0)")
    servers.primary.run("INSERT INTO kv VALUES (-2, 0)")
    servers.primary.wait_for("SELECT count(*) = 2 FROM kv")
    servers.primary.server.stop("immediate")
    servers.standby.server.start()
    servers.fail_over()
    other.call("streams_adm.wait_for_sync")
    assert_goes_on(servers, pair)
    assert other.column("SELECT id FROM kv ORDER BY id") == [-1, 0]


@pytest.mark.slow
def test_a_copy_waits_for_the_standby_of_its_destination(sandbox: Sandbox, source: Database) -> None:
    servers = Replicated(sandbox, sandbox.server("destination").database("destination"))
    source.execute(f"{KV} INSERT INTO kv VALUES (1, 1); CREATE TABLE late AS TABLE kv")
    pair = OneCall(source, servers.primary, servers.conninfo)
    servers.enable()
    pair.maintain("tables", "kv")
    pair.sync()
    servers.standby.server.stop()
    pair.maintain("tables", "late")
    servers.primary.wait_for("SELECT count(*) > 0 FROM pg_stat_activity WHERE query ~ 'receiver_await_[s]tandbys' "
                             "AND state = 'active'")
    servers.primary.server.stop("immediate")
    servers.standby.server.start()
    servers.fail_over()
    pair.destination = servers.primary
    source.execute(INSERT)
    pair.assert_in_sync()


@pytest.mark.slow
def test_a_hub(sandbox: Sandbox, source: Database, destination: Database) -> None:
    hub = Replicated(sandbox)
    for database in (source, destination):
        database.execute(KV)
    for database in (source, hub.primary, destination):
        database.call("streams_adm.set_up_queue", queue_name="q")
    source.call("streams_adm.create_database_link", "hub", hub.conninfo)
    hub.primary.call("streams_adm.create_database_link", "spoke", destination.conninfo)
    source.call("streams_adm.add_table_rules", "kv", "capture", "c", "q")
    source.call("propagation_adm.create_propagation", "p", "q", "q", "hub")
    hub.primary.call("propagation_adm.create_propagation", "p", "q", "q", "spoke")
    destination.call("apply_adm.create_apply", "q", "a")
    destination.call("apply_adm.set_table_instantiation_scn", "kv", source.value("TABLE global_name"),
                     source.value("SELECT streams.get_system_change_number()::text"))
    hub.enable()
    destination.call("apply_adm.start_apply", "a")
    source.run("SELECT capture_adm.start_capture('c')", INSERT, "SELECT streams_adm.wait_for_sync()")

    hub.standby.server.stop()
    source.run(INSERT, INSERT)
    hub.primary.server.stop("immediate")
    hub.standby.server.start()
    hub.fail_over()
    hub.primary.wait_for("SELECT NOT streams_catalog.is_promoted()")
    source.run(INSERT, "SELECT streams_adm.wait_for_sync()")
    assert_same_contents(source, destination, ["kv"])


@pytest.mark.slow
def test_a_standby_that_was_not_ready_is_repaired(sandbox: Sandbox, destination: Database) -> None:
    servers = Replicated(sandbox)
    pair = OneCall(servers.primary, destination)
    Pgbench(pair.source).initialize()
    pair.maintain("global")
    pair.sync()
    servers.standby.server.stop()
    Pgbench(pair.source).run(200)
    pair.sync()
    pair.source.server.stop("immediate")
    servers.standby.server.start()
    servers.fail_over()
    pair.source = servers.primary
    with Pgbench(pair.source, seed=9).running():
        assert "resync_destination" in pair.source.wait_for("SELECT error_message FROM dba_capture")
        pair.source.call("streams_adm.resync_destination", "east")
        pair.sync()
    pair.assert_in_sync()


@pytest.mark.slow
def test_a_copied_slot_without_its_wal_is_a_gap(sandbox: Sandbox, destination: Database) -> None:
    if destination.server.installation.major >= 17:
        pytest.skip("the server keeps no such copy")
    pair = OneCall(sandbox.server("source").database(), destination)
    pair.source.execute(KV)
    pair.maintain("global")
    pair.sync()
    pair.source.run("SELECT capture_adm.stop_capture(capture_name) FROM dba_capture", INSERT)
    servers = Replicated(sandbox, pair.source)
    servers.enable()
    servers.oldest_wal = "0/0"
    servers.copy_slots(advance=False)
    servers.standby.wait_for("SELECT count(*) > 0 FROM streams_catalog.standby")
    assert not is_ready(pair.source, "b")
    servers.fail_over()
    pair.source = servers.primary
    pair.source.wait_for("SELECT NOT streams_catalog.is_promoted()")
    pair.source.execute("SELECT capture_adm.start_capture(capture_name) FROM dba_capture")
    mend(pair.source, "gap in the stream")
    pair.assert_in_sync()


@pytest.mark.slow
def test_a_copied_slot_that_cannot_decode_is_a_gap(sandbox: Sandbox, destination: Database) -> None:
    if destination.server.installation.major >= 17:
        pytest.skip("the server keeps no such copy")
    servers, pair = streaming(sandbox, destination)
    source = servers.primary
    # The slot comes to restart where a transaction is open. Without the snapshot that was saved there, decoding can
    # begin only after that transaction's end.
    with source.server.admin.session() as elsewhere:
        elsewhere.run("BEGIN", "SELECT pg_current_xact_id()")
        began = source.value("SELECT pg_current_wal_insert_lsn()::text")

        def has_moved() -> bool:
            nudge(source)
            return bool(source.value("SELECT required_checkpoint_scn > %s FROM dba_capture", began))

        wait_until(has_moved, "the slot to move")
        source.execute("SELECT capture_adm.stop_capture(capture_name) FROM dba_capture")
        source.wait_for("SELECT NOT active FROM pg_replication_slots WHERE plugin = 'pg_streams'")
        source.run("CHECKPOINT", INSERT)
        servers.copy_slots(advance=False)
        servers.standby.wait_for("SELECT count(*) = 1 FROM kv")
        assert "no usable copy" in source.value("SELECT reason FROM dba_streams_failover WHERE standby = 'b'")
        servers.fail_over()
    pair.source = servers.primary
    pair.source.wait_for("SELECT NOT streams_catalog.is_promoted()")
    pair.source.execute("SELECT capture_adm.start_capture(capture_name) FROM dba_capture")
    assert "cannot decode" in pair.source.wait_for("SELECT error_message FROM dba_capture")
    mend(pair.source, "cannot decode")
    pair.assert_in_sync()

"""A source that loses the slot, is set back, is replaced, or is a standby; and cutting over from one."""

import pytest

from harness import Database, Sandbox, Session, assert_same_contents, wait_until
from harness.downstream import STOCK_MAJOR, Inward, left_at
from harness.faults import fault, release
from harness.migration import differences, follow_advice
from harness.samples import KV
from harness.waiting import TIMEOUT_SECONDS

pytestmark = pytest.mark.downstream


def following_kv(source: Database, destination: Database) -> Inward:
    source.run(KV, "INSERT INTO kv SELECT n, n FROM generate_series(1, 99) n")
    inward = Inward(source, destination)
    inward.maintain("schemas", "public", capture_name="c")
    inward.assert_in_sync()
    return inward


def assert_gap_is_mended(inward: Inward, cause: str) -> None:
    refusal = inward.sync_refusal()
    assert cause in refusal
    advice = inward.hub.value("SELECT advice FROM streams_adm.health_check() WHERE finding ~ 'gap in the'")
    assert "resync_destination" in advice
    inward.hub.execute(advice)
    assert_follows(inward)


def assert_follows(inward: Inward) -> None:
    inward.assert_in_sync()
    inward.source.execute("UPDATE kv SET v = v + 1")
    inward.assert_in_sync()


def point_link_at(inward: Inward, source: Database) -> None:
    server = inward.hub.value("SELECT quote_ident(srvname) FROM pg_foreign_server")
    inward.hub.execute(f"ALTER SERVER {server} OPTIONS (SET port '{source.server.port}', SET dbname '{source.name}')")
    inward.source = source


def stop_and_lose(inward: Inward, lost: str) -> None:
    name, = inward.source.slots()
    inward.hub.call("capture_adm.stop_capture", "c")
    inward.source.wait_for("SELECT NOT active FROM pg_replication_slots WHERE slot_name = %s", name)
    inward.source.run(
        f"DROP PUBLICATION {name}" if lost == "publication" else f"SELECT pg_drop_replication_slot('{name}')",
        "DELETE FROM kv WHERE id = 5")


@pytest.mark.old_source
@pytest.mark.parametrize("lost", ["slot", "publication"])
def test_a_loss_at_the_source_is_a_gap(source: Database, destination: Database, lost: str) -> None:
    inward = following_kv(source, destination)
    stop_and_lose(inward, lost)
    inward.hub.call("capture_adm.start_capture", "c")
    assert_gap_is_mended(inward, lost)
    assert inward.progress("kv")["rows_deleted"] == 1


@pytest.mark.old_source
@pytest.mark.skipif(STOCK_MAJOR >= 18, reason="its sender passes over a publication that is missing")
def test_a_publication_that_only_the_sender_misses_is_a_gap(source: Database, destination: Database) -> None:
    inward = following_kv(source, destination)
    name, = source.slots()
    source.execute(f"DROP PUBLICATION {name}; DELETE FROM kv WHERE id = 5; CREATE PUBLICATION {name} FOR TABLE kv")
    assert_gap_is_mended(inward, "publication")


@pytest.mark.parametrize("lost", ["slot", "publication"])
def test_one_call_repairs_a_loss_that_the_capture_has_not_met(source: Database, destination: Database,
                                                              lost: str) -> None:
    inward = following_kv(source, destination)
    stop_and_lose(inward, lost)
    inward.hub.call("streams_adm.resync_destination", inward.LINK)
    assert_follows(inward)


def test_a_repair_keeps_a_slot_that_others_read(sandbox: Sandbox, source: Database, destination: Database) -> None:
    inward = following_kv(source, destination)
    other = sandbox.server("west").database()
    destination.call("streams_adm.create_database_link", "west", other.conninfo)
    destination.call("streams_adm.maintain_schemas", "public", source_database=inward.LINK,
                     destination_database="west", capture_name="c")
    destination.call("streams_adm.wait_for_sync", "west", f"{TIMEOUT_SECONDS} s")
    destination.call("capture_adm.stop_capture", "c")
    source.execute("DELETE FROM kv WHERE id = 6")
    destination.call("streams_adm.resync_destination", "west")
    inward.assert_in_sync()
    destination.call("streams_adm.wait_for_sync", "west", f"{TIMEOUT_SECONDS} s")

    # The repair that meets a gap says so, instead of waiting.
    stop_and_lose(inward, "slot")
    destination.call("streams_adm.resync_destination", "west")
    assert inward.sync_refusal("west").startswith("capture C")
    destination.call("streams_adm.resync_destination", "west")
    destination.call("streams_adm.wait_for_sync", "west", f"{TIMEOUT_SECONDS} s")
    assert_same_contents(source, other, ["kv"])


def following_renamed(source: Database, destination: Database,
                      ddl: str = KV + "; INSERT INTO kv SELECT n, n FROM generate_series(1, 99) n") -> Inward:
    """The rules know `kv` only as `pairs`."""
    source.run(ddl, "ALTER TABLE kv RENAME TO pairs")
    inward = Inward(source, destination)
    inward.maintain("tables", "pairs", capture_name="c", include_ddl=True)
    inward.sync()
    source.execute("ALTER TABLE pairs RENAME TO kv")
    inward.sync()
    return inward


def renew(inward: Inward) -> None:
    inward.hub.call("capture_adm.stop_capture", "c")
    inward.hub.call("streams_adm.resync_destination", inward.LINK)


def test_a_renamed_table_is_followed_if_the_helper_tells_of_it_first(source: Database, destination: Database) -> None:
    inward = following_renamed(source, destination)
    with fault(destination, "capture_after_slot_created", "wait"):
        renew(inward)
    with source.session() as older:
        # It holds up the first inspection.
        older.run("BEGIN", "SELECT txid_current()")
        source.execute("CREATE INDEX ON kv (v)")
        release(destination, "capture_after_slot_created")
        destination.wait_for("SELECT EXISTS (SELECT FROM streams_catalog.source_table WHERE origin = 'JOURNAL')")
        older.execute("COMMIT")
    assert_follows(inward)


def test_a_renamed_table_is_followed_after_a_crash_at_the_new_slot(sandbox: Sandbox, source: Database) -> None:
    with sandbox.server("destination").database() as destination:
        inward = following_renamed(source, destination)
        with fault(destination, "capture_after_slot_created", "kill"):
            renew(inward)
        assert_follows(inward)


def test_a_renamed_table_with_no_partition_is_followed_after_a_gap(source: Database, destination: Database) -> None:
    inward = following_renamed(source, destination, """
        CREATE TABLE kv (id int PRIMARY KEY, v int) PARTITION BY RANGE (id);
        CREATE TABLE first PARTITION OF kv FOR VALUES FROM (0) TO (10)""")
    source.execute("DROP TABLE first")
    for _ in range(2):
        inward.sync()
        renew(inward)
    inward.sync()
    source.run("CREATE TABLE second PARTITION OF kv FOR VALUES FROM (10) TO (20)", "INSERT INTO kv VALUES (11, 1)")
    inward.assert_in_sync("kv")


def test_a_renamed_table_that_is_gone_leaves_no_name_to_another(source: Database, destination: Database) -> None:
    inward = following_renamed(source, destination)
    stop_and_lose(inward, "slot")
    for end in (source, destination):
        end.execute("DROP TABLE kv")
    source.execute("CREATE TABLE pairs (id int PRIMARY KEY)")
    renew(inward)
    inward.sync()
    source.execute("CREATE TABLE kv (secret text)")
    inward.sync()
    assert source.column("SELECT tablename FROM pg_publication_tables WHERE schemaname = 'public'") == ["pairs"]


@pytest.mark.parametrize("is_replaced", [False, True], ids=["lost_slot", "another_server"])
def test_a_renamed_table_is_followed_after_a_gap(sandbox: Sandbox, stock_cluster, source: Database,
                                                 destination: Database, is_replaced: bool) -> None:
    inward = following_renamed(source, destination)
    if is_replaced:
        other = sandbox.keep(stock_cluster().server("other", own_identifier=True)).database()
        other.run(KV, "INSERT INTO kv VALUES (1, -1)")
        point_link_at(inward, other)
    else:
        stop_and_lose(inward, "slot")
        inward.hub.call("capture_adm.start_capture", "c")
    assert_gap_is_mended(inward, "gap")


def test_a_repair_waits_for_a_capture_that_has_not_read_a_rename(source: Database, destination: Database) -> None:
    inward = following_renamed(source, destination)
    with fault(destination, "capture_before_enqueue", "wait"):
        source.execute("DELETE FROM kv WHERE id = 1")
    source.execute("ALTER TABLE kv RENAME TO third")
    repair = "SELECT streams_adm.resync_destination('rds')"
    assert "has not read that table public.kv became public.third" in destination.refusal(repair)
    release(destination, "capture_before_enqueue")
    inward.sync()
    destination.execute(repair)
    inward.assert_in_sync()


def test_a_table_that_is_renamed_while_the_slot_is_made_is_followed(source: Database, destination: Database) -> None:
    inward = following_renamed(source, destination)
    with source.session() as older:
        older.run("BEGIN", "SELECT txid_current()")
        renew(inward)
        source.wait_for("SELECT count(*) > 0 FROM pg_stat_activity WHERE wait_event = 'transactionid'")
        for end in (source, destination):
            end.execute("ALTER TABLE kv RENAME TO third")
        older.execute("COMMIT")
    inward.sync()
    source.execute("UPDATE third SET v = 0")
    inward.assert_in_sync()


def test_a_copy_waits_for_a_rename_that_the_capture_has_not_read(source: Database, destination: Database) -> None:
    source.run(KV, "INSERT INTO kv VALUES (1, 1)", "CREATE TABLE other (id int PRIMARY KEY)")
    inward = Inward(source, destination)
    inward.maintain("tables", "other", include_ddl=True)
    inward.sync()
    with fault(destination, "copy_before_snapshot", "wait"):
        inward.maintain("tables", "kv", include_ddl=True)
    with fault(destination, "capture_before_enqueue", "wait"):
        source.execute("INSERT INTO other VALUES (1)")
    source.execute("ALTER TABLE kv RENAME TO third")
    with fault(destination, "copy_after_definitions", "wait"):
        release(destination, "copy_before_snapshot")
    release(destination, "copy_after_definitions")
    release(destination, "capture_before_enqueue")
    inward.assert_in_sync()


def test_a_renamed_schema_that_is_gone_leaves_no_name_to_another(source: Database, destination: Database) -> None:
    source.run(KV, "CREATE SCHEMA s")
    inward = Inward(source, destination)
    inward.maintain("schemas", "s, public", capture_name="c", include_ddl=True)
    inward.sync()
    source.execute("ALTER SCHEMA s RENAME TO n")
    inward.sync()
    stop_and_lose(inward, "slot")
    for end in (source, destination):
        end.execute("DROP SCHEMA n")
    renew(inward)
    inward.sync()
    source.execute("CREATE SCHEMA n; CREATE TABLE n.private (secret text)")
    inward.sync()
    assert destination.tables() == ["public.kv"]
    assert source.column("SELECT tablename FROM pg_publication_tables WHERE schemaname = 'n'") == []


def test_a_table_that_left_the_publication_is_out_of_step(source: Database, destination: Database) -> None:
    inward = following_kv(source, destination)
    source.execute(f"ALTER PUBLICATION {source.slots()[0]} DROP TABLE kv; DELETE FROM kv WHERE id = 5")
    assert "resync_table" in inward.sync_refusal()
    inward.hub.call("streams_adm.resync_table", "kv", inward.LINK)
    inward.assert_in_sync()


def test_another_server_behind_the_address(sandbox: Sandbox, stock_cluster, source: Database,
                                           destination: Database) -> None:
    inward = following_kv(source, destination)
    other = sandbox.keep(stock_cluster().server("other", own_identifier=True)).database()
    other.run(KV, "INSERT INTO kv VALUES (1, -1)")
    point_link_at(inward, other)
    assert_gap_is_mended(inward, "another server")


def test_a_source_that_was_set_back_with_its_slot(sandbox: Sandbox, stock_cluster, destination: Database) -> None:
    source = sandbox.stock_server().database()
    inward = following_kv(source, destination)
    source.server.stop()
    earlier = Database(sandbox.keep(stock_cluster().cold_copy(source.server, "earlier")), source.name)
    source.server.start()
    source.execute("UPDATE kv SET v = 0")
    inward.assert_in_sync()

    # Its WAL passes the capture's position, with other changes.
    earlier.run("UPDATE kv SET v = v + 1 WHERE id < 50", "SELECT pg_switch_wal()", "DELETE FROM kv WHERE id = 1")
    inward.hub.call("capture_adm.stop_capture", "c")
    point_link_at(inward, earlier)
    inward.hub.call("capture_adm.start_capture", "c")
    assert_gap_is_mended(inward, "another history")


def test_removal_says_what_is_left_at_a_source_that_is_away(sandbox: Sandbox, destination: Database) -> None:
    source = sandbox.stock_server().database()
    inward = following_kv(source, destination)
    source.server.stop()
    hints: list[str] = []
    inward.hub.connection.add_notice_handler(lambda notice: hints.append(notice.message_hint or ""))
    inward.hub.call("streams_adm.remove_destination", inward.LINK, force=True)
    source.server.start()
    source.run(*next(hint for hint in hints if hint.startswith("Run there: "))[11:].split("; "))
    assert left_at(source) == []


@pytest.mark.core
@pytest.mark.skipif(STOCK_MAJOR < 16, reason="came with PostgreSQL 16")
def test_a_standby_does_the_decoding_and_is_then_promoted(sandbox: Sandbox, destination: Database) -> None:
    primary = sandbox.stock_server(settings={"hot_standby_feedback": "on"}).database()
    primary.run(KV, "INSERT INTO kv SELECT n, n FROM generate_series(1, 99) n")
    standby = Database(sandbox.standby(primary.server), primary.name)
    inward = Inward(standby, destination)
    assert "no link to its primary" in inward.refusal("schemas", "public")
    destination.call("streams_adm.create_database_link", "its_primary", primary.conninfo)
    inward.maintain("schemas", "public", include_ddl=True)
    inward.sync()
    primary.run("ALTER TABLE kv ADD w int", "UPDATE kv SET w = id")
    inward.assert_in_sync()
    assert primary.slots() == [] and len(standby.slots()) == 1

    primary.server.stop()
    standby.server.promote()
    standby.execute("DELETE FROM kv WHERE id < 9")
    inward.assert_in_sync()


@pytest.mark.core
@pytest.mark.skipif(STOCK_MAJOR < 17, reason="came with PostgreSQL 17")
def test_a_failover_slot_follows_the_source(sandbox: Sandbox, destination: Database) -> None:
    primary = sandbox.stock_server(settings={"hot_standby_feedback": "on"}).database()
    primary.call("pg_create_physical_replication_slot", "second")
    server = sandbox.standby(primary.server)
    server.restart(settings={"primary_slot_name": "second", "sync_replication_slots": "on"})
    primary.server.reload({"synchronized_standby_slots": "second"})
    inward = following_kv(primary, destination)
    standby = Database(server, primary.name)

    def is_synchronized() -> bool:
        primary.run("UPDATE kv SET v = v + 1 WHERE id = 1", "SELECT pg_log_standby_snapshot()")
        return bool(standby.value("SELECT NOT temporary FROM pg_replication_slots WHERE synced"))

    wait_until(is_synchronized, "the slot to be synchronized")
    primary.server.stop("immediate")
    server.promote()
    point_link_at(inward, standby)
    standby.execute("DELETE FROM kv WHERE id = 2")
    inward.assert_in_sync()


@pytest.mark.old_source
def test_cut_over_makes_the_source_read_only_by_default(inward: Inward, app: Session) -> None:
    app.run("CREATE TABLE t (id serial PRIMARY KEY)", "INSERT INTO t DEFAULT VALUES")
    inward.maintain("global")
    inward.sync()
    follow_advice(inward.hub, inward.destination,
                  [(*row[:3], row[3].replace(":'password'", "'x'")) for row in differences(inward.hub, inward.LINK)])
    inward.source.execute("SELECT")
    assert "role postgres" in inward.hub.refusal("SELECT streams_adm.cut_over('rds', fall_back => false)")
    inward.source.close()
    app.wait_for(
        "SELECT count(*) = 0 FROM pg_stat_activity WHERE (datname, usename) = (current_database(), 'postgres')")

    app.execute("INSERT INTO t DEFAULT VALUES")
    inward.hub.call("streams_adm.cut_over", inward.LINK, fall_back=False)
    assert any("only read-only by default" in notice for notice in inward.hub.notices)
    assert "read-only" in app.refusal("INSERT INTO t DEFAULT VALUES")
    assert_same_contents(app, inward.destination, ["t"])
    assert inward.destination.value("INSERT INTO t DEFAULT VALUES RETURNING id") == 3
    assert left_at(inward.source) == []

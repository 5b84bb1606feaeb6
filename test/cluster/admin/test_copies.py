"""A dump, a template or a file copy of a configured database keeps the configuration, and keeps it off."""

from contextlib import suppress

import pytest
from psycopg.errors import LockNotAvailable

from harness import Cluster, Database, Sandbox, Stream, wait_until
from harness.releases import dump, restore
from harness.samples import KV

STATUSES = """SELECT status, error_message FROM dba_capture UNION ALL SELECT status, error_message FROM dba_propagation
              UNION ALL SELECT status, error_message FROM dba_apply"""


def wait_until_disabled(copy: Database) -> None:
    wait_until(lambda: {status for status, _ in copy.rows(STATUSES)} == {"DISABLED"}, "the copy to be disabled")
    assert all("adopt_configuration" in message for _, message in copy.rows(STATUSES))
    assert not any(copy.workers(role) for role in ("capture", "propagation", "apply"))


def configuration(database: Database) -> dict[str, list[object]]:
    views = ("dba_streams_rules", "dba_queues", "(SELECT db_link, username FROM dba_db_links)", "global_name",
             "dba_capture_parameters", "dba_apply_parameters", "dba_apply_instantiated_objects",
             "dba_capture_prepared_tables")
    return {view: database.column(f"SELECT v::text FROM {view} v ORDER BY 1") for view in views}


def assert_original_goes_on(stream: Stream, copy: Database) -> None:
    copy.execute("INSERT INTO kv VALUES (100, 100)")
    stream.source.execute("INSERT INTO kv VALUES (2, 2)")
    stream.assert_in_sync()
    assert stream.statuses() == ["ENABLED"] * 3
    assert stream.view("propagation")["error_message"] is None


@pytest.mark.parametrize("options", [(), ("--inserts",)])
def test_restored_source_never_feeds_the_destination(sandbox: Sandbox, stream: Stream, options: tuple[str]) -> None:
    stream.replicate(KV)
    stream.source.call("capture_adm.set_parameter", "the_capture", "split_threshold", "77")
    stream.source.call("streams_adm.add_heartbeat", "the_capture")
    slots = stream.source.slots()
    copy = sandbox.database("source", extension=False)
    restore(dump(stream.source, *options), copy)

    wait_until_disabled(copy)
    assert configuration(copy) == configuration(stream.source)
    for start in ("capture_adm.start_capture('the_capture')", "propagation_adm.start_propagation('the_propagation')"):
        assert "adopt_configuration" in copy.refusal(f"SELECT {start}")
    assert_original_goes_on(stream, copy)

    copy.call("streams_adm.remove_streams_configuration")
    assert copy.rows(STATUSES) == []
    assert (copy.slots(), stream.source.slots()) == ([], slots)


def test_restored_destination_goes_on_once_adopted(sandbox: Sandbox, stream: Stream) -> None:
    stream.replicate(KV)
    stream.source.execute("INSERT INTO kv VALUES (1, 1)")
    stream.sync()
    stream.stop("apply")
    stream.source.execute("INSERT INTO kv VALUES (2, 2)")
    scn = stream.scn()
    stream.source.call("streams_catalog.request_mark", scn)
    stream.wait_for_acknowledgement(scn)
    stream.stop("propagation")
    stream.destination.call("streams_adm.prepare_upgrade")
    stream.source.execute("INSERT INTO kv VALUES (3, 3)")

    copy = sandbox.database("destination", extension=False)
    restore(dump(stream.destination), copy)
    assert configuration(copy) == configuration(stream.destination)
    stream.destination = copy
    link = stream.source.value("SELECT quote_ident(srvname) FROM pg_foreign_server")
    stream.source.execute(f"ALTER SERVER {link} OPTIONS (SET dbname '{copy.name}')")
    stream.start("propagation")
    stream.wait_for_error("propagation", "adopt_configuration")

    copy.call("streams_adm.adopt_configuration")
    assert copy.rows("TABLE kv") == [(1, 1)]
    stream.start("apply", "propagation")
    stream.assert_in_sync()


def test_adoption_before_the_manager_has_noticed_the_copy(sandbox: Sandbox) -> None:
    stream = sandbox.own_stream()
    stream.replicate(KV)
    destination = stream.destination
    destination.server.restart(settings={"pg_streams.enabled": "off"})
    destination.execute("UPDATE streams_catalog.queue SET home = 'elsewhere'")
    with destination.session() as adopting:
        adopting.run("BEGIN", "SELECT streams_adm.adopt_configuration()")
        with suppress(LockNotAvailable):
            destination.execute("SET LOCAL lock_timeout = '50ms'; SELECT streams_catalog.disable_copies()")
        adopting.execute("COMMIT")
    destination.server.restart(settings={"pg_streams.enabled": "on"})
    stream.source.execute("INSERT INTO kv VALUES (1, 1)")
    stream.assert_in_sync()


def test_adopted_dump_of_a_source_reports_its_missing_slot(sandbox: Sandbox, stream: Stream) -> None:
    stream.replicate(KV)
    copy = sandbox.database("source", extension=False)
    restore(dump(stream.source), copy)
    stream.source.drop()
    stream.source = copy
    wait_until_disabled(copy)
    copy.call("streams_adm.adopt_configuration")
    assert "gap" in stream.wait_for_abort("capture")
    assert copy.slots() == []


@pytest.mark.core
def test_clone_from_a_template(sandbox: Sandbox) -> None:
    stream = sandbox.own_stream()
    stream.replicate(KV)
    stream.source.close()
    stream.source.server.admin.execute(f"CREATE DATABASE clone TEMPLATE {stream.source.name}")
    with Database(stream.source.server, "clone") as clone:
        wait_until_disabled(clone)
        assert_original_goes_on(stream, clone)
        assert clone.slots() == []


def test_renamed_database_is_no_copy(sandbox: Sandbox) -> None:
    stream = sandbox.own_stream()
    stream.replicate(KV)
    stream.source.close()
    stream.source.server.admin.execute(f"ALTER DATABASE {stream.source.name} RENAME TO renamed")
    with Database(stream.source.server, "renamed") as stream.source:
        stream.source.execute("INSERT INTO kv VALUES (1, 1)")
        stream.assert_in_sync()


def test_copy_of_the_files_with_their_slots(sandbox: Sandbox, cluster: Cluster) -> None:
    stream = sandbox.own_stream()
    stream.replicate(KV)
    stream.source.server.stop()
    with Database(sandbox.keep(cluster.cold_copy(stream.source.server, "copy")), stream.source.name) as copy:
        stream.source.server.start()
        wait_until_disabled(copy)
        assert_original_goes_on(stream, copy)


def test_only_a_superuser_adopts_or_prepares(sandbox: Sandbox) -> None:
    database = sandbox.server("alone").database()
    database.run("CREATE ROLE admin LOGIN", "SELECT streams_auth.grant_admin_privilege('admin')")
    with database, database.session("admin") as admin:
        for routine in ("adopt_configuration", "prepare_upgrade"):
            assert "superuser" in admin.refusal(f"SELECT streams_adm.{routine}()")

"""What release 1.0 stored opens whole, and a fresh, an upgraded and a restored install are the same."""

from typing import Iterator

import pytest

from harness import Database, Sandbox, Stream
from harness.catalog import catalog_columns, catalog_rows, extension_objects
from harness.releases import dump, load_present_library, released_database, restore, upgrade
from harness.samples import KV
from harness.schemas import assert_converged, replicate_with_ddl

pytestmark = pytest.mark.upgrade

ROLES = "CREATE ROLE admin; CREATE ROLE sender; CREATE ROLE auditor; CREATE ROLE deputy"
GRANTS = """
    SELECT streams_auth.grant_admin_privilege('admin');
    SELECT streams_adm.set_up_queue(queue_name => 'spare');
    SELECT aqadm.grant_queue_privilege('ENQUEUE', 'spare', 'sender');
    GRANT SELECT ON dba_apply TO auditor WITH GRANT OPTION;
    SET ROLE auditor; GRANT SELECT ON dba_apply TO deputy; RESET ROLE;
    GRANT EXECUTE ON FUNCTION streams_adm.resync_table, streams_adm.remove_destination(text) TO auditor;
    GRANT EXECUTE ON FUNCTION streams_adm.maintain_global(
        text, text, text, text, boolean, text, text, text, text, text, text, text, text, text, text, text, text, text,
        boolean, boolean, text, int) TO auditor;
    GRANT EXECUTE ON FUNCTION streams.set_tag TO PUBLIC;
    REVOKE SELECT ON dba_db_links FROM pg_monitor"""


@pytest.fixture
def old(sandbox: Sandbox) -> Iterator[Stream]:
    with released_database(sandbox, "hq") as source, released_database(sandbox, "east") as destination:
        yield Stream(source, destination)


def make_own_views(database: Database) -> list[str]:
    """A user's view on each of ours, and on the health check."""
    views = database.column("""SELECT relname::text FROM pg_class
                               WHERE relkind = 'v' AND relnamespace = 'public'::regnamespace ORDER BY 1""")
    assert len(views) > 40
    database.execute("CREATE SCHEMA own; CREATE VIEW own.health AS SELECT * FROM streams_adm.health_check()")
    for view in views:
        database.execute(f"CREATE VIEW own.{view} AS TABLE public.{view}")
    return [f"own.{view}" for view in ("health", *views)]


def fill_every_store(stream: Stream) -> None:
    """Leave a transaction in the error queue, one in the queue table, and one in the source's WAL alone."""
    source, destination = stream.source, stream.destination
    source.call("capture_adm.set_parameter", "the_capture", "split_threshold", "77")
    source.call("streams_adm.add_heartbeat", "the_capture")
    source.execute("INSERT INTO kv VALUES (1, 1)")
    stream.sync()
    destination.execute("INSERT INTO kv VALUES (2, 0)")
    source.execute("TRUNCATE other; INSERT INTO kv VALUES (2, 2); ALTER TABLE other ADD note text DEFAULT 'x'")
    stream.wait_for_queued_error()
    stream.wait_for_abort("apply")
    source.execute("UPDATE kv SET v = 7 WHERE id = 1; INSERT INTO other VALUES (5, 'y'); CREATE TABLE late AS TABLE kv")
    scn = stream.scn()
    source.call("streams_catalog.request_mark", scn)
    stream.wait_for_acknowledgement(scn)
    assert destination.value("SELECT sum(messages) FROM streams_catalog.stored_batch") > 0
    stream.stop("capture")
    source.execute("INSERT INTO kv VALUES (3, 3); ALTER TABLE late ADD n float8 DEFAULT random()")


def deliver_every_store(stream: Stream) -> None:
    stream.destination.execute("DELETE FROM kv WHERE id = 2")
    stream.retry_errors()
    stream.start("capture", "propagation")
    assert_converged(stream, "--table=kv", "--table=other", "--table=late")
    assert stream.source.column("SELECT status FROM dba_streams_status") == ["OK"]


def set_up(stream: Stream) -> list[str]:
    for database in (stream.source, stream.destination):
        database.run(ROLES, GRANTS)
        views = make_own_views(database)
    stream.create_tables(f"{KV}; CREATE TABLE other (id int PRIMARY KEY); INSERT INTO other VALUES (1)")
    replicate_with_ddl(stream, "global")
    return views


def stop_workers(database: Database) -> None:
    database.server.restart(settings={"pg_streams.enabled": "off"})


def assert_same_objects(found: Database, fresh: Database) -> None:
    wanted, present = extension_objects(fresh), extension_objects(found)
    assert (sorted(wanted - present)[:9], sorted(present - wanted)[:9]) == ([], [])


def test_fresh_upgraded_and_restored_are_the_same(sandbox: Sandbox, old: Stream) -> None:
    views = set_up(old)
    fill_every_store(old)
    present = sandbox.server("present", {"pg_streams.enabled": "off"})
    fresh = present.database("fresh")
    fresh.run(ROLES, GRANTS)

    for database in (old.source, old.destination):
        stop_workers(database)
        columns = catalog_columns(database)
        rows = catalog_rows(database, columns)
        old_dump = dump(database)
        upgrade(database)
        restored, restored_again = (present.database(extension=False) for _ in range(2))
        restore(old_dump, restored)
        restore(dump(database), restored_again)
        for found in (database, restored, restored_again):
            assert catalog_rows(found, columns) == rows
            if found is restored:
                found.call("streams_adm.adopt_configuration")
            assert_same_objects(found, fresh)
            for view in views:
                found.rows(f"TABLE {view}")

    for database in (old.source, old.destination):
        database.server.restart(settings={"pg_streams.enabled": "on"})
    deliver_every_store(old)


def test_restored_destination_delivers_what_it_held(sandbox: Sandbox, old: Stream) -> None:
    proxy = sandbox.proxy(old)
    set_up(old)
    fill_every_store(old)
    script = dump(old.destination)
    old.destination.server.stop()
    upgrade(old.source)

    old.destination = sandbox.server("present").database("east", extension=False)
    old.destination.execute(ROLES)
    restore(script, old.destination)
    proxy.redirect(old.destination)
    old.destination.call("streams_adm.adopt_configuration")
    deliver_every_store(old)


def test_application_goes_on_before_the_extension_is_updated(old: Stream) -> None:
    old.create_tables(KV)
    replicate_with_ddl(old, "global")
    upgrade(old.destination)
    old.source.server.installation.install()
    assert "Restart the server" in old.source.refusal("ALTER EXTENSION pg_streams UPDATE")

    load_present_library(old.source)
    old.source.run("INSERT INTO kv VALUES (1, 1)", "TRUNCATE kv", "INSERT INTO kv VALUES (2, 2)",
                   "CREATE TEMP TABLE scratch AS TABLE kv", "DROP TABLE scratch", "VACUUM FULL kv")
    assert "ALTER EXTENSION pg_streams UPDATE" in old.source.refusal("ALTER TABLE kv ADD n int")
    old.source.run("ALTER EXTENSION pg_streams UPDATE", "ALTER TABLE kv ADD n int DEFAULT 3")
    assert_converged(old)


def test_upgrade_drops_nothing_of_the_user_s(sandbox: Sandbox) -> None:
    with released_database(sandbox, "alone") as database:
        database.execute("CREATE VIEW prying AS TABLE streams_catalog.parameter_definition")
        load_present_library(database)
        assert "view public.prying" in database.refusal("ALTER EXTENSION pg_streams UPDATE")
        database.run("DROP VIEW prying", "ALTER EXTENSION pg_streams UPDATE")

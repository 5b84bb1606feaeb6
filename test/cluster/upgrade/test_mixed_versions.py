"""The two ends go from release 1.0 to the present one at different times. The stream may wait, and never gives up."""

from typing import Iterator

import pytest

from harness import Database, Sandbox, wait_until
from harness.file_copy import FileCopy
from harness.one_call import OneCall
from harness.releases import load_present_library, released_database, upgrade
from harness.samples import KV

pytestmark = pytest.mark.upgrade

MAX_FAILURES = 3


@pytest.fixture
def old(sandbox: Sandbox) -> Iterator[OneCall]:
    with released_database(sandbox, "hq") as source, released_database(sandbox, "east") as destination:
        stream = OneCall(source, destination)
        source.run(KV, "CREATE TABLE other (id int PRIMARY KEY)", "INSERT INTO other VALUES (1)")
        stream.maintain("tables", "kv", propagation_name="sender", include_ddl=True)
        source.execute("INSERT INTO kv VALUES (1, 1)")
        stream.assert_in_sync("kv")
        source.call("propagation_adm.set_parameter", "sender", "max_retry_interval", "0.2")
        yield stream


def give_up_early(source: Database, is_on: bool) -> None:
    """A restart of the destination is an outage like any other, so this is off while one lasts."""
    source.call("propagation_adm.set_parameter", "sender", "max_failures", str(MAX_FAILURES) if is_on else None)


def wait_for_reason(source: Database, reason: str) -> None:
    source.wait_for("SELECT status NOT IN ('OK', 'FAILED') AND error_message ~ %s FROM dba_streams_status", reason)


def outlast_max_failures(source: Database) -> None:
    give_up_early(source, True)
    tries: set[object] = set()

    def has_tried_often() -> bool:
        status, error_date = source.rows("SELECT status, error_date FROM dba_propagation")[0]
        assert status == "ENABLED"
        tries.add(error_date)
        return len(tries) > MAX_FAILURES + 1

    wait_until(has_tried_often, "the propagation to try several times")
    give_up_early(source, False)


def assert_ends_well(stream: OneCall, *tables: str) -> None:
    stream.source.execute("UPDATE kv SET v = v + 100")
    stream.assert_in_sync(*tables)
    stream.source.wait_for("SELECT status = 'OK' FROM dba_streams_status")


def test_destination_first(old: OneCall) -> None:
    source, destination = old.source, old.destination
    load_present_library(destination)
    source.run("INSERT INTO kv VALUES (2, 2)", "ALTER TABLE kv ADD note text DEFAULT 'a'")
    # The old sender counts failures, so it must have none.
    source.wait_for("SELECT state = 'Waiting for apply to read' FROM v$propagation_sender")
    wait_for_reason(source, "library is of version")
    assert "library is of version" in source.refusal("SELECT streams_adm.wait_for_sync(timeout => '2 s')")
    assert source.rows("SELECT status, failures FROM dba_propagation") == [("ENABLED", 0)]
    assert destination.rows("TABLE kv") == [(1, 1)]

    destination.execute("ALTER EXTENSION pg_streams UPDATE")
    source.run("TRUNCATE kv", "INSERT INTO kv VALUES (3, 3)")
    assert_ends_well(old, "kv")
    old.maintain("tables", "other")
    wait_for_reason(source, "waiting for the source's upgrade")

    as_released = FileCopy(source.server)
    load_present_library(source)
    source.execute("INSERT INTO kv VALUES (4, 4)")
    assert "ALTER EXTENSION pg_streams UPDATE" in source.refusal("TABLE dba_streams_status")
    source.execute("ALTER EXTENSION pg_streams UPDATE")
    assert_ends_well(old, "kv", "other")

    as_released.put_back()
    source.execute("ALTER EXTENSION pg_streams UPDATE")
    assert "gap" in old.sync_refusal()


def test_source_first(old: OneCall) -> None:
    source, destination = old.source, old.destination
    upgrade(source)
    source.run("INSERT INTO kv VALUES (2, 2)", "ALTER TABLE kv ADD note text DEFAULT 'a'")
    wait_for_reason(source, "waiting for the destination's upgrade")
    outlast_max_failures(source)
    assert "destination's upgrade" in source.refusal("SELECT streams_adm.wait_for_sync(timeout => '0.1 s')")

    load_present_library(destination)
    source.execute("INSERT INTO kv VALUES (3, 3)")
    source.wait_for("SELECT sqlstate = '55S03' AND error_date > %s FROM dba_propagation",
                    destination.value("SELECT now()"))
    outlast_max_failures(source)
    assert destination.rows("TABLE kv") == [(1, 1)]

    destination.execute("ALTER EXTENSION pg_streams UPDATE")
    assert_ends_well(old, "kv")


def test_copy_waits_for_the_destination(old: OneCall) -> None:
    upgrade(old.source)
    old.maintain("tables", "other")
    wait_until(lambda: "upgrade" in (old.progress("other")["waiting_for"] or ""), "the copy to say what it waits for")
    upgrade(old.destination)
    assert_ends_well(old, "kv", "other")

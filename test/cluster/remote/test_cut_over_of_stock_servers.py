"""cut_over to and from servers that have no pg_streams, and back again."""

import pytest

from harness import Database, Sandbox, Session, assert_same_contents
from harness.downstream import Inward, hand_to_application, left_at
from harness.faults import fault
from harness.one_call import OneCall
from harness.remote import Outward, Through

pytestmark = pytest.mark.remote

TABLE = "CREATE TABLE t (id serial PRIMARY KEY); CREATE TABLE log (n int)"
WRITE = "WITH noted AS (INSERT INTO log VALUES (1)) INSERT INTO t DEFAULT VALUES RETURNING id"


def application_at(database: Database) -> Session:
    """A cut-over cannot end a superuser's session at a stock server."""
    session = hand_to_application(database)
    if database.server.installation.has_extension:
        database.execute("ALTER ROLE app PASSWORD 'as a stock server seems to have'")
    else:
        database.close()
    return session


def assert_moves(hub: Database, name: str, old: Session, new: Session) -> None:
    last = old.value(WRITE)
    hub.call("streams_adm.cut_over", name)
    for session in (old, new):
        session.close()
    assert "read-only" in old.refusal(WRITE) or "new home" in old.refusal(WRITE)
    assert new.value(WRITE) == last + 1
    for _ in range(2):
        hub.call("streams_adm.wait_for_sync")
    assert_same_contents(new, old, ["t", "log"])
    assert new.value("SELECT count(*) FROM log") == last + 1
    assert hub.value("SELECT count(*) FROM dba_apply") == 1


def own_server(sandbox: Sandbox) -> Database:
    return sandbox.server("ours").database()


def start(stream: OneCall, writer: Session) -> None:
    writer.run(TABLE, WRITE)
    stream.maintain("schemas", "public")
    stream.sync()


@pytest.mark.core
def test_to_a_stock_server_and_back(sandbox: Sandbox, destination: Database) -> None:
    hub = own_server(sandbox)
    with application_at(hub) as old, application_at(destination) as new:
        start(Outward(hub, destination, "app"), old)
        assert_moves(hub, "east", old, new)
        assert_moves(hub, hub.value("TABLE global_name"), new, old)


def test_from_a_stock_server_with_a_way_back(sandbox: Sandbox) -> None:
    source, hub = sandbox.database("stock"), own_server(sandbox)
    with application_at(source) as old, application_at(hub) as new:
        start(Inward(source, hub, "app"), old)
        assert_moves(hub, "rds", old, new)


def test_between_two_stock_servers_and_back(sandbox: Sandbox, source: Database, destination: Database) -> None:
    first = sandbox.database("stock")
    with application_at(first) as old, application_at(destination) as new:
        start(Through(first, source, destination, ("app", "app")), old)
        assert_moves(source, "east", old, new)
        assert_moves(source, "west", new, old)
        source.call("streams_adm.cut_over", "east", fall_back=False)
        assert left_at(first) == left_at(destination) == []
        new.close()
        new.execute(WRITE)


@pytest.mark.parametrize("point, is_decided", [("cut_over_before_decision", False), ("cut_over_after_decision", True)])
def test_a_crash_leaves_just_one_end_open(sandbox: Sandbox, destination: Database, point: str,
                                          is_decided: bool) -> None:
    first, hub = sandbox.database("stock"), own_server(sandbox)
    with application_at(first) as old, application_at(destination) as new:
        start(Through(first, hub, destination, ("app", "app")), old)
        with fault(hub, point, "kill"):
            hub.call("streams_adm.cut_over", "east")
        assert hub.wait_for("SELECT status FROM dba_streams_cut_over WHERE end_time IS NOT NULL") == (
            "CUT OVER" if is_decided else "FAILED")
        for session in (old, new):
            session.close()
        (new if is_decided else old).execute(WRITE)
        hub.call("streams_adm.wait_for_sync")
        assert_same_contents(old, new, ["t", "log"])
        assert [session.value("SHOW default_transaction_read_only") for session in (old, new)] == [
            "on" if is_decided else "off", "off"]
        hub.call("streams_adm.remove_streams_configuration")


def test_a_way_back_that_cannot_work_is_refused_beforehand(sandbox: Sandbox) -> None:
    hub, destination = own_server(sandbox), sandbox.stock_server(settings={"wal_level": "replica"}).database()
    with application_at(hub) as old, application_at(destination) as new:
        start(Outward(hub, destination, "app"), old)
        refusal = hub.refusal("SELECT streams_adm.cut_over('east')")
        assert "wal_level = logical" in refusal and "fall_back => false" in refusal
        hub.call("streams_adm.cut_over", "east", fall_back=False)
        assert new.value(WRITE) == 2

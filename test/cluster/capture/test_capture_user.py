"""A capture takes only what its user may read, as of now."""

import pytest

from harness import Sandbox, Stream

TABLE = "CREATE SCHEMA shop; CREATE TABLE shop.t (id int PRIMARY KEY)"
LOSSES = {
    "select": ("REVOKE SELECT ON shop.t FROM readers", "GRANT SELECT ON shop.t TO readers"),
    "schema": ("REVOKE USAGE ON SCHEMA shop FROM readers", "GRANT USAGE ON SCHEMA shop TO readers"),
    "membership": ("REVOKE readers FROM miner", "GRANT readers TO miner"),
    "row security": ("ALTER TABLE shop.t ENABLE ROW LEVEL SECURITY", "ALTER ROLE miner BYPASSRLS"),
}


@pytest.fixture
def mined(sandbox: Sandbox) -> Stream:
    stream = sandbox.own_stream()
    stream.create_tables(TABLE)
    stream.create_queues()
    stream.source.execute("""CREATE ROLE readers; CREATE ROLE miner IN ROLE readers;
                             GRANT USAGE ON SCHEMA shop TO readers; GRANT SELECT ON shop.t TO readers""")
    stream.source.call("aqadm.grant_queue_privilege", "ENQUEUE", "capture_queue", "miner")
    stream.source.call("capture_adm.create_capture", "capture_queue", "the_capture", capture_user="miner")
    stream.add_rules("apply", "schema", "shop")
    stream.create_propagation()
    stream.destination.call("apply_adm.set_schema_instantiation_scn", "shop", stream.source_name, stream.scn(),
                            recursive=True)
    stream.start("capture", "apply")
    return stream


def test_losing_the_right_stops_it_and_getting_it_back_loses_nothing(mined: Stream) -> None:
    for key, (loss, (take, give)) in enumerate(LOSSES.items()):
        mined.source.execute("INSERT INTO shop.t VALUES (%s)", key)
        mined.assert_in_sync("shop.t")
        mined.source.run(take, f"INSERT INTO shop.t VALUES ({key + 100})")
        assert "capture user miner may not read every row of table shop.t" in mined.wait_for_abort("capture"), loss
        assert mined.view("capture")["sqlstate"] == "42501"
        assert key + 100 not in mined.destination.column("TABLE shop.t")
        mined.source.execute(give)
        mined.start("capture")
    mined.assert_in_sync("shop.t")


def test_a_revoke_holds_for_the_backlog_too(mined: Stream) -> None:
    mined.sync()
    mined.stop("capture")
    mined.source.run("INSERT INTO shop.t VALUES (1)", LOSSES["select"][0])
    mined.start("capture")
    assert "may not read" in mined.wait_for_abort("capture")
    assert mined.destination.rows("TABLE shop.t") == []


def test_a_table_is_filled_and_granted_in_one_transaction(mined: Stream) -> None:
    mined.sync()
    definition = "CREATE TABLE shop.later (id int PRIMARY KEY)"
    mined.destination.execute(definition)
    mined.source.execute(f"{definition}; INSERT INTO shop.later VALUES (1); GRANT SELECT ON shop.later TO miner")
    mined.assert_in_sync("shop.later")

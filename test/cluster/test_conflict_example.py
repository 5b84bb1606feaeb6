"""The example of docs/guides/two-way.md, run as it is printed, between two databases that both take writes."""

import re
from pathlib import Path

import pytest

from harness import Database, Stream

PAGE = Path(__file__).parents[2] / "docs" / "guides" / "two-way.md"


def replicate_back(stream: Stream) -> None:
    west, east = stream.source, stream.destination
    east.call("streams_adm.set_up_queue", queue_name="outgoing", queue_table="outgoing")
    west.call("streams_adm.set_up_queue", queue_name="incoming", queue_table="incoming")
    east.call("streams_adm.create_database_link", stream.source_name, west.conninfo)
    west.call("streams_adm.add_table_rules", "customer", "apply", "back", "incoming",
              source_database=stream.destination_name)
    east.call("streams_adm.add_table_rules", "customer", "capture", "back", "outgoing")
    east.call("propagation_adm.create_propagation", "back", "outgoing", "incoming", stream.source_name)
    west.call("apply_adm.set_table_instantiation_scn", "customer", stream.destination_name,
              east.call("streams.get_system_change_number"))
    east.call("capture_adm.start_capture", "back")


@pytest.mark.core
def test_both_databases_settle_each_conflict_alike(stream: Stream) -> None:
    west, east = stream.source, stream.destination
    stream.replicate("\n".join(re.findall(r"```sql\n(.*?)```", PAGE.read_text(), re.DOTALL)))
    replicate_back(stream)
    west.execute("INSERT INTO customer SELECT id, 'first', '2030-01-01', 'west' FROM generate_series(1, 6) id")
    stream.sync()
    stream.stop("apply")

    def update(database: Database, key: int, day: int) -> None:
        site = "west" if database is west else "east"
        database.execute("UPDATE customer SET name = %s, site = %s, changed_at = %s WHERE id = %s",
                         f"from {site}", site, f"2030-01-{day}", key)

    for key, west_day, east_day in [(1, 12, 13), (2, 13, 12), (3, 12, 12)]:
        update(west, key, west_day)
        update(east, key, east_day)
    update(west, 4, 12)
    update(east, 5, 12)
    west.run("DELETE FROM customer WHERE id IN (5, 6)", """
        INSERT INTO customer VALUES (7, 'from west', '2030-01-12', 'west'), (8, 'from west', '2030-01-12', 'west')""")
    east.run("DELETE FROM customer WHERE id IN (4, 6)", """
        INSERT INTO customer VALUES (7, 'from east', '2030-01-13', 'east'), (8, 'from east', '2030-01-12', 'east')""")

    stream.start("apply")
    west.call("apply_adm.start_apply", "back")
    east.call("streams_adm.wait_for_sync", timeout="60 s")
    stream.assert_in_sync()
    assert west.rows("SELECT id, name FROM customer ORDER BY id") == [
        (1, "from east"), (2, "from west"), (3, "from west"), (7, "from east"), (8, "from west")]

    east.execute("ALTER TABLE customer ADD CONSTRAINT named CHECK (name <> '')")
    west.execute("UPDATE customer SET name = ''")
    assert "named" in stream.wait_for_abort("apply")

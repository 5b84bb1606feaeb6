"""docs/guides/two-way.md, run as it is printed, with only its addresses and SCNs filled in."""

import itertools
import random
import re
from pathlib import Path

import pytest

from harness import Database, Sandbox, assert_same_contents
from harness.two_way import set_applies, settle

PAGE = Path(__file__).parents[3] / "docs" / "guides" / "two-way.md"
FUTURE = "2100-01-01"

Pair = tuple[Database, Database]


def fill_in(text: str, pattern: str, value: str) -> str:
    text, count = re.subn(pattern, lambda _: value, text)
    assert count == 1, f"the page no longer has one {pattern}"
    return text


def swap_names(text: str) -> str:
    return re.sub("east|west", lambda name: "west" if name[0] == "east" else "east", text)


@pytest.fixture
def pair(source: Database, destination: Database) -> Pair:
    table, rule, streams, start = re.findall(r"```sql\n(.*?)```", PAGE.read_text(), re.DOTALL)
    sides = [(source, destination, str), (destination, source, swap_names)]
    for here, there, named in sides:
        here.run(table, rule, fill_in(named(streams), "host=[^']*", there.conninfo))
    for here, there, named in sides:
        here.execute(fill_in(named(start), "0/1A2B3C4", there.call("streams.get_system_change_number")))
    return source, destination


def test_both_databases_settle_each_conflict_alike(pair: Pair) -> None:
    west, east = pair
    # Updates of a row that is stamped in the future tie.
    west.execute("INSERT INTO customer SELECT generate_series(1, 5); INSERT INTO customer VALUES (6, '', %s)", FUTURE)
    settle(pair, "customer")
    set_applies(pair, "stop")

    def update(database: Database, key: int) -> tuple[object, ...]:
        return database.rows("UPDATE customer SET name = %s WHERE id = %s RETURNING change_id, name",
                             "west" if database is west else "east", key)[0]

    for database, key in [(west, 1), (east, 1), (east, 2), (west, 2), (west, 3), (east, 4)]:
        update(database, key)
    _, winner_of_tie = max(update(west, 6), update(east, 6))
    west.run("DELETE FROM customer WHERE id IN (4, 5)", "INSERT INTO customer VALUES (7, 'west')")
    east.run("DELETE FROM customer WHERE id IN (3, 5)", "INSERT INTO customer VALUES (7, 'east')")
    set_applies(pair, "start")
    settle(pair, "customer")
    assert west.rows("SELECT id, name FROM customer ORDER BY id") == [
        (1, "east"), (2, "west"), (6, winner_of_tie), (7, "east")]

    east.execute("ALTER TABLE customer ADD CONSTRAINT named CHECK (name <> '')")
    west.execute("UPDATE customer SET name = ''")
    assert "named" in east.wait_for("SELECT error_message FROM dba_apply_error")


def test_random_rival_writes_converge(pair: Pair) -> None:
    """Includes the loser of a tie going on to change the row again."""
    chance = random.Random(1)
    set_applies(pair, "stop")
    for step in range(400):
        if step == 250:
            set_applies(pair, "start")
        key = chance.randrange(60)
        chance.choice(pair).execute(
            """INSERT INTO customer VALUES (%s, %s, coalesce(%s::timestamptz, now()))
               ON CONFLICT (id) DO UPDATE SET name = excluded.name""",
            key, chance.choice(["a", "b", None]), FUTURE if key % 2 else None)
    settle(pair, "customer")


def test_an_id_is_used_again_while_its_delete_crosses(pair: Pair) -> None:
    west, east = pair
    west.execute("INSERT INTO customer VALUES (2)")
    settle(pair, "customer")
    set_applies(pair, "stop")
    east.run("INSERT INTO customer VALUES (1, 'east')", "UPDATE customer SET name = 'east'")
    west.run("INSERT INTO customer VALUES (1, 'west')", "DELETE FROM customer",
             "INSERT INTO customer VALUES (2, 'again')")
    assert "cannot change" in west.refusal("UPDATE customer SET id = 3")
    set_applies(pair, "start")
    settle(pair, "customer")
    assert west.rows("SELECT id, name FROM customer") == [(2, "again")]


@pytest.mark.slow
def test_three_databases_agree_when_changes_overtake_each_other(sandbox: Sandbox) -> None:
    server = sandbox.server("all", {"max_worker_processes": 32})
    members = {name: server.database(name) for name in ("a", "b", "c")}
    table, rule, *_ = re.findall(r"```sql\n(.*?)```", PAGE.read_text(), re.DOTALL)
    for name, here in members.items():
        here.run(table, rule, f"SELECT streams_adm.set_global_name('{name}'), streams_adm.set_up_queue()",
                 "SELECT streams_adm.add_table_rules('customer', 'capture', 'out')",
                 "SELECT streams_adm.set_up_queue(queue_name => 'inbox'), capture_adm.start_capture('out')")
    for (name, here), (far_name, there) in itertools.permutations(members.items(), 2):
        there.call("apply_adm.create_apply", "inbox", name, source_database=name)
        there.call("apply_adm.set_table_instantiation_scn", "customer", name,
                   here.call("streams.get_system_change_number"))
        there.call("apply_adm.start_apply", name)
        here.call("streams_adm.create_database_link", far_name, there.conninfo)
        here.call("propagation_adm.create_propagation", far_name, "streams_queue", "inbox", far_name)

    def settle_all() -> None:
        for here in members.values():
            here.call("streams_adm.wait_for_sync", timeout="60 s")
        for other in (b, c):
            assert_same_contents(a, other, ["customer"])

    a, b, c = members.values()
    settle_all()
    c.call("apply_adm.stop_apply", "a")
    a.execute("INSERT INTO customer VALUES (1, 'first'), (2, 'first')")
    a.call("streams_adm.wait_for_sync", "b")
    b.run("UPDATE customer SET name = 'second' WHERE id = 1", "DELETE FROM customer WHERE id = 2")
    b.call("streams_adm.wait_for_sync")
    c.call("apply_adm.start_apply", "a")
    settle_all()
    assert c.rows("SELECT id, name FROM customer") == [(1, "second")]

    chance = random.Random(1)
    for step in range(300):
        here, key = chance.choice([a, b, c]), chance.randrange(8)
        if step % 20 == 0:
            here.execute(f"SELECT apply_adm.{chance.choice(['stop', 'start'])}_apply(min(apply_name)) FROM dba_apply")
        here.execute(chance.choice([
            f"INSERT INTO customer VALUES ({key}, '{step}') ON CONFLICT (id) DO UPDATE SET name = excluded.name",
            f"UPDATE customer SET name = '{step}' WHERE id = {key}", f"DELETE FROM customer WHERE id = {key}"]))
    for here in members.values():
        here.execute("SELECT apply_adm.start_apply(apply_name) FROM dba_apply")
    settle_all()

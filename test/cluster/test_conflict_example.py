"""docs/guides/two-way.md, run as it is printed, with only its addresses and SCNs filled in."""

import random
import re
from pathlib import Path

import pytest

from harness import Database, assert_same_contents

PAGE = Path(__file__).parents[2] / "docs" / "guides" / "two-way.md"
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


def set_applies(pair: Pair, verb: str) -> None:
    for database in pair:
        database.execute(f"SELECT apply_adm.{verb}_apply(apply_name) FROM dba_apply")


def settle(pair: Pair) -> None:
    for database in pair:
        database.call("streams_adm.wait_for_sync", timeout="60 s")
    assert_same_contents(*pair, ["customer"])


def test_both_databases_settle_each_conflict_alike(pair: Pair) -> None:
    west, east = pair
    # Updates of a row that is stamped in the future tie.
    west.execute("INSERT INTO customer SELECT generate_series(1, 5); INSERT INTO customer VALUES (6, '', %s)", FUTURE)
    settle(pair)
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
    settle(pair)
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
    settle(pair)

"""Subset rules, and rows that cross their boundary."""

import random

import pytest

from harness import Stream
from harness.rules import RuledStage
from harness.stream import STAGES, Stage

ORDERS = """CREATE TYPE region AS ENUM ('east', 'west', 'north');
            CREATE TABLE orders (id int PRIMARY KEY, region region, amount numeric, body text);
            ALTER TABLE orders ALTER body SET STORAGE EXTERNAL;"""
SUBSETS = ["Region = 'east' AND amount > 2", "orders.region = 'west'"]


@pytest.mark.parametrize("stage", [pytest.param("capture", marks=pytest.mark.core), "propagation", "apply"])
def test_destination_holds_exactly_the_subsets(stream: Stream, stage: Stage) -> None:
    ruled = RuledStage(stream, stage, ORDERS)
    if stage != "capture":
        stream.source.call("capture_adm.prepare_table_instantiation", "orders", "all")
    for condition in SUBSETS:
        ruled.add("subset", "orders", condition)
    ruled.start()
    chance = random.Random(STAGES.index(stage))
    for _ in range(4):
        for _ in range(60):
            key, amount = chance.randrange(12), chance.randrange(6)
            region = chance.choice(["'east'", "'west'", "'north'", "NULL"])
            stream.source.execute(chance.choice([
                f"INSERT INTO orders VALUES ({key}, {region}, {amount}, repeat('{key}', 9000)) ON CONFLICT DO NOTHING",
                f"INSERT INTO orders VALUES ({key}, {region}, {amount}, NULL) ON CONFLICT DO NOTHING",
                f"UPDATE orders SET region = {region} WHERE id >= {key}",
                f"UPDATE orders SET amount = {amount}, id = id + 12 * (SELECT max(id) FROM orders) WHERE id = {key}",
                f"DELETE FROM orders WHERE id = {key} OR id > 1000"]))
        assert ruled.arrived("TABLE orders ORDER BY id") == stream.source.rows(
            f"SELECT * FROM orders WHERE {' OR '.join(SUBSETS)} ORDER BY id")
    stream.source.run("INSERT INTO orders VALUES (-1, 'west')", "TRUNCATE orders")
    assert ruled.arrived("TABLE orders") == []


def test_subset_says_that_old_values_are_not_logged(stream: Stream) -> None:
    ruled = RuledStage(stream, "apply", ORDERS)
    ruled.add("subset", "orders", SUBSETS[1])
    ruled.start()
    stream.source.run("INSERT INTO orders VALUES (1, 'west')", "UPDATE orders SET region = 'east'")
    message = stream.wait_for_abort("apply")
    assert 'lacks the old value of column "region"' in message and "supplemental_logging => 'all'" in message


def test_subset_by_key_needs_only_the_key(stream: Stream) -> None:
    ruled = RuledStage(stream, "apply", ORDERS)
    ruled.add("subset", "orders", "id < 10")
    ruled.start()
    stream.source.run("INSERT INTO orders (id) VALUES (1), (2), (11)", "UPDATE orders SET amount = id",
                      "UPDATE orders SET id = 14 - id WHERE id > 1")
    assert ruled.arrived("SELECT id, amount FROM orders ORDER BY id") == [(1, 1), (3, 11)]

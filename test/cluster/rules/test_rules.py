"""Positive and negative rules for tables, schemas and the whole database, at each stage."""

import pytest

from harness import Stream
from harness.advice import mend
from harness.samples import EVENTS, KV
from harness.stream import STAGES, Stage

TABLES = ["sales.orders", "sales.refunds", "stock.orders"]
DEFINITIONS = "CREATE SCHEMA sales; CREATE SCHEMA stock;" + "".join(
    f"CREATE TABLE {table} (id int PRIMARY KEY, v int);" for table in TABLES)
# For each level: what its rule names, and the tables that it matches.
LEVELS: dict[str, tuple[list[str], list[str]]] = {
    "table": (["sales.orders"], ["sales.orders"]),
    "schema": (["sales"], ["sales.orders", "sales.refunds"]),
    "global": ([], TABLES),
}


def prepare(stream: Stream, open_stages: list[Stage]) -> None:
    stream.create_tables(DEFINITIONS)
    stream.create_queues()
    for stage in open_stages:
        stream.add_rules(stage, "global")


def assert_only_these_arrive(stream: Stream, expected: list[str]) -> None:
    stream.instantiate(TABLES)
    stream.start("capture", "apply")
    # One transaction for all tables, so that a stage has to take a part of it.
    for change in ("INSERT INTO {} VALUES (1, 1), (2, 2)", "UPDATE {} SET v = 3", "DELETE FROM {} WHERE id = 2"):
        stream.source.execute(";".join(change.format(table) for table in TABLES))
    stream.sync()
    assert {table: stream.destination.rows(f"TABLE {table}") for table in TABLES} == {
        table: [(1, 3)] if table in expected else [] for table in TABLES}


@pytest.mark.parametrize("stage", STAGES)
@pytest.mark.parametrize("level", [pytest.param("table", marks=pytest.mark.core), "schema", "global"])
def test_positive_rule(stream: Stream, stage: Stage, level: str) -> None:
    name, matched = LEVELS[level]
    prepare(stream, [other for other in STAGES if other != stage])
    stream.add_rules(stage, level, *name)
    assert_only_these_arrive(stream, matched)


@pytest.mark.parametrize("stage", STAGES)
@pytest.mark.parametrize("level", LEVELS)
def test_negative_rule_beats_a_positive_one(stream: Stream, stage: Stage, level: str) -> None:
    name, matched = LEVELS[level]
    prepare(stream, list(STAGES))
    stream.add_rules(stage, "table", "sales.orders")
    stream.add_rules(stage, level, *name, inclusion_rule=False)
    assert_only_these_arrive(stream, [table for table in TABLES if table not in matched])


@pytest.mark.parametrize("stage", STAGES)
def test_negative_rule_alone_passes_the_rest(stream: Stream, stage: Stage) -> None:
    prepare(stream, [other for other in STAGES if other != stage])
    stream.add_rules(stage, "schema", "sales", inclusion_rule=False)
    assert_only_these_arrive(stream, ["stock.orders"])


def test_rule_for_another_source_does_not_match(stream: Stream) -> None:
    prepare(stream, ["capture", "apply"])
    stream.add_rules("propagation", "schema", "sales", source_database="elsewhere.example.com")
    stream.add_rules("propagation", "schema", "stock", source_database=stream.source_name.upper())
    assert_only_these_arrive(stream, ["stock.orders"])


@pytest.mark.parametrize("stage", STAGES)
def test_rule_added_to_a_running_process_takes_effect(stream: Stream, stage: Stage) -> None:
    stream.replicate(KV)
    stream.source.execute("INSERT INTO kv VALUES (1, 1)")
    stream.sync()
    stream.add_rules(stage, "table", "kv", inclusion_rule=False)
    stream.source.execute("INSERT INTO kv VALUES (2, 2)")
    stream.sync()
    assert stream.destination.rows("TABLE kv") == [(1, 1)]


def test_capture_judges_old_wal_by_the_rules_of_its_time(stream: Stream) -> None:
    stream.create_tables(KV + EVENTS)
    stream.set_up(["kv"])
    stream.stop("capture")
    stream.source.execute("INSERT INTO kv VALUES (1, 1); INSERT INTO events VALUES (1, 'before its rule')")
    stream.add_rules("capture", "table", "kv", inclusion_rule=False)
    stream.add_rules("capture", "table", "events")
    stream.add_rules("apply", "table", "events")
    stream.instantiate(["events"])
    stream.source.execute("INSERT INTO kv VALUES (2, 2); INSERT INTO events VALUES (2, 'after its rule')")

    stream.start("capture")
    stream.sync()
    assert stream.destination.rows("TABLE kv") == [(1, 1)]
    assert stream.destination.rows("TABLE events") == [(2, "after its rule")]


def test_global_rule_covers_new_tables_but_not_the_extensions_own(stream: Stream) -> None:
    prepare(stream, list(STAGES))
    stream.destination.call("apply_adm.set_global_instantiation_scn", stream.source_name, stream.scn(), recursive=True)
    stream.start("capture", "apply")
    stream.create_tables(KV)
    stream.source.run("SELECT streams_adm.set_up_queue(queue_name => 'only_here')",
                      "CREATE TEMP TABLE scratch AS SELECT 1", "CREATE UNLOGGED TABLE cache AS SELECT 1",
                      "CREATE MATERIALIZED VIEW summary AS SELECT 1 AS n", "INSERT INTO kv VALUES (1, 1)", "ANALYZE kv")
    stream.assert_in_sync("kv")
    assert stream.destination.column("SELECT name FROM dba_queues") == ["APPLY_QUEUE"]


def test_rules_follow_the_name_when_a_table_is_renamed(stream: Stream) -> None:
    stream.replicate(KV)
    stream.source.run("INSERT INTO kv VALUES (1, 1)", "ALTER TABLE kv RENAME TO retired",
                      "INSERT INTO retired VALUES (2, 2)", "CREATE TABLE kv (v int, id int PRIMARY KEY)",
                      "INSERT INTO kv VALUES (30, 3)")
    assert "public.kv was created anew" in stream.source.refusal("SELECT streams_adm.wait_for_sync()")
    mend(stream.destination, "is out of step", is_equal=True)
    stream.sync()
    assert stream.destination.rows("TABLE kv ORDER BY id") == [(1, 1), (3, 30)]


def test_each_level_has_its_view(stream: Stream) -> None:
    stream.create_tables(DEFINITIONS)
    stream.create_queues()
    stream.add_rules("apply", "global", include_tagged_lcr=True)
    stream.add_rules("apply", "schema", "sales", inclusion_rule=False)
    stream.add_rules("apply", "table", "stock.orders")
    rows = stream.destination.rows
    assert rows("SELECT streams_name, include_tagged_lcr FROM dba_streams_global_rules") == [("THE_APPLY", "YES")]
    assert rows("SELECT schema_name, rule_set_type FROM dba_streams_schema_rules") == [("sales", "NEGATIVE")]
    assert rows("SELECT table_owner, table_name FROM dba_streams_table_rules") == [("stock", "orders")]

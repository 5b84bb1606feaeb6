"""Declarative and custom transformations at each stage."""

import pytest

from harness import Stream
from harness.rules import RuledStage
from harness.samples import KV
from harness.stream import STAGES, Stage

STAFF = "CREATE SCHEMA hr; CREATE TABLE hr.staff (id int PRIMARY KEY, name text, salary text, notes text);"
PEOPLE = """CREATE SCHEMA directory;
            CREATE TABLE directory.people (site int, person_id int, name text, salary date, seen timestamptz,
                                           PRIMARY KEY (site, person_id));"""
FAN_OUT = """
CREATE FUNCTION fan_out(change streams.lcr) RETURNS SETOF streams.lcr IMMUTABLE LANGUAGE plpgsql AS $$
BEGIN
    IF change.new_values ->> 'w' = '0' THEN RETURN; END IF;
    RETURN NEXT change;
    change.object_name := 'twin';
    RETURN NEXT change;
END $$"""


@pytest.mark.parametrize("stage", STAGES)
def test_declarative_steps_run_in_oracles_order(stream: Stream, stage: Stage) -> None:
    ruled = RuledStage(stream, stage, STAFF, PEOPLE)
    [rule] = ruled.add("table", "hr.staff")
    # Added last to first. Each needs the result of the one below it.
    ruled.call("rename_schema", rule, "hr", "directory")
    ruled.call("rename_table", rule, "hr.staff", "hr.people")
    ruled.call("add_column", rule, "hr.staff", "site", 7, "*")
    ruled.call("add_column", rule, "hr.staff", "seen", column_function="systimestamp")
    ruled.home.execute(f"""SET LOCAL datestyle = 'SQL, DMY';
                           SELECT streams_adm.add_column('{rule}', 'hr.staff', 'salary', date '2020-02-01')""")
    ruled.call("rename_column", rule, "hr.staff", "id", "key")
    ruled.call("delete_column", rule, "hr.staff", "salary")
    ruled.call("keep_columns", rule, "hr.staff", 'ID, "name" ,salary')
    ruled.call("rename_column", rule, "directory.people", "key", "person_id", step_number=1)
    stream.destination.execute("INSERT INTO directory.people VALUES (8, 1, 'other site'), (8, 2, 'other site')")
    ruled.start()
    stream.source.run("INSERT INTO hr.staff SELECT i, 'n' || i, 'secret', 'secret' FROM generate_series(1, 3) i",
                      "UPDATE hr.staff SET name = 'changed' WHERE id = 1", "DELETE FROM hr.staff WHERE id = 2",
                      "UPDATE hr.staff SET id = 4 WHERE id = 3")
    assert ruled.arrived("""SELECT site, person_id, name, salary::text, now() - seen < '5 min'
                            FROM directory.people ORDER BY 1, 2""") == [
        (7, 1, "changed", "2020-02-01", True), (7, 4, "n3", "2020-02-01", True),
        (8, 1, "other site", None, None), (8, 2, "other site", None, None)]
    stream.source.execute("TRUNCATE hr.staff")
    assert ruled.arrived("TABLE directory.people") == []


def test_column_deleted_at_capture_never_leaves_the_source(stream: Stream) -> None:
    ruled = RuledStage(stream, "capture", STAFF + "ALTER TABLE hr.staff REPLICA IDENTITY FULL")
    ruled.add("schema", "hr")
    [rule] = ruled.add("global")
    ruled.call("delete_column", rule, "hr.staff", "salary")
    ruled.start()
    stream.stop("apply")
    stream.source.run("INSERT INTO hr.staff VALUES (1, 'open', 'secret')", "UPDATE hr.staff SET name = 'last'")
    stored = stream.destination.wait_for("""
        SELECT string_agg(encode(batch, 'escape'), '') FROM streams_catalog.stored_batch
        HAVING bool_or(position('last' IN batch) > 0)""")
    assert "open" in stored and "secret" not in stored and "salary" not in stored
    stream.start("apply")
    assert ruled.arrived("TABLE hr.staff") == [(1, "last", None, None)]


@pytest.mark.parametrize("stage", STAGES)
def test_function_follows_migration_and_steps(stream: Stream, stage: Stage) -> None:
    tables = "CREATE TABLE kv (id int PRIMARY KEY, v int, w int); CREATE TABLE twin (LIKE kv INCLUDING ALL)"
    ruled = RuledStage(stream, stage, KV + "ALTER TABLE kv REPLICA IDENTITY FULL", tables)
    ruled.home.execute(FAN_OUT)
    for rule in ruled.add("subset", "kv", "v < 10"):
        ruled.call("rename_column", rule, "kv", "v", "w")
        ruled.call("set_rule_transform_function", rule, "fan_out")
    ruled.start()
    stream.source.run("INSERT INTO kv VALUES (1, 1), (2, 20), (3, 0), (4, 4)", "UPDATE kv SET v = 2 WHERE id = 2",
                      "UPDATE kv SET v = 10 WHERE id = 1", "UPDATE kv SET v = 5 WHERE id = 4")
    for table in ("kv", "twin"):
        assert ruled.arrived(f"TABLE {table} ORDER BY id") == [(2, None, 2), (4, None, 5)]


def test_transformations_change_while_the_stream_runs(stream: Stream) -> None:
    ruled = RuledStage(stream, "capture", KV)
    stream.source.execute("""CREATE FUNCTION doubled(c streams.lcr) RETURNS streams.lcr IMMUTABLE LANGUAGE sql AS $$
        SELECT jsonb_populate_record(c, jsonb_build_object(
            'new_values', c.new_values || jsonb_build_object('v', 2 * (c.new_values ->> 'v')::int))) $$""")
    [rule] = ruled.add("table", "kv")
    ruled.start()
    for key, (routine, arguments) in enumerate([
            ("set_rule_transform_function", ["public.doubled"]), ("set_rule_transform_function", [None]),
            ("delete_column", ["kv", "v"]), ("delete_column", ["kv", "v", "*", 0, "remove"])]):
        ruled.call(routine, rule, *arguments)
        stream.source.execute(f"INSERT INTO kv VALUES ({key}, 1)")
    assert ruled.arrived("TABLE kv ORDER BY id") == [(0, 2), (1, 1), (2, None), (3, 1)]


@pytest.mark.parametrize("stage", ["capture", "apply"])
def test_renamed_partitioned_table(stream: Stream, stage: Stage) -> None:
    parted = """CREATE TABLE parted (id int PRIMARY KEY) PARTITION BY RANGE (id);
                CREATE TABLE low PARTITION OF parted FOR VALUES FROM (0) TO (10);"""
    ruled = RuledStage(stream, stage, parted, parted + "CREATE TABLE flat (id int PRIMARY KEY)")
    [rule] = ruled.add("table", "parted")
    ruled.call("rename_table", rule, "parted", "flat")
    ruled.start()
    stream.source.run("INSERT INTO parted VALUES (1)", "TRUNCATE parted", "INSERT INTO parted VALUES (2)")
    assert ruled.arrived("SELECT (TABLE flat), (TABLE parted)") == [(2, None)]


def test_queued_error_is_retried_as_it_was_transformed(stream: Stream) -> None:
    ruled = RuledStage(stream, "apply", KV, "CREATE TABLE other (id int PRIMARY KEY, w int)")
    [rule] = ruled.add("table", "kv")
    ruled.call("rename_column", rule, "kv", "v", "w")
    ruled.call("rename_table", rule, "kv", "other")
    stream.destination.execute("INSERT INTO other VALUES (1, 0)")
    ruled.start()
    stream.source.execute("INSERT INTO kv VALUES (1, 1), (2, 2)")
    stream.wait_for_queued_error()
    stream.destination.execute("DELETE FROM other")
    stream.retry_errors()
    assert ruled.arrived("TABLE other ORDER BY id") == [(1, 1), (2, 2)]

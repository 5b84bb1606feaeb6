"""Conditions at each stage, their failures and mends, and users' own rule sets."""

import pytest

from harness import Stream
from harness.rules import RuledStage
from harness.samples import KV
from harness.stream import STAGES, Stage

DIVIDES = "10 / (lcr.new_values ->> 'v')::int > 1"
IS_WANTED = """CREATE OR REPLACE FUNCTION is_wanted(v int) RETURNS boolean IMMUTABLE LANGUAGE plpgsql AS
               $$BEGIN RETURN {}; END$$"""


@pytest.mark.parametrize("stage", STAGES)
def test_conditions_choose_changes(stream: Stream, stage: Stage) -> None:
    ruled = RuledStage(stream, stage, KV)
    ruled.add("table", "kv", and_condition=":lcr.get_command_type() <> 'DELETE' /* :lcr.no() */ AND ':dml' <> ''")
    ruled.add("global", inclusion_rule=False, and_condition=""":DML.Get_Value('NEW', '"v"').AccessNumber() < 0""")
    ruled.start()
    stream.source.run("INSERT INTO kv VALUES (1, 1), (2, -2), (3, NULL)", "DELETE FROM kv WHERE id = 1",
                      "UPDATE kv SET v = 30 WHERE id = 3; UPDATE kv SET v = -30 WHERE id = 3")
    assert ruled.arrived("TABLE kv ORDER BY id") == [(1, 1), (3, 30)]


@pytest.mark.parametrize("parallelism", [1, 2])
def test_condition_judges_a_large_transaction_at_capture(stream: Stream, parallelism: int) -> None:
    ruled = RuledStage(stream, "capture", KV)
    stream.source.execute(IS_WANTED.format("mod(v, 3) = 0"))
    ruled.add("table", "kv", and_condition="is_wanted((lcr.new_values ->> 'v')::int)")
    stream.source.call("capture_adm.set_parameter", "the_capture", "parallelism", str(parallelism))
    ruled.start()
    stream.source.run("INSERT INTO kv SELECT i, i FROM generate_series(1, 40000) i",
                      *(f"INSERT INTO kv VALUES (-{i}, {i})" for i in range(1, 40)))
    wanted = stream.source.rows("SELECT * FROM kv WHERE mod(v, 3) = 0 ORDER BY id")
    assert ruled.arrived("TABLE kv ORDER BY id") == wanted


@pytest.mark.parametrize("stage, mend", [
    *((stage, "alter") for stage in STAGES), ("capture", "replace"), ("capture", "function"), ("apply", "function")])
def test_failing_rule_stops_its_stage_until_mended(stream: Stream, stage: Stage, mend: str) -> None:
    ruled = RuledStage(stream, stage, KV)
    ruled.home.execute(IS_WANTED.format("10 / v > 1"))
    [rule] = ruled.add("table", "kv",
                       and_condition="is_wanted((lcr.new_values ->> 'v')::int)" if mend == "function" else DIVIDES)
    ruled.start()
    with stream.source.session() as older:
        older.run("BEGIN", "INSERT INTO kv VALUES (4, 0)")
        stream.source.run("INSERT INTO kv VALUES (1, 1)", "INSERT INTO kv VALUES (2, 0)")
        stream.wait_for_error(stage, f"rule {rule} failed: division by zero")
        older.run("COMMIT")
    stream.source.run("INSERT INTO kv VALUES (3, 100)")

    if mend == "alter":
        condition = ruled.home.value("SELECT rule_condition FROM dba_rules WHERE rule_name = %s", rule)
        ruled.home.call("rule_adm.alter_rule", rule, condition.replace(DIVIDES, "lcr.new_values -> 'v' <> '\"100\"'"))
    elif mend == "replace":
        ruled.call("remove_rule", rule, stage, f"the_{stage}")
        ruled.add("table", "kv", and_condition="(lcr.new_values ->> 'v')::int < 10")
    else:
        ruled.home.execute(IS_WANTED.format("v < 10"))
    stream.start(stage)
    stream.source.run("INSERT INTO kv VALUES (5, 0)")
    assert ruled.arrived("TABLE kv ORDER BY id") == [(1, 1), (2, 0), (4, 0), (5, 0)]


def test_function_at_capture_cannot_read_a_table(stream: Stream) -> None:
    ruled = RuledStage(stream, "capture", KV)
    stream.source.execute(IS_WANTED.format("EXISTS (SELECT FROM public.kv)"))
    ruled.add("table", "kv")
    [rule] = ruled.add("table", "kv", inclusion_rule=False, and_condition="is_wanted(length(lcr.object_name))")
    ruled.start()
    stream.source.execute("INSERT INTO kv VALUES (1, 1)")
    assert "cannot read table kv" in stream.wait_for_abort("capture")
    ruled.call("remove_rule", rule, "capture", "the_capture", inclusion_rule=False)
    stream.start("capture")
    assert ruled.arrived("TABLE kv") == [(1, 1)]


@pytest.mark.parametrize("stage", STAGES)
def test_emptied_rule_set_passes_nothing(stream: Stream, stage: Stage) -> None:
    ruled = RuledStage(stream, stage, KV)
    ruled.add("table", "kv")
    ruled.start()
    stream.source.execute("INSERT INTO kv VALUES (1, 1)")
    stream.sync()
    ruled.call("remove_rule", None, stage, f"the_{stage}")
    stream.source.execute("INSERT INTO kv VALUES (2, 2)")
    assert ruled.arrived("TABLE kv") == [(1, 1)]


def test_own_rule_set_needs_execute_and_runs_as_the_process_user(stream: Stream) -> None:
    ruled = RuledStage(stream, "apply", KV)
    user = f"{stream.destination.name}_applier"
    stream.destination.run(f"CREATE ROLE {user}", f"GRANT ALL ON kv TO {user}")
    ruled.home.call("rule_adm.create_rule_set", "mine")
    ruled.home.call("rule_adm.create_rule", "odd",
                    f"current_user = '{user}' AND mod(:dml.get_value('new', 'ID').AccessNumber(), 2) = 1")
    ruled.home.call("rule_adm.add_rule", "odd", "mine")
    ruled.home.call("apply_adm.create_apply", "apply_queue", "the_apply", "mine", apply_user=user,
                    source_database=stream.source_name)
    ruled.start()
    stream.source.execute("INSERT INTO kv VALUES (1, 1), (2, 2)")
    assert f"rule set postgres.MINE: role {user} lacks EXECUTE" in stream.wait_for_abort("apply")
    ruled.home.call("rule_adm.grant_object_privilege", "execute_on_rule_set", "mine", user)
    stream.start("apply")
    assert ruled.arrived("TABLE kv") == [(1, 1)]
    ruled.home.call("rule_adm.revoke_object_privilege", "execute_on_rule_set", "mine", user)
    assert "lacks EXECUTE" in stream.wait_for_abort("apply")

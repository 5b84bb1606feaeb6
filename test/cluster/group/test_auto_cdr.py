"""One table of a two-way stream, with no group."""

import random

from harness import Database
from harness.advice import advice, run_advice
from harness.one_call import OneCall
from harness.two_way import set_applies, settle


def test_the_advice_for_a_two_way_table_makes_it_converge(source: Database, destination: Database) -> None:
    pair = (source, destination)
    source.execute("CREATE TABLE t (id int PRIMARY KEY, v int, n int); CREATE UNIQUE INDEX ON t (id, v)")
    destination.call("streams_adm.create_database_link", "back", source.conninfo)
    stream = OneCall(source, destination)
    stream.maintain("tables", "t", bi_directional=True)
    stream.sync()
    for end in pair:
        run_advice(end, "has no conflict handler")
        assert not advice(end, "replicated both ways")
        end.call("apply_adm.add_auto_cdr_delta_res", "t", "n")

    source.execute("ALTER TABLE t DISABLE TRIGGER USER")
    assert "takes no such setting" in source.refusal("SELECT apply_adm.set_key_columns('t', 'v')")
    chance = random.Random(1)
    set_applies(pair, "stop")
    for step in range(400):
        if step == 250:
            set_applies(pair, "start")
        key = chance.randrange(20)
        chance.choice(pair).execute(chance.choice([
            f"INSERT INTO t VALUES ({key}, {step}, 1) ON CONFLICT (id) DO UPDATE SET v = {step}, n = t.n + 1",
            f"UPDATE t SET n = n + 10 WHERE id = {key}", f"DELETE FROM t WHERE id = {key}"]))
    settle(pair, "t")
    assert source.value("SELECT count(*) FROM dba_apply_conflicts") > 0
    for end in pair:
        end.wait_for("SELECT tombstones = 0 FROM dba_auto_cdr_tables")

    source.run("SELECT apply_adm.remove_auto_cdr('t')", "INSERT INTO t VALUES (99, 1, 1)")
    assert source.rows("SELECT * FROM t WHERE id = 99") == [(99, 1, 1)]
    assert "but not at the source" in destination.wait_for("SELECT error_message FROM dba_apply_error")

"""docs/guides/migration.md, run as it is printed, with only its addresses filled in."""

import re
from pathlib import Path

from harness import Database, Pgbench, assert_same_contents
from harness.psql import run_psql
from harness.samples import KV

PAGE = Path(__file__).parents[3] / "docs" / "guides" / "migration.md"
STEPS = PAGE.read_text().split("\n## ")[1:]


def paste(step: int, old: Database, new: Database) -> list[str]:
    """Return the errors, past which psql has gone on."""
    sides = {"old": old, "new": new}
    blocks = re.findall(r"```sql\n-- At (\w+)\n(.*?)```", STEPS[step - 1], re.DOTALL)
    assert blocks
    output = "".join(run_psql(sides[side], re.sub(r"host=(\w+)[^']*", lambda to: sides[to[1]].conninfo, text), False)
                     for side, text in blocks)
    return re.findall("ERROR: .*", output)


def test_a_database_moves_under_load_and_moves_back(source: Database, destination: Database) -> None:
    old, new = source, destination
    steps = iter(range(1, len(STEPS) + 1))

    def take_step() -> None:
        assert paste(next(steps), old, new) == []

    def work_at(database: Database) -> None:
        Pgbench(database).run(100)
        Pgbench.assert_balanced(database)

    Pgbench(old).initialize()
    old.execute("ALTER TABLE pgbench_history ADD id bigserial PRIMARY KEY")
    take_step()
    with Pgbench(old).running():
        take_step()
    take_step()
    assert_same_contents(old, new, Pgbench.TABLES)
    new.execute("ALTER TABLE pgbench_tellers ADD moved boolean DEFAULT true")
    work_at(new)
    take_step()
    assert_same_contents(new, old, Pgbench.TABLES)
    work_at(old)
    assert old.value("SELECT count(*) FROM pgbench_history") == new.value("SELECT count(*) + 100 FROM pgbench_history")
    assert next(steps, None) is None


def test_a_cut_over_that_cannot_deliver_changes_nothing(source: Database, destination: Database) -> None:
    old, new = source, destination
    old.execute(KV + "CREATE SEQUENCE s")
    assert paste(1, old, new) + paste(2, old, new) == []
    new.execute("SELECT apply_adm.stop_apply(apply_name) FROM dba_apply")
    old.execute("INSERT INTO kv VALUES (1, 1)")
    assert "is stopped" in paste(3, old, new)[0]
    assert new.rows("TABLE dba_capture") == []

    new.execute("SELECT apply_adm.start_apply(apply_name) FROM dba_apply; ALTER SEQUENCE s MAXVALUE 2")
    old.execute("SELECT setval('s', 5)")
    assert "sequences cannot be set" in paste(3, old, new)[0]
    new.execute("ALTER SEQUENCE s NO MAXVALUE")
    assert paste(3, old, new) == []
    assert new.rows("SELECT *, nextval('s') FROM kv") == [(1, 1, 6)]

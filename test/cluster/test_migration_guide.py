"""docs/guides/migration.md, run as it is printed, with only its addresses filled in."""

import re
from pathlib import Path

from harness import Database, Pgbench, assert_same_contents

PAGE = Path(__file__).parents[2] / "docs" / "guides" / "migration.md"


def test_a_database_moves_under_load_and_moves_back(source: Database, destination: Database) -> None:
    old, new = source, destination
    sides = {"old": old, "new": new}
    steps = iter(PAGE.read_text().split("\n## ")[1:])

    def take_step() -> None:
        blocks = re.findall(r"```sql\n-- At (\w+)\n(.*?)```", next(steps), re.DOTALL)
        assert blocks
        for side, text in blocks:
            sides[side].run(*re.sub(r"host=(\w+)[^']*", lambda host: sides[host[1]].conninfo, text).splitlines())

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

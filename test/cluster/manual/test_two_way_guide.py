"""docs/guides/two-way.md, run as it is printed, with only its addresses filled in."""

import re

from harness import Database

from test_reference_examples import DOCS, run


def test_the_guide_gives_what_it_shows(source: Database, destination: Database) -> None:
    ends = {"source": source, "west": source, "east": destination}
    script = "".join(re.findall(r"```sql\n(.*?)```", (DOCS / "guides" / "two-way.md").read_text(), re.DOTALL))
    script = re.sub(r"host=(\w+)\.example[^']*", lambda address: ends[address[1]].conninfo, script)
    run(re.sub(r"-- At (west|east)", r"-- At the \1", script), ends)

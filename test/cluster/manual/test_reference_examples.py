"""The example of each reference page, run as it is printed on the sample stream of docs/sql-reference.md."""

import re
from pathlib import Path

import pytest

from harness import Database, Sandbox, wait_until

DOCS = Path(__file__).parents[3] / "docs"
PAGES = sorted(page.name for page in (DOCS / "reference").iterdir())
STATEMENT = re.compile(r"-- At the (?P<end>\w+)\n|(?P<sql>\S.*?;)\n(?P<result>(?:--> [^\n]*\n)*)", re.DOTALL)
# Changes take a moment to arrive, so a query that only looks is repeated until it shows the result.
ONLY_LOOKS = re.compile(r"TABLE |SELECT .* FROM (dba_|v\$|shop\.)")


def script_under(heading: str, page: Path) -> str:
    found = re.search(rf"^## {heading}\n\n(?:[^`#][^\n]*\n|`[^`][^\n]*\n)*\n```sql\n(.*?)```", page.read_text(),
                      re.DOTALL | re.MULTILINE)
    assert found, f"{page.name} has no section {heading} with SQL"
    return found[1]


def printed(database: Database, sql: str) -> list[str]:
    result = database.connection.pgconn.exec_(sql.encode())
    if result.error_message:
        return [" ".join(result.error_message.decode().split())]
    return [" | ".join((result.get_value(row, column) or b"").decode() for column in range(result.nfields))
            for row in range(result.ntuples)]


def run(script: str, ends: dict[str, Database]) -> None:
    database = ends["source"]
    for part in STATEMENT.finditer(script):
        if part["end"]:
            database = ends[part["end"]]
            continue
        sql, expected = part["sql"], [line.removeprefix("--> ") for line in part["result"].splitlines()]
        if not expected:
            database.connection.execute(sql)
        elif expected[0].startswith("ERROR"):
            assert printed(database, sql)[0].startswith(expected[0])
        elif ONLY_LOOKS.match(sql):
            seen = printed(database, sql)
            wait_until(lambda: printed(database, sql) == expected, f"{sql} to give {expected}; it first gave {seen}")
        else:
            assert printed(database, sql) == expected


@pytest.mark.parametrize("page", PAGES)
def test_example_gives_what_the_page_shows(sandbox: Sandbox, source: Database, page: str) -> None:
    example = script_under("Example", DOCS / "reference" / page)
    assert "\n--> " in example, "it shows no result"
    needs_own_server = "CREATE ROLE" in example
    destination = sandbox.server("destination").database() if needs_own_server else sandbox.database("destination")
    sample = script_under("The sample stream", DOCS / "sql-reference.md")
    sample, count = re.subn("host=[^']*", destination.conninfo, sample)
    assert count == 1, "the sample no longer has one address"
    if re.search(r"made with\s`include_ddl => true`", (DOCS / "reference" / page).read_text()):
        sample = sample.replace("destination_database =>", "include_ddl => true, destination_database =>")
    ends = {"source": source, "destination": destination}
    run(sample, ends)
    run(example, ends)

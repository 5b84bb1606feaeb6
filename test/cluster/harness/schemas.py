"""Streams that carry DDL, and comparing two databases' definitions."""

import difflib
import re
from typing import Sequence

from .contents import assert_same_contents
from .database import Database
from .stream import Stream


def replicate_with_ddl(stream: Stream, level: str, *name: str, **apply_options: object) -> None:
    """Replicate a table, a schema or the database, which must be equal on both sides, with its DDL."""
    stream.create_queues()
    if apply_options:
        stream.applier.call("apply_adm.create_apply", "apply_queue", "the_apply", **apply_options)
    stream.add_rules("apply", level, *name, include_ddl=True)
    stream.add_rules("capture", level, *name, include_ddl=True)
    stream.create_propagation()
    scn = stream.scn()
    # Not recursive, so every new table must get its own SCN.
    stream.applier.call(f"apply_adm.set_{level}_instantiation_scn", *name, stream.source_name, scn, stream.apply_link)
    stream.instantiate([table for table in stream.source.tables() if level != "table"], scn)
    stream.start("capture", "apply")
    stream.sync()


def definitions(database: Database, options: Sequence[str] = ()) -> list[str]:
    """The lines of pg_dump --schema-only, without comments, the link, and what only one end of a link has."""
    dump = database.server.installation.run("pg_dump", "--schema-only", *options, database.conninfo)
    entries = [entry for entry in dump.split("\n--\n-- Name: ")[1:]
               if not any(f"; Type: {kind};" in entry for kind in ("SERVER", "USER MAPPING"))
               and not re.match(r".*(pgstreams_|pg_streams;)", entry)]
    noise = ("--", "\\", "SET default_table")
    return [line for entry in entries for line in entry.splitlines()[1:] if line and not line.startswith(noise)]


def assert_same_databases(expected: Database, actual: Database, *dump_options: str) -> None:
    """Compare the definitions, and the contents of every table that is among them."""
    wanted, found = definitions(expected, dump_options), definitions(actual, dump_options)
    assert wanted == found, "\n".join(difflib.unified_diff(wanted, found, "expected", "found", lineterm=""))
    tables = [table for table in expected.tables() if any(line.startswith(f"CREATE TABLE {table} ") for line in wanted)]
    if tables:
        assert_same_contents(expected, actual, tables)


def assert_converged(stream: Stream, *dump_options: str, timeout: float = 60) -> None:
    stream.sync(timeout)
    assert_same_databases(stream.source, stream.destination, *dump_options)


def replicate_ddl_onward(stream: Stream, last: Database) -> Stream:
    """Replicate schema public, and have the destination capture it again for `last`. Returns that second stream."""
    replicate_with_ddl(stream, "schema", "public", apply_tag=None)
    onward = Stream(stream.destination, last)
    onward.source_name, onward.destination_name = stream.destination_name, "last.example.com"
    replicate_with_ddl(onward, "schema", "public")
    return onward

"""A copy that stands still in the middle of a table."""

from contextlib import contextmanager
from typing import Iterator

from .faults import fault, release
from .one_call import OneCall

BIG = """CREATE TABLE big (id int PRIMARY KEY, v int, pad text); CREATE INDEX ON big (v);
         INSERT INTO big SELECT g, g, repeat('x', 500) FROM generate_series(1, 10000) g"""
SMALL = "CREATE TABLE small (id int PRIMARY KEY, v int); INSERT INTO small SELECT g, g FROM generate_series(1, 10) g"


@contextmanager
def paused_in_mid_table(call: OneCall, start: str) -> Iterator[None]:
    """Run a statement that starts a copy, and hold the copy after its second range during the block."""
    with fault(call.source, "copy_after_range_read", "wait", skip=1):
        call.source.execute(start)
    try:
        yield
    finally:
        release(call.source, "copy_after_range_read")


def maintain(tables: str) -> str:
    return f"SELECT streams_adm.maintain_tables('{tables}', destination_database => 'east')"

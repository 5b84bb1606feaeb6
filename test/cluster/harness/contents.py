"""Comparing what two tables hold: as multisets of rows, by column name, in text."""

from collections import Counter
from typing import Sequence

from .database import Session

_EXAMPLES = 5


def same_contents(expected: Session, actual: Session, table: str, columns: str | None = None) -> bool:
    """`columns` is a select list, by default all the columns that `expected` has."""
    digest = digest_query(expected, table, columns)
    return expected.rows(digest) == actual.rows(digest)


def digest_query(session: Session, table: str, columns: str | None = None) -> str:
    return f"SELECT count(*), sum(('x' || left(hash, 16))::bit(64)::bigint) FROM ({_rows(session, table, columns)}) r"


def assert_same_contents(expected: Session, actual: Session, tables: Sequence[str], columns: str | None = None) -> None:
    assert tables and not isinstance(tables, str), "give a list of tables to compare"
    for table in tables:
        if not same_contents(expected, actual, table, columns):
            raise AssertionError(_difference(expected, actual, table, columns))


def assert_sound_indexes(session: Session) -> None:
    """That each B-tree in the public schema is in order and has an entry for every row. It needs amcheck."""
    assert session.rows("""
        SELECT bt_index_check(c.oid, heapallindexed => true) FROM pg_class c JOIN pg_am ON pg_am.oid = relam
        WHERE relkind = 'i' AND amname = 'btree' AND relnamespace = 'public'::regnamespace""")


def _rows(session: Session, table: str, columns: str | None) -> str:
    columns = columns or session.value("""
        SELECT coalesce(string_agg(quote_ident(attname), ', ' ORDER BY attnum), '') FROM pg_attribute
        WHERE attrelid = %s::regclass AND attnum > 0 AND NOT attisdropped""", table)
    return f"""SELECT md5(convert_to(image, 'UTF8')) AS hash, image
               FROM (SELECT ROW({columns})::text AS image FROM {table}) images"""


def _difference(expected: Session, actual: Session, table: str, columns: str | None) -> str:
    query = f"SELECT hash, left(image, 200) FROM ({_rows(expected, table, columns)}) r"
    wanted, found = Counter(expected.rows(query)), Counter(actual.rows(query))
    lines = [f"{table} differs: {wanted.total()} rows expected, {found.total()} found"]
    for label, rows in (("missing", wanted - found), ("unexpected", found - wanted)):
        lines.append(f"  {rows.total()} {label}")
        lines += [f"    {image}" for image in sorted(image for _, image in rows.elements())[:_EXAMPLES]]
    return "\n".join(lines)

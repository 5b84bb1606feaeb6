"""SQL that many tests share."""

KV = "CREATE TABLE kv (id int PRIMARY KEY, v int);"
# With no key to collide on, a transaction that is applied twice shows as extra rows.
EVENTS = "CREATE TABLE events (id int, payload text);"


def noise(size_bytes: int, seed: str = "0") -> str:
    """An expression for text that does not compress. From a few kB on it is stored out of line."""
    return f"(SELECT string_agg(md5({seed} || '/' || part), '') FROM generate_series(1, {size_bytes // 32}) part)"


def insert_events(first: int, last: int) -> str:
    """One statement that inserts about 1 kB for each id."""
    return f"INSERT INTO events SELECT id, {noise(1024, 'id')} FROM generate_series({first}, {last}) id"


def event_transactions(megabytes: int) -> list[str]:
    """Statements of about 100 kB each."""
    return [insert_events(first, first + 99) for first in range(0, megabytes * 1000, 100)]


def take_away_identity(table: str) -> str:
    """As DDL without the library can leave a table. ALTER TABLE would keep a captured table's identity."""
    name = table.replace("'", "''")
    return f"UPDATE pg_class SET relreplident = 'n' WHERE oid = '{name}'::regclass"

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


# A little of everything that real schemas have.
SHOP = f"""
    CREATE SCHEMA shop;
    CREATE TYPE shop.mood AS ENUM ('sad', 'glad');
    CREATE DOMAIN shop.price AS numeric(8, 2) CHECK (VALUE >= 0);
    CREATE FUNCTION shop.folded(text) RETURNS text IMMUTABLE LANGUAGE sql AS 'SELECT lower($1)';
    CREATE TABLE shop.customers (id serial PRIMARY KEY, name text, how shop.mood, seen timestamptz DEFAULT now(),
                                 twice int GENERATED ALWAYS AS (id * 2) STORED);
    CREATE UNIQUE INDEX ON shop.customers (shop.folded(name));
    CREATE TABLE shop.orders (id bigint GENERATED ALWAYS AS IDENTITY, customer int REFERENCES shop.customers,
                              zone int, total shop.price, PRIMARY KEY (id, zone)) PARTITION BY LIST (zone);
    CREATE TABLE shop.orders_1 PARTITION OF shop.orders FOR VALUES IN (1);
    CREATE TABLE shop.orders_rest PARTITION OF shop.orders DEFAULT;
    CREATE TABLE shop."Odd log" (at point, "the note" text, doc xml, wrapped shop.customers);
    CREATE VIEW shop.names AS SELECT name FROM shop.customers;
    INSERT INTO shop.customers (name, how) SELECT 'żółw ' || n, 'glad' FROM generate_series(1, 500) n;
    INSERT INTO shop.orders (customer, zone, total) SELECT n, n % 3, n / 4.0 FROM generate_series(1, 500) n;
    INSERT INTO shop."Odd log" VALUES ('(1,2)', {noise(20_000)}, '<a/>', ROW(NULL, NULL, NULL, NULL, NULL)),
                                      (NULL, NULL, NULL, NULL);"""
SHOP_CHANGES = ("INSERT INTO shop.customers (name, how) VALUES ('new', 'sad')",
                "UPDATE shop.orders SET zone = 1 WHERE id < 9",
                'UPDATE shop."Odd log" SET at = NULL', "DELETE FROM shop.orders WHERE id > 400")

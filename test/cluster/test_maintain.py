"""The one-call set-up: its modes, what it creates, and what it refuses."""

import pytest

from harness import Database, Pgbench, Sandbox, assert_same_contents
from harness.one_call import OneCall

SHOP = """
    CREATE SCHEMA shop;
    CREATE SCHEMA kinds;
    CREATE TYPE kinds.mood AS ENUM ('sad', 'glad');
    CREATE TYPE kinds.unused AS ENUM ('x');
    CREATE DOMAIN shop.price AS numeric(8, 2) CHECK (VALUE >= 0);
    CREATE SEQUENCE shop.tickets;
    CREATE FUNCTION shop.twice(int) RETURNS int IMMUTABLE LANGUAGE sql AS $$ SELECT $1 * 2;
-- TOC entry 1 (class 0 OID 0)
$$;
    CREATE FUNCTION shop.stamp() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN NEW.note := ''seen''; RETURN NEW; END';
    CREATE TABLE shop."Odd, ""x"" name" (id int GENERATED ALWAYS AS IDENTITY PRIMARY KEY, mood kinds.mood, big text);
    CREATE TABLE shop.orders (
        id serial PRIMARY KEY, customer int REFERENCES shop."Odd, ""x"" name", price shop.price, note text,
        ticket bigint DEFAULT nextval('shop.tickets') UNIQUE, doubled int GENERATED ALWAYS AS (id * 2) STORED);
    CREATE INDEX ON shop.orders (shop.twice(id)) WHERE price > 1;
    COMMENT ON TABLE shop.orders IS 'all; of them';
    CREATE TABLE shop.events (id int, day int, PRIMARY KEY (id, day)) PARTITION BY RANGE (day);
    CREATE TABLE shop.early PARTITION OF shop.events FOR VALUES FROM (0) TO (5);
    CREATE TABLE shop.late PARTITION OF shop.events DEFAULT;
    CREATE INDEX ON shop.events (day);
    CREATE TABLE shop.log (line text);
    CREATE VIEW shop.dear AS SELECT * FROM shop.orders WHERE price > 10;
    INSERT INTO shop."Odd, ""x"" name" (mood, big)
    SELECT 'glad', (SELECT string_agg(md5(i::text || g), '') FROM generate_series(1, 500) i) FROM generate_series(1, 5) g;
    INSERT INTO shop.orders (customer, price) SELECT 1 + g % 5, g % 50 FROM generate_series(1, 300) g;
    INSERT INTO shop.events SELECT g, g % 10 FROM generate_series(1, 100) g;
    INSERT INTO shop.log VALUES ('same'), ('same'), (NULL);
    ALTER TABLE shop.orders ADD CONSTRAINT cheap CHECK (price < 40) NOT VALID;
    CREATE TRIGGER stamp BEFORE INSERT ON shop.orders FOR EACH ROW EXECUTE FUNCTION shop.stamp();
"""
PGBENCH = ", ".join(Pgbench.TABLES)
TABLE = "CREATE TABLE t (id int PRIMARY KEY, v int)"
ROWS = "INSERT INTO t SELECT g, g FROM generate_series(1, 100) g"
PROCESSES = """SELECT (SELECT count(*) FROM dba_capture) + (SELECT count(*) FROM dba_propagation)
                      + (SELECT count(*) FROM dba_apply) + (SELECT count(*) FROM dba_queues)"""


@pytest.fixture
def call(source: Database, destination: Database) -> OneCall:
    return OneCall(source, destination)


@pytest.mark.core
def test_a_schema_arrives_with_all_its_definitions(call: OneCall) -> None:
    call.source.execute(SHOP)
    call.maintain("schemas", " Shop ")
    call.assert_in_sync()
    call.assert_same_definitions("shop")
    assert call.destination.column("SELECT typname FROM pg_type WHERE typtype = 'e'") == ["mood"]
    done = call.progress("orders")
    assert (done["status"], done["rows_copied"], done["percent_done"], done["destination_database"]) == (
        "DONE", 300, 100, "EAST")
    assert done["bytes_copied"] > 0 and done["waiting_for"] is None
    assert call.source.value("SELECT count(DISTINCT instantiation_scn) FROM dba_streams_instantiation") == 1

    call.source.execute("""INSERT INTO shop.orders (customer, price) VALUES (1, 1); UPDATE shop.events SET day = 9 - day;
                           DELETE FROM shop.log WHERE line IS NULL""")
    call.assert_in_sync()
    call.destination.wait_for("SELECT last_value >= 301 FROM shop.orders_id_seq")
    call.source.wait_for("SELECT count(*) = 1 FROM pg_replication_slots WHERE database = current_database()")

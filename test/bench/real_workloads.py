"""Workloads on schemas as applications have them: several indexes, constraints, partitions, many tables, cold data."""

import os

from harness import Database

from .workloads import CREATE_T, Workload, commit_each, insert_rows


def scattered(number: str, count: int) -> str:
    """An expression that maps numbers onto 1 to `count` in no order, the same in every run."""
    return f"(1 + (hashint8({number}) & 2147483647) % {count})"


class Indexed(Workload):
    """Mixed statements on 200,000 rows, with a second unique index and two plain ones.

    Each of 100,000 transactions inserts a row, and updates a random one in an indexed column. Every fourth deletes a
    row, and every twentieth changes a unique value.
    """

    name = "indexed"
    _ROW = "n, md5(n::text) || '@example.com', n % 500, 0, timestamptz '2024-01-01 00:00+00' + n * interval '1 s'"

    def load(self, database: Database) -> None:
        database.run(f"""
            CREATE TABLE account (id bigint, email text NOT NULL, branch int, balance numeric(12,2), seen timestamptz);
            INSERT INTO account SELECT {self._ROW} FROM generate_series(1, {self.scaled(200_000)}) n;
            ALTER TABLE account ADD PRIMARY KEY (id), ADD UNIQUE (email);
            CREATE INDEX ON account (branch); CREATE INDEX ON account (seen)""")

    def write_backlog(self, source: Database) -> None:
        rows = self.scaled(200_000)
        commit_each(source, self.scaled(100_000), f"""
            INSERT INTO account SELECT {self._ROW} FROM (SELECT i + {rows}) AS next (n);
            UPDATE account SET balance = balance + 1.25, seen = timestamptz '2025-01-01 00:00+00' + i * interval '1 s'
            WHERE id = {scattered('i', rows)};
            IF i % 4 = 0 THEN DELETE FROM account WHERE id = {scattered('-i', rows)}; END IF;
            IF i % 20 = 0 THEN UPDATE account SET email = i || email WHERE id = {scattered('i + 1', rows)}; END IF""")


class Shop(Workload):
    """40,000 transactions that place an order of three lines, charge its customer, and ship an earlier order."""

    name = "shop"
    _CUSTOMERS = 20_000

    def load(self, database: Database) -> None:
        database.execute(f"""
            CREATE TABLE customer (id uuid PRIMARY KEY, email text NOT NULL UNIQUE, country int, profile jsonb,
                                   balance numeric(12,2) NOT NULL CHECK (balance >= 0));
            CREATE INDEX ON customer (country);
            CREATE TABLE orders (id uuid, placed date, customer uuid NOT NULL REFERENCES customer, status text NOT NULL,
                                 total numeric(12,2), details jsonb, PRIMARY KEY (id, placed))
                PARTITION BY RANGE (placed);
            CREATE INDEX ON orders (customer); CREATE INDEX ON orders (status, placed);
            CREATE TABLE order_line (order_id uuid, line int, placed date NOT NULL, product int NOT NULL,
                                     quantity int CHECK (quantity > 0), price numeric(12,2),
                                     PRIMARY KEY (order_id, line), FOREIGN KEY (order_id, placed) REFERENCES orders);
            CREATE INDEX ON order_line (product);
            INSERT INTO customer
            SELECT md5('c' || i)::uuid, i || '@example.com', i % 40, jsonb_build_object('name', md5(i::text)), 0
            FROM generate_series(1, {self.scaled(self._CUSTOMERS)}) i""")
        for month in range(1, 13):
            database.execute(f"""CREATE TABLE orders_{month} PARTITION OF orders FOR VALUES
                                 FROM (date '2024-{month}-01') TO (date '2024-{month}-01' + interval '1 month')""")

    def write_backlog(self, source: Database) -> None:
        count = self.scaled(40_000)
        customer = f"md5('c' || {scattered('i', self.scaled(self._CUSTOMERS))})::uuid"

        def order(number: str) -> str:
            return f"md5('o' || {number})::uuid, date '2024-01-01' + {number} * 365 / {count}"

        commit_each(source, count, f"""
            INSERT INTO orders VALUES ({order('i')}, {customer}, 'new', 29.85,
                                       jsonb_build_object('channel', 'web', 'coupon', i % 7, 'note', md5(i::text)));
            INSERT INTO order_line (order_id, placed, line, product, quantity, price)
            SELECT {order('i')}, line, {scattered('3 * i + line', 5000)}, line, 9.95 FROM generate_series(1, 3) line;
            UPDATE customer SET balance = balance + 29.85 WHERE id = {customer};
            UPDATE orders SET status = 'shipped' WHERE (id, placed) = ({order(f'(i - {count // 20})')})""")


class ManyTables(Workload):
    """100 transactions of one insert for each of 1,000 tables, which take turns."""

    name = "many_tables"

    def load(self, database: Database) -> None:
        for number in range(self.scaled(1000)):
            database.execute(f"CREATE TABLE t{number} (id int PRIMARY KEY, a int)")

    def write_backlog(self, source: Database) -> None:
        tables = self.scaled(1000)
        commit_each(source, 100 * tables, f"EXECUTE format('INSERT INTO t%s VALUES ($1, 0)', i % {tables}) USING i")


class Cold(Workload):
    """20,000 transactions that each update a random one of 2,000,000 rows, which the destination has in no cache."""

    name = "cold"

    def load(self, database: Database) -> None:
        database.execute(CREATE_T)
        insert_rows(database, self.scaled(2_000_000))

    def cool(self, destination: Database) -> None:
        files = destination.column("SELECT pg_relation_filepath(name) FROM unnest('{t, t_pkey}'::regclass[]) name")
        destination.close()
        destination.server.restart()
        for name in files:
            path = destination.server.data / name
            for segment in (path, *path.parent.glob(f"{path.name}.*")):
                with segment.open("rb") as file:
                    os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)

    def write_backlog(self, source: Database) -> None:
        commit_each(source, self.scaled(20_000),
                    f"UPDATE t SET a = a + 1 WHERE id = {scattered('i', self.scaled(2_000_000))}")


REAL: list[type[Workload]] = [Indexed, Shop, ManyTables, Cold]

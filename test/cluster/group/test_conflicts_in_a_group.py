"""Rival writes at the members of a group."""

import pytest

from harness import Sandbox, wait_until
from harness.group import Group

pytestmark = pytest.mark.group

TABLE = "CREATE TABLE t (id int PRIMARY KEY, v text, n int); INSERT INTO t SELECT generate_series(1, 6), 'old', 100"
ROWS = "SELECT id, v, n FROM t ORDER BY id"


@pytest.mark.core
def test_the_later_write_wins_and_counters_add_up(pair: Group) -> None:
    a, b = pair.form(TABLE)
    b.call("apply_adm.add_auto_cdr_delta_res", "t", " N ")
    with pair.apart():
        a.run("UPDATE t SET v = 'a', n = n + 5 WHERE id IN (1, 2)", "DELETE FROM t WHERE id = 3",
              "INSERT INTO t VALUES (7, 'a', 1)", "UPDATE t SET id = 40 WHERE id = 4",
              "UPDATE t SET n = 0 WHERE id = 5")
        b.run("UPDATE t SET v = 'b', n = n - 30 WHERE id IN (1, 3, 4)", "DELETE FROM t WHERE id IN (2, 5)",
              "INSERT INTO t VALUES (7, 'b', 2), (5, 'again', 9)")
    pair.assert_equal()
    assert a.rows(ROWS) == [(1, "b", 75), (3, "b", 70), (4, "b", 70), (5, "again", 9), (6, "old", 100), (7, "b", 2),
                            (40, "old", 100)]
    lost = "SELECT winner, local_values ->> 'v', new_values ->> 'v' FROM dba_apply_conflicts WHERE key_values @> %s"
    assert a.rows(lost, '{"id": "1"}') == [("SOURCE", "a", "b")]
    assert b.rows(lost, '{"id": "1"}') == [("DESTINATION", "b", "a")]
    assert a.rows(lost, '{"id": "2"}') == [("SOURCE", "a", None)]
    assert a.rows("SELECT table_name, delta_columns, group_name FROM dba_auto_cdr_tables") == [("t", ["n"], "SHOP")]
    assert "cannot become NULL" in a.refusal("UPDATE t SET n = NULL")
    assert "only integers and numeric" in a.refusal("SELECT apply_adm.add_auto_cdr_delta_res('t', 'v')")
    assert not [row for member in (a, b) for row in member.rows(
        "SELECT finding FROM streams_adm.health_check() WHERE component ~ '^(table|sequence)'")]


@pytest.mark.core
def test_an_application_runs_unchanged(pair: Group) -> None:
    a, b = pair.form("""
        CREATE TABLE item (id serial PRIMARY KEY, body text, n numeric);
        CREATE TABLE log (note text);
        CREATE TABLE part (id bigint GENERATED ALWAYS AS IDENTITY, k numeric,
                           PRIMARY KEY (id, k)) PARTITION BY RANGE (k);
        CREATE TABLE low PARTITION OF part FOR VALUES FROM (0) TO (10);
        CREATE TABLE high PARTITION OF part DEFAULT;
        CREATE TABLE price (amount numeric, day date, PRIMARY KEY (amount, day));
        INSERT INTO item (body, n) SELECT string_agg(md5(i::text), ''), 1.50 FROM generate_series(1, 2000) i""")
    a.call("apply_adm.add_auto_cdr_delta_res", "item", "n")
    with pair.apart():
        b.execute("UPDATE item SET body = 'short', n = 5")
        for member in (a, b):
            with member.connection.cursor().copy("COPY log FROM STDIN") as copy:
                copy.write("copied\n")
            member.run("SELECT setval('item_id_seq', 500); INSERT INTO item (body) SELECT generate_series(1, 20)",
                       "INSERT INTO part (k) SELECT generate_series(1, 20)", "UPDATE part SET k = k + 5")
        a.execute("INSERT INTO item VALUES (1, '', 0) ON CONFLICT (id) DO UPDATE SET n = item.n + 1")
        b.execute("INSERT INTO price VALUES (1.00, '2001-02-03')")
        a.run("SET datestyle = 'SQL, DMY'", "INSERT INTO price VALUES (1.0, '03/02/2001')", "DELETE FROM price",
              "RESET datestyle")
    pair.assert_equal()
    assert b.rows("SELECT length(body), n::text FROM item WHERE id = 1") == [(64000, "6.00")]
    assert [b.value(f"SELECT count(*) FROM {table}") for table in ("item", "log", "part", "price")] == [41, 2, 40, 0]
    assert "Give it a primary key" in a.refusal("DELETE FROM log")
    assert "Use DELETE" in a.refusal("TRUNCATE part")
    a.run("BEGIN", "SELECT setval('item_id_seq', 1000)", "ROLLBACK")
    a.wait_for("SELECT last_value = 1009 FROM item_id_seq")
    a.wait_for("SELECT sum(tombstones) = 0 FROM dba_auto_cdr_tables")


@pytest.mark.core
def test_an_insert_that_races_with_a_delete_takes_a_greater_stamp(sandbox: Sandbox, pair: Group) -> None:
    a, b = pair.form(TABLE + "; CREATE TABLE child (id int PRIMARY KEY REFERENCES t DEFERRABLE INITIALLY DEFERRED)")
    # It lags behind the row that it replaces, as when the clocks disagree.
    for member in (a, b):
        member.run("SELECT streams.set_tag('\\x01')", "UPDATE t SET streams_stamp = 9e18 WHERE id = 1",
                   "INSERT INTO child VALUES (1, 9e18)", "SELECT streams.set_tag(NULL)")
    a.run("DELETE FROM child", "DELETE FROM t WHERE id = 1")
    assert "foreign key" in a.refusal("INSERT INTO child VALUES (1)")
    a.execute("INSERT INTO t VALUES (1, 'again', 0)")
    with pair.apart():
        inserter = sandbox.session(b)
        inserter.run("BEGIN", "INSERT INTO t VALUES (8, 'open', 0)")
        a.run("INSERT INTO t VALUES (8, 'gone', 0)", "DELETE FROM t WHERE id = 8")
    b.wait_until_blocked("apply")
    inserter.execute("COMMIT")
    pair.assert_equal()
    assert b.rows("SELECT id, v FROM t WHERE id IN (1, 8)") == [(1, "again")]


SHOP = """CREATE TABLE customer (id int PRIMARY KEY, email text UNIQUE);
          CREATE TABLE orders (id int PRIMARY KEY, customer int REFERENCES customer ON DELETE CASCADE);
          INSERT INTO customer VALUES (1, 'one'), (2, 'two'); INSERT INTO orders VALUES (1, 1)"""


@pytest.mark.core
def test_a_clash_is_reported_and_one_step_ends_it_everywhere(trio: Group) -> None:
    a, b, c = trio.form(SHOP)
    with trio.apart():
        a.run("INSERT INTO customer VALUES (3, 'same')", "DELETE FROM customer WHERE id = 1")
        b.run("INSERT INTO customer VALUES (4, 'same')", "INSERT INTO orders VALUES (2, 1)",
              "INSERT INTO orders VALUES (3, 2)")
    for member in (a, b, c):
        member.wait_for("SELECT count(*) = 2 FROM dba_apply_error")
        member.wait_for("SELECT count(*) = 1 FROM orders WHERE id = 3")
    assert a.value("SELECT state FROM dba_streams_group_members WHERE member_name = 'B'") == "CLASH"
    assert "error queue" in a.refusal("SELECT streams_adm.wait_for_sync()")
    b.run("UPDATE customer SET email = 'other' WHERE id = 4", "UPDATE orders SET customer = 2 WHERE id = 2")
    trio.await_empty_error_queues()
    trio.assert_equal()
    assert c.rows("SELECT id, email FROM customer ORDER BY 1") == [(2, "two"), (3, "same"), (4, "other")]
    assert c.rows("SELECT id, customer FROM orders ORDER BY 1") == [(2, 2), (3, 2)]


def test_a_change_that_came_early_waits_and_tombstones_outlast_an_absence(trio: Group) -> None:
    a, b, c = trio.form(SHOP)
    trio.proxies["A", "C"].refuse()
    a.run("INSERT INTO customer VALUES (3, 'three')", "DELETE FROM customer WHERE id = 2")
    a.call("streams_adm.wait_for_sync", "B")
    b.run("INSERT INTO orders VALUES (2, 3)", "INSERT INTO customer VALUES (4, 'two')")
    c.wait_for("SELECT lag > '3 s' FROM dba_streams_group_members WHERE member_name = 'B'")
    assert a.value("SELECT sum(tombstones) FROM dba_auto_cdr_tables") == 1
    trio.proxies["A", "C"].resume()
    trio.assert_equal()
    assert "error queue" not in c.server.log.text()
    wait_until(lambda: all(member.value("SELECT sum(tombstones) = 0 FROM dba_auto_cdr_tables") for member in (a, b, c)),
               "the purge")
    c.wait_for("SELECT count(*) < 6 FROM streams_catalog.kept_batch")

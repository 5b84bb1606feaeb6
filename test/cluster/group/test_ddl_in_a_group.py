"""DDL at one member, while the others write."""

import pytest

from harness.group import Group
from harness.psql import run_psql
from harness.two_way import set_applies

pytestmark = pytest.mark.group

TABLES = """CREATE TABLE t (id int PRIMARY KEY, v text, gone int); INSERT INTO t VALUES (1, 'old', 0), (2, 'old', 0);
            CREATE TABLE again (id int PRIMARY KEY);
            CREATE TABLE part (id int PRIMARY KEY) PARTITION BY RANGE (id)"""


@pytest.mark.core
def test_changes_that_crossed_ddl_follow_it(trio: Group) -> None:
    a, b, c = trio.form(TABLES)
    with trio.apart():
        a.run("ALTER TABLE t ADD added timestamptz DEFAULT now(), DROP gone", "ALTER TABLE t ALTER id TYPE bigint",
              "ALTER TABLE t RENAME v TO w", "ALTER TABLE t RENAME TO renamed", "UPDATE renamed SET added = NULL",
              "DROP TABLE again; CREATE TABLE again (id int PRIMARY KEY)", "CREATE INDEX CONCURRENTLY ON renamed (w)")
        b.run("UPDATE t SET v = 'late' WHERE id = 1", "INSERT INTO t VALUES (3, 'late', 1)",
              "INSERT INTO again VALUES (1)")
        c.execute("DELETE FROM t WHERE id = 2")
    trio.sync()
    b.run("INSERT INTO again VALUES (2)", "ALTER TABLE renamed ADD more int")
    trio.assert_equal()
    assert a.rows("SELECT id, w, added IS NULL FROM renamed ORDER BY 1") == [(1, "late", False), (3, "late", False)]
    assert a.column("SELECT id FROM again") == [2]
    assert "Name the columns" in a.refusal("INSERT INTO renamed VALUES (9, 'x', 5)")
    a.wait_for("SELECT NOT EXISTS (TABLE streams_catalog.unseen_ddl)")


def test_counters_and_tombstones_follow_their_table(trio: Group) -> None:
    a, b, c = trio.form(f"""{TABLES}; CREATE TABLE loose (id int PRIMARY KEY); INSERT INTO loose VALUES (1)""")
    a.call("apply_adm.add_auto_cdr_delta_res", "t", "gone")
    with trio.apart():
        b.run("UPDATE loose SET id = 1", "UPDATE t SET gone = gone + 1")
        a.run("DELETE FROM loose", "ALTER TABLE part ATTACH PARTITION loose DEFAULT",
              "ALTER TABLE t ALTER gone TYPE bigint",
              "UPDATE t SET gone = gone + 2", "CREATE TABLE child (PRIMARY KEY (id)) INHERITS (t)")
    trio.assert_equal()
    assert (a.rows("TABLE part"), c.column("SELECT gone FROM t")) == ([], [3, 3])
    assert c.value("SELECT delta_columns FROM dba_auto_cdr_tables WHERE table_name = 'child'") == ["gone"]

    c.call("apply_adm.stop_apply", "shop$from_0")
    c.call("apply_adm.stop_apply", "shop$from_1")
    a.run("CREATE TABLE fresh (id int PRIMARY KEY)", "SELECT streams_adm.wait_for_sync('B')")
    b.run("SELECT apply_adm.stop_apply('shop$from_0')", "INSERT INTO fresh VALUES (1)")
    a.run("ALTER TABLE fresh ADD n int DEFAULT 1", "ALTER TABLE fresh ALTER n SET DEFAULT 2")
    c.call("apply_adm.start_apply", "shop$from_0")
    a.call("streams_adm.wait_for_sync", "C")
    set_applies([b, c], "start")
    trio.assert_equal()


def test_a_members_dump_restores_and_the_extension_can_be_dropped(pair: Group) -> None:
    a, _ = pair.form(f"{TABLES}; ALTER TABLE t DROP gone, ADD UNIQUE (v, id), ALTER v SET NOT NULL")
    with a.server.database(extension=False) as copy:
        run_psql(copy, a.server.installation.run("pg_dump", a.conninfo))
        assert copy.rows("TABLE t") == a.rows("TABLE t")
        copy.run("SELECT streams_adm.remove_streams_configuration()", "DROP EXTENSION pg_streams CASCADE")
        assert copy.rows("TABLE t") == [(1, "old"), (2, "old")]
    pair.assert_equal()


def test_new_tables_join_by_themselves(pair: Group) -> None:
    a, b = pair.form(TABLES)
    b.run("CREATE TABLE fresh (id serial PRIMARY KEY, v text); INSERT INTO fresh (v) VALUES ('first')",
          "CREATE TABLE made AS SELECT 1 AS id", "ALTER TABLE made ADD PRIMARY KEY (id)",
          "CREATE TABLE one PARTITION OF part FOR VALUES FROM (0) TO (10)",
          "CREATE TABLE two (LIKE part INCLUDING ALL)",
          "ALTER TABLE part ATTACH PARTITION two DEFAULT", "ALTER TABLE t DISABLE TRIGGER ALL")
    with pair.apart():
        for member in (a, b):
            member.run("INSERT INTO fresh (v) SELECT generate_series(1, 3)",
                       f"UPDATE fresh SET v = '{member.name}' WHERE v = 'first'",
                       "INSERT INTO part VALUES (1), (11)", "DELETE FROM made", f"UPDATE t SET v = '{member.name}'")
    pair.assert_equal()
    assert a.value("SELECT count(*) FROM fresh") == 7
    assert a.column("SELECT DISTINCT v FROM t") == [b.name]

    for statement, remedy in {
        "ALTER TABLE t ADD r float8 DEFAULT random()": "fill it with UPDATE",
        "ALTER TABLE t ADD s serial": "fill it with UPDATE",
        "ALTER TABLE t ALTER gone TYPE text": "fill it with UPDATE",
        "ALTER TABLE t ALTER gone TYPE int USING gone + 1": "with UPDATE",
        "ALTER TABLE t DROP CONSTRAINT t_pkey": "another key",
        "ALTER TABLE t DROP streams_stamp": "drop_group",
        "ALTER TABLE t SET UNLOGGED": "logged",
        "CREATE SCHEMA other; ALTER TABLE t SET SCHEMA other": "out of its group",
        "ALTER SCHEMA public RENAME TO other": "drop_group",
        "SELECT apply_adm.remove_auto_cdr('t')": "drop_group",
        "SELECT apply_adm.drop_apply(apply_name) FROM dba_apply": "remove_group_member",
        "SELECT streams_adm.resync_table('t', 'B')": "remove_group_member",
        "SELECT streams_adm.resync_destination('B')": "remove_group_member",
        "SELECT streams_adm.remove_destination('B')": "remove_group_member",
    }.items():
        assert remedy in a.refusal(statement), statement

    with pair.apart():
        a.execute("ALTER TABLE t ALTER v SET DEFAULT 'a'")
        b.execute("ALTER TABLE t ALTER v SET DEFAULT 'b'")
    for member in (a, b):
        assert "at the same time" in member.wait_for("SELECT error_message FROM dba_apply_error")

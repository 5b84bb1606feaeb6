"""Joining and leaving a group."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from harness import Pgbench, Sandbox
from harness.failover import Replicated
from harness.group import SETTINGS, Group

pytestmark = pytest.mark.group

TABLE = """CREATE TABLE t (id serial PRIMARY KEY, n int); INSERT INTO t (n) VALUES (0), (0); CREATE TABLE log (n int)"""


def definitions(group: Group, name: str) -> list[str]:
    database = group.databases[name]
    dump = database.server.installation.run("pg_dump", "--schema-only", "--table=t", "--table=log", database.conninfo)
    return [line for line in dump.splitlines() if "restrict " not in line]


def test_a_member_joins_and_another_leaves_under_load(trio: Group) -> None:
    Pgbench(trio.databases["A"]).initialize()
    a, b = trio.form("SELECT", 2)
    for table, column in [("accounts", "abalance"), ("tellers", "tbalance"), ("branches", "bbalance")]:
        a.call("apply_adm.add_auto_cdr_delta_res", f"pgbench_{table}", column)
    trio.sync()
    with Pgbench(a, 1).running(rate=50), Pgbench(b, 2).running(rate=50):
        c = trio.add("C", donor="B")
        Pgbench(c, 3).run(50)
    assert c.rows("SELECT member_name, state FROM dba_streams_group_members ORDER BY 1") == [
        ("A", "ACTIVE"), ("B", "ACTIVE"), ("C", "ACTIVE")]
    trio.assert_equal()
    assert c.rows("SELECT * FROM comparison.compare_database('A')") == []
    with Pgbench(b, 4).running(rate=50), Pgbench(c, 5).running(rate=50):
        Pgbench(a, 6).run(50)
        trio.remove("A")
    trio.assert_equal()
    for member in (a, b, c):
        Pgbench.assert_balanced(member)
    assert a.rows("TABLE dba_auto_cdr_tables") == a.rows("TABLE dba_apply") == []


def test_leaving_outlasts_a_deadlock_with_the_member_s_own_apply(trio: Group) -> None:
    a, b = trio.form(TABLE, 2)
    original = a.rows("SELECT id, n FROM t ORDER BY id")
    with ThreadPoolExecutor() as pool, a.session() as writer, a.session() as dba:
        writer.run("BEGIN", "SELECT FROM t FOR UPDATE")
        b.execute("UPDATE t SET n = 1")
        a.wait_until_blocked("apply")
        trio.remove("A", at="B", force=True)
        process = dba.value("SELECT pg_backend_pid()")
        leaving = pool.submit(dba.call, "streams_adm.drop_group", trio.NAME)
        a.wait_for("SELECT pg_blocking_pids(%s) <> '{}'", process)
        writer.execute("COMMIT")
        leaving.result()
    assert a.rows("TABLE dba_apply") == []
    assert a.rows("TABLE t ORDER BY id") in (original, b.rows("SELECT id, n FROM t ORDER BY id"))


@pytest.mark.core
def test_the_survivors_of_a_dead_member_agree(trio: Group) -> None:
    trio.databases["A"].execute(TABLE)
    original = definitions(trio, "A")
    a, b, c = trio.form("SELECT")
    a.call("apply_adm.add_auto_cdr_delta_res", "t", "n")
    trio.sync()
    trio.proxies["C", "A"].refuse()
    c.run("UPDATE t SET n = n + 5", "INSERT INTO log SELECT generate_series(1, 50000)", "DELETE FROM t WHERE id = 2")
    c.call("streams_adm.wait_for_sync", "B")
    for ends in [("C", "B"), ("A", "C"), ("B", "C")]:
        trio.proxies[ends].refuse()
    c.execute("INSERT INTO log VALUES (0)")
    a.execute("UPDATE t SET n = n + 1 WHERE id = 1")
    assert "force => true" in a.refusal("SELECT streams_adm.remove_group_member('shop', 'c')")
    trio.remove("C", force=True)
    trio.assert_equal()
    assert a.rows("SELECT id, n FROM t") == [(1, 6)]

    for proxy in trio.proxies.values():
        proxy.resume()
    c.wait_for("SELECT count(*) = 2 FROM dba_streams_group_members WHERE error_message ~ 'is no member'")
    c.call("streams_adm.drop_group", "shop")
    trio.assert_equal()
    assert a.value("SELECT min(n) FROM log") == 1

    c.execute("DROP TABLE t, log")
    trio.add("C").execute("INSERT INTO t (n) VALUES (0)")
    b.call("streams_adm.drop_group", " Shop ")
    for name, member in trio.databases.items():
        assert definitions(trio, name) == original
        assert member.value(
            "INSERT INTO t (n) VALUES (0) RETURNING id = (SELECT max(id) + 1 FROM t) OR id > (SELECT max(id) FROM t)")
        member.wait_for("SELECT NOT EXISTS (TABLE pg_replication_slots)")


def test_the_check_lists_all_that_is_missing(sandbox: Sandbox) -> None:
    small = sandbox.server("small", {"max_worker_processes": 4}).database()
    with Group([sandbox.server("large", SETTINGS).database(), small]) as group:
        a, = group.form(TABLE, 1)
        small.call("streams_adm.drop_database_link", "A")
        findings = a.refusal("SELECT streams_adm.add_group_member('shop', 'b')")
        assert "at B, role postgres has no working database link that leads to A" in findings
        assert "at B, max_worker_processes is 4, but must be at least" in findings
        assert a.rows("TABLE dba_capture") == []
        assert "can be in one group" in a.refusal("SELECT streams_adm.create_group('other', 'public')")


def test_members_need_no_superuser(sandbox: Sandbox) -> None:
    server = sandbox.server("members", SETTINGS)
    server.admin.execute("CREATE ROLE \"Shop Owner\" LOGIN PASSWORD 'secret'")
    rules = server.data / "pg_hba.conf"
    rules.write_text('host all "Shop Owner" 127.0.0.1/32 scram-sha-256\n' + rules.read_text())
    server.reload({"timezone": "Asia/Kathmandu"})
    with server.database() as a, server.database() as b:
        for name, here, there in [("a", a, b), ("b", b, a)]:
            here.run(f'ALTER DATABASE {here.name} OWNER TO "Shop Owner"',
                     "SELECT streams_auth.grant_admin_privilege('\"Shop Owner\"')",
                     f"SELECT streams_adm.set_global_name('{name}')", 'SET ROLE "Shop Owner"')
            here.call("streams_adm.create_database_link", "other",
                      f"{there.conninfo} user='Shop Owner' password=secret")
        a.run(TABLE, "SELECT streams_adm.create_group('shop', 'public')",
              "SELECT streams_adm.add_group_member('shop', 'other')",
              "SELECT streams_adm.wait_for_sync()")
        b.run("CREATE TABLE fresh (id serial PRIMARY KEY)", "INSERT INTO fresh DEFAULT VALUES",
              "DELETE FROM t WHERE id = 1",
              "SELECT streams_adm.drop_group('shop')")
        assert a.rows("TABLE t") == [(2, 0)] and a.rows("TABLE fresh") == b.rows("TABLE fresh") != []


def test_a_member_fails_over_to_its_standby(sandbox: Sandbox) -> None:
    failover = Replicated(sandbox, sandbox.server("primary", SETTINGS).database())
    with Group([failover.primary, sandbox.server("other", SETTINGS).database()], with_proxies=True) as group:
        a, b = group.form(TABLE)
        a.call("apply_adm.add_auto_cdr_delta_res", "t", "n")
        group.sync()
        failover.enable()
        for member in (a, b):
            member.execute("UPDATE t SET n = n + 1")
        group.sync()
        failover.wait_until_ready()
        failover.fail_over()
        a = group.members["A"] = failover.primary
        group.proxies["B", "A"].redirect(a)
        for member in (a, b):
            member.run("UPDATE t SET n = n + 1 WHERE id < 3", "INSERT INTO t (n) VALUES (0)")
        group.assert_equal()
        assert b.column("SELECT n FROM t ORDER BY id") == [4, 4, 0, 0]

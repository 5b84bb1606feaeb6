"""The comparison package: finding the rows that differ, and repairing them."""

import random
from typing import Any

import pytest

from harness import Database, MemoryWatch, Sandbox, Session, Stream, assert_same_contents

KV = "CREATE TABLE t (id int PRIMARY KEY, v text)"
FILL = "INSERT INTO t SELECT i, md5(i::text) FROM generate_series(1, %s) i"


def define(local: Session, conninfo: str, **options: object) -> None:
    local.call("streams_adm.create_database_link", "far", conninfo)
    local.call("comparison.create_comparison", "c", "public", "t", "far", **options)


def compare(local: Session, arguments: str = "perform_row_dif => true") -> tuple[bool, int]:
    consistent, scan_id = local.rows(f"SELECT * FROM comparison.compare('c', {arguments})")[0]
    return consistent, scan_id


def differing(local: Session, scan_id: int) -> set[str]:
    return set(local.column("SELECT index_value FROM dba_comparison_row_dif WHERE root_scan_id = %s AND status = 'DIF'",
                            scan_id))


def converge(local: Session, scan_id: int, winner: str) -> tuple[Any, ...]:
    return local.rows("SELECT * FROM comparison.converge('c', %s, %s)", scan_id, winner)[0]


def fill(source: Database, destination: Database, rows: int) -> None:
    for database in (source, destination):
        database.execute(KV)
        database.execute(FILL, rows)


@pytest.mark.core
@pytest.mark.parametrize("winner, counts", [("local", (0, 4, 0, 2)), (" Remote", (4, 0, 2, 0))])
def test_differences_are_found_and_repaired(source: Database, destination: Database, winner: str,
                                            counts: tuple[int, ...]) -> None:
    fill(source, destination, 2000)
    define(source, destination.conninfo, max_num_buckets=4, min_rows_in_bucket=20)
    assert compare(source)[0]
    source.execute("UPDATE t SET v = '' WHERE id = 7")
    destination.execute("""UPDATE t SET v = NULL WHERE id IN (7, 900, 1500); DELETE FROM t WHERE id IN (1, 2000);
                           INSERT INTO t VALUES (-5, 'x'), (9000, 'y')""")
    consistent, scan_id = compare(source, "perform_row_dif => false")
    assert not consistent and differing(source, scan_id) == set()
    statuses = "SELECT DISTINCT status FROM dba_comparison_scan WHERE root_scan_id = %s ORDER BY 1"
    assert source.column(statuses, scan_id) == ["BUCKET DIF", "FINAL BUCKET DIF"]

    destination.execute("UPDATE t SET v = md5(id::text) WHERE id = 1500")
    assert not source.call("comparison.recheck", "c", scan_id, True)
    assert differing(source, scan_id) == {"-5", "1", "7", "900", "2000", "9000"}
    assert source.column(statuses, scan_id) == ["BUCKET DIF", "ROW DIF", "SUC"]
    assert source.rows("SELECT initial_dif_count, current_dif_count, count_rows FROM dba_comparison_scan "
                       "WHERE scan_id = %s", scan_id) == [(7, 6, 2000)]
    assert source.value("SELECT t.id FROM t JOIN dba_comparison_row_dif ON t.ctid = local_rowid "
                        "WHERE index_value = '900'") == 900

    winning = source if winner == "local" else destination
    before = winning.rows("TABLE t ORDER BY id")
    assert converge(source, scan_id, winner) == counts
    assert source.rows("TABLE t ORDER BY id") == destination.rows("TABLE t ORDER BY id") == before
    assert source.column(statuses, scan_id) == ["SUC"] and differing(source, scan_id) == set()

    source.call("comparison.purge_comparison", "c", scan_id)
    assert source.column("SELECT status FROM dba_comparison_scan") == ["SUC"]
    source.call("comparison.drop_comparison", ' "C"')
    assert source.rows("TABLE dba_comparison") == source.rows("TABLE dba_comparison_scan") == []


def test_little_crosses_the_link(sandbox: Sandbox, stream: Stream) -> None:
    source, destination = stream.source, stream.destination
    for database in (source, destination):
        database.execute(f"{KV}; INSERT INTO t SELECT i, repeat(md5(i::text), 3) FROM generate_series(1, 100000) i")
    table_bytes = source.value("SELECT sum(4 + length(v)) FROM t")
    proxy = sandbox.proxy(stream)
    define(source, proxy.conninfo, min_rows_in_bucket=1000)

    def traffic(expected: bool) -> int:
        before = proxy.bytes_sent + proxy.bytes_returned
        assert compare(source)[0] == expected
        return proxy.bytes_sent + proxy.bytes_returned - before

    when_equal = traffic(True)
    destination.execute("DELETE FROM t WHERE id = 54321")
    with_one_difference = traffic(False)
    print(f"of {table_bytes} bytes: {when_equal} when equal, {with_one_difference} with one difference")
    assert when_equal < table_bytes / 1000
    assert with_one_difference < table_bytes / 100


@pytest.mark.parametrize("key", ["name, at, n", "n, name, at"])
def test_ends_that_sort_and_print_differently(sandbox: Sandbox, source: Database, key: str) -> None:
    destination = sandbox.database("destination", encoding="LATIN1")
    source.execute(f"""CREATE TABLE t (name text COLLATE "und-x-icu", at timestamptz, n int, "Odd %s""'" float8,
                                       b bytea, j json, d numeric(9, 2), span interval, pad char(5), list text[],
                                       twice int GENERATED ALWAYS AS (n * 2) STORED, PRIMARY KEY ({key}))""")
    destination.execute("""CREATE TABLE t (extra int DEFAULT 1, twice int GENERATED ALWAYS AS (n * 2) STORED,
                                            list text[], pad char(5), span interval, d numeric(12, 4), j json, b bytea,
                                            "Odd %s""'" float8, n bigint, at timestamptz, name varchar(40),
                                            PRIMARY KEY (n, at, name)) PARTITION BY HASH (n);
                            CREATE TABLE t0 PARTITION OF t FOR VALUES WITH (MODULUS 2, REMAINDER 0);
                            CREATE TABLE t1 PARTITION OF t FOR VALUES WITH (MODULUS 2, REMAINDER 1)""")
    for setting in ("timezone = 'Asia/Kolkata'", "datestyle = 'German'", "extra_float_digits = -3",
                    "bytea_output = escape", "intervalstyle = iso_8601", "standard_conforming_strings = off"):
        destination.execute(f"ALTER DATABASE {destination.name} SET {setting}")
    chance = random.Random(6)
    names = sorted({"".join(chance.choices("aAbBéÉz _'\\,\"%{", k=4)) for _ in range(300)})
    source.execute("""INSERT INTO t SELECT name, timestamptz '2024-03-31 00:30Z' + i * interval '1 h', i %% 7, 1.0 / i,
                             '\\x00ff', '{"a":  1}', i / 4.0, i * interval '-1 day 1 s', 'ab', ARRAY[name, NULL]
                      FROM unnest(%s::text[]) WITH ORDINALITY AS r (name, i)""", names)
    define(source, destination.conninfo, max_num_buckets=3, min_rows_in_bucket=10)
    with source.session() as local:
        local.execute("SET timezone = 'America/Lima'; SET extra_float_digits = 0")
        assert converge(local, compare(local)[1], "LOCAL") == (0, len(names), 0, 0)
        columns = """name, at, n, "Odd %s""'", b, j, d::numeric(9, 2), span, pad, list, twice"""
        destination.execute("SET standard_conforming_strings = on")
        assert_same_contents(source, destination, ["t"], columns)
        assert compare(local)[0]

        changed = chance.sample(names, 3)
        destination.execute("UPDATE t SET b = 'new' WHERE name = ANY (%s)", changed)
        scan_id = compare(local)[1]
        assert sorted(local.column("SELECT key_values[%s] FROM dba_comparison_row_dif WHERE root_scan_id = %s",
                                   key.split(", ").index("name") + 1, scan_id)) == sorted(changed)
        assert local.rows("SELECT * FROM dba_comparison_scan WHERE root_scan_id = %s "
                          "AND count_rows <> remote_count_rows", scan_id) == []
        assert converge(local, scan_id, "REMOTE") == (3, 0, 0, 0)
    assert_same_contents(source, destination, ["t"], columns)


def test_keys_of_other_types(source: Database, destination: Database) -> None:
    for database, labels in ((source, "'low', 'high'"), (destination, "'high', 'low'")):
        database.execute(f"""
            CREATE TYPE level AS ENUM ({labels}); CREATE DOMAIN grade AS level;
            CREATE TABLE t (g grade, u uuid, n numeric, flag bool, address inet, code char(3), bits bit(2), v int,
                            id int GENERATED ALWAYS AS IDENTITY,
                            PRIMARY KEY (u, g, n, flag, address, code, bits, id) INCLUDE (v));
            INSERT INTO t SELECT (ARRAY['low', 'high'])[i % 2 + 1]::level, md5((i % 3)::text)::uuid, i, i % 5 = 0,
                                 '10.0.0.1', 'a', B'10', i FROM generate_series(1, 60) i;
            CREATE TABLE heir () INHERITS (t)""")
    destination.execute("""UPDATE t SET n = 7.00 WHERE n = 7; UPDATE t SET v = 0 WHERE n = 30;
                           INSERT INTO heir SELECT * FROM t WHERE n = 30""")
    define(source, destination.conninfo, max_num_buckets=5, min_rows_in_bucket=4)
    assert converge(source, compare(source)[1], "LOCAL") == (0, 2, 0, 1)
    assert destination.column("DELETE FROM heir RETURNING v") == [0]
    assert_same_contents(source, destination, ["t"])


def test_scan_modes_and_column_list(source: Database, destination: Database) -> None:
    fill(source, destination, 100)
    destination.execute("UPDATE t SET v = 'x' WHERE id IN (10, 50, 90)")
    define(source, destination.conninfo, scan_mode="cyclic", scan_percent=40)
    assert [differing(source, compare(source)[1]) for _ in range(4)] == [{"10"}, {"50"}, {"90"}, {"10"}]

    def redefine(**options: object) -> None:
        source.call("comparison.drop_comparison", "c")
        source.call("comparison.create_comparison", "c", None, "T", "far", **options)

    redefine(scan_mode="CUSTOM", min_rows_in_bucket=5)
    assert differing(source, compare(source, "'11', '90', true")[1]) == {"50", "90"}
    assert "needs min_value" in source.refusal("SELECT comparison.compare('c')")
    redefine(scan_mode="RANDOM", scan_percent=50)
    assert differing(source, compare(source)[1]) in ({"10", "50"}, {"90"})
    redefine(column_list=" ID ")
    assert compare(source)[0]


def test_refusals(source: Database, destination: Database) -> None:
    fill(source, destination, 1)
    source.execute("CREATE TABLE bare (id int UNIQUE); CREATE TABLE wide (id int PRIMARY KEY, w int)")
    destination.execute("CREATE TABLE bare (id int, v text)")
    define(source, destination.conninfo)
    for arguments, cause in [
        ("'c', 'public', 't', 'far'", "already exists"),
        ("'d', 'public', 'bare', 'far'", "has no key"),
        ("'d', 'public', 't', 'far', remote_object_name => 'bare'", "has no key on (id)"),
        ("'d', 'public', 't', 'far', index_name => 'other'", "has no key in index other"),
        ("'d', 'public', 'wide', 'far'", "FAR: table public.wide does not exist"),
        ("'d', 'public', 'wide', 'far', remote_object_name => 't'", "has no column w"),
        ("'d', 'public', 't', 'near'", "link NEAR does not exist"),
        ("'d', 'public', 't', 'far', max_num_buckets => 1", "Use 2 to 10000"),
        ("'d', 'public', 't', 'far', scan_mode => 'random'", "scan_percent is required"),
    ]:
        assert cause in source.refusal(f"SELECT comparison.create_comparison({arguments})")
    assert "has no scan 99" in source.refusal("SELECT comparison.recheck('c', 99)")
    assert "not supported" in source.refusal("SELECT comparison.converge('c', %s, 'LOCAL', false)", compare(source)[1])
    assert "READ COMMITTED" in source.refusal(
        "SET TRANSACTION ISOLATION LEVEL SERIALIZABLE; SELECT comparison.compare('c')")


def test_only_the_callers_and_the_link_users_rights_count(sandbox: Sandbox) -> None:
    server = sandbox.server("both")
    here, there = server.database(), server.database()
    fill(here, there, 3)
    there.execute("DELETE FROM t WHERE id = 1; UPDATE t SET v = 'x'; CREATE ROLE ann LOGIN; CREATE ROLE bob LOGIN")
    for role in ("ann", "bob"):
        here.call("streams_auth.grant_admin_privilege", role)
    there.call("streams_adm.set_up_queue")
    there.call("aqadm.grant_queue_privilege", "ENQUEUE", "streams_queue", "bob")
    with here, there, here.session("ann") as ann, here.session("bob") as bob:
        ann.call("streams_adm.create_database_link", "far", f"{there.conninfo} user=bob")
        here.execute("""ALTER USER MAPPING FOR ann SERVER %s OPTIONS (password_required 'false')"""
                     % here.value("SELECT quote_ident(srvname) FROM pg_foreign_server"))
        create = "SELECT comparison.create_comparison('c', 'public', 't', 'far')"
        assert "to role ann" in ann.refusal(create)
        here.execute("GRANT SELECT ON t TO ann")
        assert "to role bob" in ann.refusal(create)
        there.execute("GRANT SELECT ON t TO bob")
        ann.execute(create)
        scan_id = compare(ann)[1]
        assert differing(ann, scan_id) == {"1", "2", "3"} and differing(bob, scan_id) == set()
        assert "must be owner" in bob.refusal("SELECT comparison.compare('c')")
        there.call("streams_auth.grant_admin_privilege", "bob")
        for winner in ("LOCAL", "REMOTE"):
            assert "permission denied for table t" in ann.refusal("SELECT comparison.converge('c', %s, %s)",
                                                                  scan_id, winner)
        there.execute("GRANT ALL ON t TO bob")
        here.execute("ALTER TABLE t ENABLE ROW LEVEL SECURITY")
        assert "row-level security" in ann.refusal("SELECT comparison.converge('c', %s)", scan_id)
        here.execute("ALTER TABLE t DISABLE ROW LEVEL SECURITY")
        assert converge(ann, scan_id, "LOCAL") == (0, 3, 0, 0)
        assert_same_contents(here, there, ["t"])


@pytest.mark.soak
def test_a_repair_does_not_hold_the_table_in_memory(source: Database, destination: Database) -> None:
    source.execute(f"{KV}; INSERT INTO t SELECT i, repeat(md5(i::text), 150) FROM generate_series(1, 50000) i")
    destination.execute(KV)
    define(source, destination.conninfo)
    source.execute("SET statement_timeout = 0")
    with MemoryWatch(source.server, destination.server) as memory:
        assert converge(source, compare(source)[1], "LOCAL") == (0, 50000, 0, 0)
    memory.assert_below(150 << 20)
    assert_same_contents(source, destination, ["t"])

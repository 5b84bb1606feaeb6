"""Grouping, merging, sorting, reading ahead and parallel servers change nothing that can be seen afterwards."""

from typing import Any

import pytest

from harness import Sandbox, Stream
from harness.backlog import backlog, commit_each, messages_by_servers, set_apply_parameters
from harness.contents import assert_sound_indexes
from harness.error_queue import go_on_after_errors, queued
from harness.installation import MAJOR
from harness.samples import noise
from harness.schemas import replicate_with_ddl

TRANSACTIONS = 2200
TABLES = ["stock", "person", "note", "watched", "deferring", "stamped", "gated", "handled", "checked", "member", "sale",
          "coded"]
SOURCE = """
    CREATE TABLE stock (id int PRIMARY KEY, amount int);
    CREATE TABLE person (id int PRIMARY KEY, badge int UNIQUE);
    CREATE TABLE note (id int, amount int); ALTER TABLE note REPLICA IDENTITY FULL;
    CREATE TABLE watched (id int PRIMARY KEY); CREATE TABLE deferring (id int PRIMARY KEY);
    CREATE TABLE stamped (id int PRIMARY KEY); CREATE TABLE gated (id int PRIMARY KEY);
    CREATE TABLE handled (id int PRIMARY KEY); CREATE TABLE checked (id int PRIMARY KEY);
    CREATE TABLE member (id int PRIMARY KEY, badge int UNIQUE, team int CHECK (team >= 0), nick text);
    CREATE INDEX ON member (team DESC, nick) INCLUDE (badge); CREATE INDEX ON member USING hash (nick);
    CREATE UNIQUE INDEX ON member (lower(nick)) WHERE team > 3;
    CREATE TABLE sale (id int, region int, ticket int, PRIMARY KEY (id, region), UNIQUE (ticket, region))
        PARTITION BY LIST (region);
    CREATE TABLE home_sale PARTITION OF sale FOR VALUES IN (0); CREATE TABLE far_sale PARTITION OF sale DEFAULT;
    CREATE INDEX ON sale (ticket);
    CREATE TABLE coded (id int PRIMARY KEY, code int);
    CREATE TABLE pacer (id int PRIMARY KEY, pad text);"""
# Every kind of code that an apply runs reads `stock`, and so tells in what state it found the table.
DESTINATION = SOURCE + """
    CREATE TABLE firing (place serial, what text, total bigint);
    CREATE FUNCTION total() RETURNS bigint STABLE LANGUAGE sql AS
        'SELECT coalesce(sum(id + amount), 0) FROM public.stock';
    CREATE FUNCTION fire() RETURNS trigger LANGUAGE plpgsql AS
        'BEGIN INSERT INTO public.firing VALUES (DEFAULT, TG_NAME || NEW.id, public.total()); RETURN NEW; END';
    CREATE FUNCTION handle(lcr streams.lcr) RETURNS void LANGUAGE sql AS
        'INSERT INTO public.firing VALUES (DEFAULT, lcr.new_values::text, public.total())';
    CREATE FUNCTION forgive(streams.lcr, text, text) RETURNS void LANGUAGE sql AS '';
    CREATE TRIGGER at_once AFTER INSERT ON watched FOR EACH ROW EXECUTE FUNCTION fire();
    CREATE CONSTRAINT TRIGGER at_end AFTER INSERT ON deferring INITIALLY DEFERRED FOR EACH ROW EXECUTE FUNCTION fire();
    ALTER TABLE watched ENABLE ALWAYS TRIGGER at_once;
    ALTER TABLE deferring ENABLE ALWAYS TRIGGER at_end;
    ALTER TABLE stamped ADD total bigint DEFAULT total();
    ALTER TABLE checked ADD CHECK (total() % 2 = 0);
    ALTER TABLE coded ADD UNIQUE (code);
    ALTER TABLE stock ALTER amount SET NOT NULL;
    CREATE EXTENSION amcheck;"""

# Several rows are updated in a stated order. That of the heap depends on pruning, and so on other databases.
PLAIN = [
    "INSERT INTO stock VALUES (a, n)",
    """FOR r IN SELECT id FROM stock WHERE id % 8 = a % 8 ORDER BY id DESC LOOP
           UPDATE stock SET amount = amount + n WHERE id = r.id; END LOOP""",
    "UPDATE stock SET amount = amount + 1 WHERE id = (SELECT min(id) FROM stock)",
    "UPDATE stock SET id = b WHERE id = a",
    "DELETE FROM stock WHERE id = a AND b % 2 = 0",
    "INSERT INTO note VALUES (a, b)",
    """FOR r IN SELECT ctid FROM note WHERE id = a AND b = 0 ORDER BY amount LOOP
           UPDATE note SET amount = amount + 1 WHERE ctid = r.ctid; END LOOP""",
]
# Unique values pass from row to row.
INDEXED = [
    "INSERT INTO member VALUES (a, nullif(b, 0), a % 8, CASE a % 2 WHEN 0 THEN 'n' ELSE 'N' END || b % 9)",
    "UPDATE member SET team = b % 8 WHERE id = a",
    "UPDATE member SET badge = b WHERE id = a",
    "UPDATE member SET id = b WHERE id = a",
    "DELETE FROM member WHERE id = a AND b % 2 = 0",
    "INSERT INTO sale VALUES (a, b % 3, b)",
    "UPDATE sale SET ticket = b WHERE (id, region) = (a, n % 3)",
    "UPDATE sale SET region = b % 3 WHERE (id, region) = (a, n % 3)",
    "DELETE FROM sale WHERE (id, region) = (a, b % 3)",
]
OBSERVED = [
    *(f"INSERT INTO {table} VALUES (n)" for table in ("watched", "deferring", "stamped", "gated", "handled")),
    "INSERT INTO person VALUES (a, b)",
    "UPDATE person SET badge = b WHERE id = a",
    "IF b < 5 THEN TRUNCATE stock, note; END IF",
]
FAILING = [
    "INSERT INTO checked VALUES (n)",
    "INSERT INTO coded VALUES (n, b % 2); DELETE FROM coded WHERE code = b % 2 AND id < n",
    "UPDATE stock SET amount = NULL WHERE id = a; UPDATE stock SET amount = b WHERE id = a",
]


def one_of(changes: list[str]) -> str:
    cases = " ".join(f"WHEN {number} THEN {change};" for number, change in enumerate(changes))
    return f"""DECLARE a int := random() * 40; b int := random() * 40; choice int := floor(random() * {len(changes)});
                       r record;
               BEGIN CASE choice {cases} END CASE; EXCEPTION WHEN unique_violation THEN NULL; END;"""


def replicate_at_random(sandbox: Sandbox, seed: int, is_row_by_row: bool) -> Stream:
    stream = Stream(sandbox.database("source"), sandbox.database("destination"))
    destination = stream.destination
    # A change that fails in every transaction keeps them all off the fast path. Its error handler forgives it.
    stream.create_tables(SOURCE, DESTINATION + "ALTER TABLE pacer ADD CHECK (false);" * is_row_by_row)
    destination.execute(f"ALTER DATABASE {destination.name} SET pg_streams.debug_read_ahead = {not is_row_by_row}")
    stream.configure([table for table in stream.source.tables() if not table.endswith("gated")])
    stream.add_rules("capture", "table", "gated")
    stream.add_rules("apply", "table", "gated", and_condition="total() % 2 = 0")
    destination.call("apply_adm.set_dml_handler", "handled", "TABLE", "INSERT", False, "handle")
    destination.call("apply_adm.set_dml_handler", "pacer", "TABLE", "INSERT", True, "forgive")
    go_on_after_errors(stream)
    set_apply_parameters(stream, parallelism=1 if is_row_by_row else 4)
    stream.instantiate(stream.source.tables())
    stream.source.execute("SELECT setseed(%s)", 1 / seed)
    # About 250 transactions make a group. The middle ones are left plain, so that servers can finish some.
    with backlog(stream):
        commit_each(stream, f"""
            INSERT INTO pacer VALUES (n, repeat('x', 4000));
            FOR step IN 1..1 + floor(random() * 4) LOOP
                IF n <= 300 OR n BETWEEN 1500 AND 1600 THEN {one_of(PLAIN + OBSERVED)}
                ELSIF n > {TRANSACTIONS - 60} THEN {one_of(PLAIN + FAILING)}
                ELSE {one_of(PLAIN)} END IF;
                {one_of(INDEXED)}
            END LOOP""", TRANSACTIONS)
    queued(stream)
    return stream


def outcome(stream: Stream) -> dict[str, list[tuple[Any, ...]]]:
    queries = {table: f"SELECT * FROM {table} t ORDER BY t" for table in TABLES}
    queries["firings"] = "SELECT what, total FROM firing ORDER BY place"
    queries["errors"] = """
        SELECT message_number, e.error_number, e.sqlstate, message
        FROM dba_apply_error e JOIN dba_apply_error_messages USING (local_transaction_id)
        ORDER BY source_commit_scn, transaction_message_number"""
    return {name: stream.destination.rows(query) for name, query in queries.items()}


@pytest.mark.parametrize("seed", [1, *(pytest.param(seed, marks=pytest.mark.soak) for seed in range(2, 10))])
def test_fast_path_equals_row_by_row(sandbox: Sandbox, seed: int) -> None:
    slow = replicate_at_random(sandbox, seed, is_row_by_row=True)
    expected = outcome(slow)
    assert slow.destination.value("SELECT count(DISTINCT xmin::text) = count(*) FROM watched")
    assert all(expected[name] for name in ("firings", "errors", "stamped", "gated"))
    slow.stop("capture", "apply")

    fast = replicate_at_random(sandbox, seed, is_row_by_row=False)
    found = outcome(fast)
    for name, rows in expected.items():
        assert found[name] == rows, name
    assert fast.destination.value("SELECT count(DISTINCT xmin::text) < 10 FROM watched")
    assert messages_by_servers(fast) > 0
    assert_sound_indexes(fast.destination)


MERGEABLE = "CREATE TABLE t (id int PRIMARY KEY, v text); CREATE TABLE blocked (id int PRIMARY KEY);"
PASSING_STATE = "INSERT INTO t VALUES (1, {}); UPDATE t SET v = 'fine'"
AFTER_BLOCKING = "INSERT INTO blocked VALUES (1); INSERT INTO t VALUES (1, '{1}')"
ALLOWS = """CREATE FUNCTION allows(int) RETURNS boolean STABLE LANGUAGE sql
            RETURN NOT EXISTS (SELECT FROM public.blocked WHERE id = $1);"""
GUARDED = ALLOWS + "CREATE DOMAIN guarded int CHECK (allows(VALUE));"


@pytest.mark.parametrize("at_destination, changes, refusal", [
    pytest.param("ALTER TABLE t DROP CONSTRAINT t_pkey; INSERT INTO t VALUES (1, 'local')",
                 PASSING_STATE.format("'first'"), "several rows", id="no unique key"),
    pytest.param("CREATE INDEX ON t (v)", PASSING_STATE.format(noise(4000)), "index row size", id="long value"),
    pytest.param("CREATE PUBLICATION onward FOR TABLE t WHERE (v <> '')", PASSING_STATE.format("'first'"),
                 "cannot update table", id="published"),
    pytest.param("ALTER TABLE t ADD w text GENERATED ALWAYS AS (nullif(v, 'bad')) NOT NULL",
                 PASSING_STATE.format("'bad'"), "not-null constraint", id="virtual column",
                 marks=[pytest.mark.core, pytest.mark.skipif(MAJOR < 18, reason="came with PostgreSQL 18")]),
    pytest.param(GUARDED + "ALTER TABLE t ALTER id TYPE guarded", AFTER_BLOCKING, "guarded_check", id="domain"),
    pytest.param(GUARDED + "ALTER TABLE t ALTER v TYPE guarded[] USING NULL", AFTER_BLOCKING, "guarded_check",
                 id="domain in an array"),
    pytest.param(ALLOWS + """DROP TABLE t; CREATE TABLE t (id int PRIMARY KEY, v text) PARTITION BY LIST (id);
                             CREATE TABLE part PARTITION OF t (CHECK (allows(id))) DEFAULT""",
                 AFTER_BLOCKING, "part_id_check", id="check of a partition"),
])
def test_fast_path_hides_no_refusal(stream: Stream, at_destination: str, changes: str, refusal: str) -> None:
    stream.replicate(MERGEABLE)
    stream.destination.execute(at_destination)
    stream.source.execute(changes)
    assert refusal in stream.wait_for_queued_error()["error_message"]


def test_rows_that_are_one_here_are_not_merged_apart(stream: Stream) -> None:
    table = "CREATE TABLE t (a int, b int, v int, PRIMARY KEY ({})); INSERT INTO t VALUES {}"
    stream.replicate(table.format("a, b", "(1, 1, 0), (1, 2, 0)"), table.format("a", "(1, 1, 0)"))
    stream.source.execute(";".join(f"UPDATE t SET v = {v} WHERE b = {b}" for v, b in [(1, 1), (2, 2), (3, 1)]))
    stream.sync()
    assert stream.destination.rows("TABLE t") == [(1, 1, 3)]


def test_keys_that_an_index_here_takes_for_equal_are_not_merged_apart(stream: Stream) -> None:
    stream.replicate("CREATE TABLE t (a text PRIMARY KEY, v int); INSERT INTO t VALUES ('a', 0), ('a ', 0)",
                     """CREATE TABLE t (a text NOT NULL, v int); CREATE UNIQUE INDEX ON t (a bpchar_ops);
                        INSERT INTO t VALUES ('a', 0)""")
    stream.source.execute(";".join(f"UPDATE t SET v = {v} WHERE a = '{a}'" for v, a in [(1, "a"), (2, "a "), (3, "a")]))
    stream.sync()
    assert stream.destination.rows("SELECT v FROM t") == [(3,)]


def test_rows_are_written_by_key_unless_a_default_numbers_them(stream: Stream) -> None:
    tables = "CREATE TABLE free (id int PRIMARY KEY); CREATE TABLE numbered (id int PRIMARY KEY);"
    stream.replicate(tables, tables + "ALTER TABLE numbered ADD place serial")
    stream.source.execute("INSERT INTO free VALUES (3), (1), (2); INSERT INTO numbered VALUES (3), (1), (2)")
    stream.sync()
    assert stream.destination.rows("SELECT id FROM free ORDER BY ctid") == [(1,), (2,), (3,)]
    assert stream.destination.rows("SELECT id FROM numbered ORDER BY place") == [(3,), (1,), (2,)]


def test_sorting_keeps_the_order_of_two_tables_that_share_a_sequence(stream: Stream) -> None:
    tables = "".join(f"CREATE TABLE {name} (id int PRIMARY KEY);" for name in "ab")
    stream.replicate(tables, tables + """ALTER TABLE a ADD place serial;
                                         ALTER TABLE b ADD place int DEFAULT nextval('a_place_seq')""")
    stream.source.execute("INSERT INTO b VALUES (4); INSERT INTO a VALUES (3), (2); INSERT INTO b VALUES (1)")
    stream.sync()
    numbered = stream.destination.rows("SELECT id FROM (TABLE a UNION ALL TABLE b) AS both_tables ORDER BY place")
    assert numbered == [(4,), (3,), (2,), (1,)]


# In the order of their keys, the two changes of each case would both succeed.
@pytest.mark.parametrize("table, at_destination, changes, refusal", [
    pytest.param("(a int, b int, PRIMARY KEY (a, b)); INSERT INTO t VALUES (1, 7)", "CREATE UNIQUE INDEX ON t (b)",
                 "INSERT INTO t VALUES (2, 7); DELETE FROM t WHERE a = 1", "duplicate key", id="unique part of key"),
    pytest.param("(a numeric PRIMARY KEY); INSERT INTO t VALUES (1.00)", "DELETE FROM t",
                 "DELETE FROM t; INSERT INTO t VALUES (1.0)", "no row has", id="equal keys that differ"),
    pytest.param("(a int PRIMARY KEY); INSERT INTO t VALUES (2)", "INSERT INTO t VALUES (1)",
                 "UPDATE t SET a = 1; DELETE FROM t", "duplicate key", id="moved row"),
    pytest.param("(a text PRIMARY KEY); INSERT INTO t VALUES ('a')", "CREATE UNIQUE INDEX ON t (a bpchar_ops)",
                 "INSERT INTO t VALUES ('a '); DELETE FROM t WHERE a = 'a'", "duplicate key", id="looser equality"),
])
def test_sorting_hides_no_refusal(stream: Stream, table: str, at_destination: str, changes: str, refusal: str) -> None:
    stream.replicate(f"CREATE TABLE t {table}")
    stream.destination.execute(at_destination)
    stream.source.execute(changes)
    assert refusal in stream.wait_for_queued_error()["error_message"]


def test_row_that_passes_between_partitions_of_one_table_here(stream: Stream) -> None:
    stream.replicate("""CREATE TABLE t (a int, b int, PRIMARY KEY (a, b)) PARTITION BY LIST (b);
                        CREATE TABLE odd (b int NOT NULL, a int NOT NULL); ALTER TABLE t ATTACH PARTITION odd DEFAULT;
                        CREATE TABLE even PARTITION OF t FOR VALUES IN (2)""",
                     "CREATE TABLE t (a int, b int, PRIMARY KEY (a, b))")
    stream.source.execute("INSERT INTO t VALUES (5, 2), (4, 1); UPDATE t SET b = 3 - b; DELETE FROM t WHERE a = 4")
    stream.sync()
    assert stream.destination.rows("TABLE t") == [(5, 1)]


@pytest.mark.parametrize("serialization", ["full", "dependent_transactions"])
def test_two_lanes_share_the_servers(stream: Stream, serialization: str) -> None:
    stream.create_tables("".join(f"CREATE TABLE {name} (id int PRIMARY KEY, v int, pad text);" for name in "ab"))
    stream.configure(["a"])
    stream.add_rules("apply", "table", "b")
    stream.add_rules("capture", "table", "b", streams_name="second_capture")
    stream.instantiate(["a", "b"])
    set_apply_parameters(stream, commit_serialization=serialization)
    stream.source.call("capture_adm.start_capture", "second_capture")
    with backlog(stream):
        commit_each(stream, ";".join(f"""INSERT INTO {name} VALUES (n, n, repeat('x', 4000));
                                         UPDATE {name} SET v = v + n WHERE id = 1""" for name in "ab"), 1500)
    stream.assert_in_sync()
    assert stream.destination.value("SELECT count(*) FROM streams_catalog.lanes()") == 2
    assert messages_by_servers(stream) > 0


@pytest.mark.parametrize("serialization", ["full", "dependent_transactions"])
def test_ddl_between_the_servers_groups(stream: Stream, serialization: str) -> None:
    stream.create_tables("CREATE SCHEMA shop; CREATE TABLE shop.t (id int PRIMARY KEY, v int, pad text)")
    replicate_with_ddl(stream, "schema", "shop")
    set_apply_parameters(stream, commit_serialization=serialization)
    with backlog(stream):
        for statement in ("ALTER TABLE shop.t ADD w int DEFAULT 7, ALTER v TYPE bigint USING v * 2", "ANALYZE"):
            commit_each(stream, """INSERT INTO shop.t SELECT coalesce(max(id), 0) + 1, n, repeat('x', 4000) FROM shop.t;
                                   UPDATE shop.t SET v = v + n WHERE id = 1""", 1500)
            stream.source.execute(statement)
    stream.assert_in_sync("shop.t")
    assert messages_by_servers(stream) > 0

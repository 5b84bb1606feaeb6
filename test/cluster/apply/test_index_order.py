"""Tables with further indexes, and partitioned ones, keep the fast path, and it decides nothing about them."""

import random

import psycopg
import pytest

from harness import Sandbox, Stream
from harness.backlog import backlog, commit_each, coordinator, messages_by_servers, set_apply_parameters
from harness.contents import assert_sound_indexes
from harness.error_queue import go_on_after_errors, queued
from harness.faults import Action, fault

PARTITIONED = """CREATE TABLE t (id int, day int, code text, pad text, PRIMARY KEY (id, day)) PARTITION BY HASH (day);
                 CREATE TABLE t0 PARTITION OF t FOR VALUES WITH (MODULUS 2, REMAINDER 0);
                 CREATE TABLE t1 PARTITION OF t FOR VALUES WITH (MODULUS 2, REMAINDER 1);"""


@pytest.mark.parametrize("index", [
    pytest.param("(code)", marks=pytest.mark.core),
    "(code) NULLS NOT DISTINCT",
    "((code::numeric * 1.0), team) WHERE team > 0",
])
def test_unique_index_refuses_just_what_it_would_row_by_row(stream: Stream, index: str) -> None:
    columns = "(id int PRIMARY KEY, code int, team int)"
    stream.replicate(f"CREATE TABLE t {columns}", f"CREATE TABLE t {columns}; CREATE INDEX ON t (team)")
    go_on_after_errors(stream)
    stream.destination.execute(f"CREATE UNIQUE INDEX ON t {index}; CREATE TABLE model (LIKE t INCLUDING ALL)")
    dice = random.Random(index)
    outcomes = set()
    for case in range(1, 41):
        base = 100 * case
        start = f"INSERT INTO {{0}} VALUES ({base + 3}, {base}, 1), ({base + 6}, {base + 1}, 1)"
        ids, changes = [base + 3, base + 6], []
        for _ in range(dice.randint(2, 5)):
            row, free = dice.choice(ids), dice.choice([n for n in range(base, base + 12) if n not in ids])
            code = dice.choice(["NULL", base, base + 1, base + 2, base + 3])
            kind = dice.choice(["insert", "code", "team", "key"] + ["delete"] * 2 * (len(ids) > 1))
            changes.append({"insert": f"INSERT INTO {{0}} VALUES ({free}, {code}, 1)",
                            "code": f"UPDATE {{0}} SET code = {code} WHERE id = {row}",
                            "team": f"UPDATE {{0}} SET team = {dice.randint(0, 2)} WHERE id = {row}",
                            "key": f"UPDATE {{0}} SET id = {free} WHERE id = {row}",
                            "delete": f"DELETE FROM {{0}} WHERE id = {row}"}[kind])
            ids = [n for n in ids if n != row or kind not in ("key", "delete")] + [free] * (kind in ("insert", "key"))
        stream.source.execute(start.format("t"))
        stream.destination.execute(start.format("model"))
        errors, rollbacks = len(queued(stream)), coordinator(stream)["total_rollbacks"]
        transaction = "; ".join(changes)
        try:
            stream.destination.execute(transaction.format("model"))
            is_refused = False
        except psycopg.errors.UniqueViolation:
            is_refused = True
        stream.source.execute(transaction.format("t"))
        assert len(queued(stream)) == errors + is_refused, transaction
        assert (coordinator(stream)["total_rollbacks"] > rollbacks) == is_refused, transaction
        outcomes.add(is_refused)
    assert outcomes == {True, False}
    assert stream.destination.rows("TABLE t ORDER BY id") == stream.destination.rows("TABLE model ORDER BY id")


@pytest.mark.core
@pytest.mark.parametrize("serialization", ["full", "dependent_transactions"])
def test_values_pass_between_the_groups_of_servers(stream: Stream, serialization: str) -> None:
    stream.replicate(PARTITIONED + """CREATE UNIQUE INDEX ON t (code, day); CREATE INDEX ON t (length(pad), id);
                                      CREATE EXTENSION amcheck""")
    stream.destination.execute(f"ALTER DATABASE {stream.destination.name} SET pg_streams.debug_read_ahead = on")
    set_apply_parameters(stream, commit_serialization=serialization)
    # A code goes to a row with a lower key, 100 transactions on. The second partition has no change at first.
    with backlog(stream):
        commit_each(stream, """DELETE FROM t WHERE code = (n % 100)::text;
                               INSERT INTO t VALUES (-n, CASE WHEN n > 1200 THEN n % 4 ELSE 0 END, n % 100,
                                                     repeat('x', 1500));
                               UPDATE t SET pad = pad || 'y' WHERE id = 50 - n""", 2400)
    stream.assert_in_sync()
    assert_sound_indexes(stream.destination)
    assert messages_by_servers(stream) > 0
    assert coordinator(stream)["total_rollbacks"] == 0


@pytest.mark.parametrize("action", ["kill", "exit"])
def test_entries_that_wait_are_lost_only_with_their_rows(sandbox: Sandbox, action: Action) -> None:
    stream = sandbox.own_stream()
    stream.replicate("""CREATE TABLE t (id int PRIMARY KEY, code int UNIQUE, team int, pad text);
                        CREATE INDEX ON t (team); CREATE EXTENSION amcheck""")
    with backlog(stream, starts_apply=False):
        commit_each(stream, """UPDATE t SET code = -code, team = n WHERE id = n / 2;
                               INSERT INTO t VALUES (n, n, n % 7, repeat('x', 1500))""", 3000)
    with fault(stream.destination, "apply_before_index_entries", action, skip=2):
        stream.start("apply")
    stream.assert_in_sync()
    assert_sound_indexes(stream.destination)


@pytest.mark.parametrize("own", [
    "CREATE UNIQUE INDEX ON t0 (code); CREATE UNIQUE INDEX ON t1 (code)",
    "ALTER TABLE t0 ADD EXCLUDE (code WITH =); ALTER TABLE t1 ADD EXCLUDE (code WITH =)",
])
@pytest.mark.parametrize("has_namesakes", [True, False])
def test_partition_s_own_constraint_costs_at_most_one_replay_and_hides_no_refusal(
        stream: Stream, own: str, has_namesakes: bool) -> None:
    renaming = "; ALTER TABLE t0 RENAME TO u0; ALTER TABLE t1 RENAME TO u1"
    stream.replicate(PARTITIONED, PARTITIONED + own + renaming * (not has_namesakes))
    for change in ("VALUES (1, 1, 'first')", "SELECT 10 + day, day, day FROM generate_series(1, 8) AS day"):
        stream.destination.execute("ANALYZE t")
        stream.source.execute(f"INSERT INTO t {change}")
        stream.assert_in_sync()
        assert coordinator(stream)["total_rollbacks"] == (not has_namesakes)

    stream.source.execute("INSERT INTO t VALUES (2, 1, 'first'); DELETE FROM t WHERE id = 1")
    assert stream.wait_for_queued_error()["sqlstate"] in ("23505", "23P01")


def test_partition_s_own_trigger_finds_the_source_s_order_and_whole_indexes(stream: Stream) -> None:
    tables = PARTITIONED + "CREATE TABLE other (id int PRIMARY KEY, v int); CREATE INDEX ON other (v);"
    stream.replicate(tables, tables + """
        CREATE TABLE firing (place serial, id int, others bigint);
        CREATE FUNCTION fire() RETURNS trigger SET enable_seqscan = off LANGUAGE plpgsql AS $$
        BEGIN
            INSERT INTO public.firing (id, others) SELECT NEW.id, count(*) FROM public.other WHERE v = 7;
            RETURN NEW;
        END $$;""" + "".join(f"""CREATE TRIGGER own AFTER INSERT ON {name} FOR EACH ROW EXECUTE FUNCTION fire();
                                 ALTER TABLE {name} ENABLE ALWAYS TRIGGER own;
                                 ALTER TABLE {name} RENAME TO own_{name};""" for name in ("t0", "t1")))
    for first in (0, 200):
        stream.source.execute(f"""
            INSERT INTO other SELECT {first} + n, 7 FROM generate_series(1, 100) n;
            INSERT INTO t VALUES ({first} + 2, 1);
            INSERT INTO other SELECT {first} - n, 7 FROM generate_series(0, 99) n;
            INSERT INTO t VALUES ({first} + 1, 2)""")
        stream.sync()
    firings = stream.destination.rows("SELECT id, others FROM firing ORDER BY place")
    assert firings == [(2, 100), (1, 200), (202, 300), (201, 400)]


def test_partition_that_is_half_detached_takes_changes(stream: Stream) -> None:
    stream.replicate("CREATE TABLE t (id int PRIMARY KEY)",
                     """CREATE TABLE whole (id int PRIMARY KEY) PARTITION BY RANGE (id);
                        CREATE TABLE t PARTITION OF whole FOR VALUES FROM (0) TO (100)""")
    with stream.destination.session() as reader, stream.destination.session() as owner:
        reader.execute("BEGIN; TABLE whole")
        owner.execute("SET lock_timeout = '100ms'")
        owner.refusal("ALTER TABLE whole DETACH PARTITION t CONCURRENTLY")
    assert stream.destination.value("SELECT bool_or(inhdetachpending) FROM pg_inherits")
    stream.source.execute("INSERT INTO t VALUES (1)")
    stream.assert_in_sync()


def test_stamped_table_with_a_second_unique_key_keeps_its_order_in_the_servers(stream: Stream) -> None:
    stream.create_tables("CREATE TABLE t (id int PRIMARY KEY, code int UNIQUE, pad text)")
    for end in (stream.source, stream.destination):
        end.call("apply_adm.add_auto_cdr", "t")
    stream.set_up(["t"])
    stream.source.execute("INSERT INTO t VALUES (0, 1)")
    with backlog(stream):
        commit_each(stream, "UPDATE t SET code = n + 1 WHERE id = 0; INSERT INTO t VALUES (n, n, repeat('x', 1500))",
                    3000)
    stream.assert_in_sync()
    assert messages_by_servers(stream) > 0
    assert coordinator(stream)["total_rollbacks"] == 0


def test_group_gives_up_before_it_keeps_too_many_long_values(stream: Stream) -> None:
    stream.replicate("""CREATE TABLE t (id int PRIMARY KEY, code text); ALTER TABLE t ALTER code SET STORAGE PLAIN;
                        INSERT INTO t SELECT n, lpad(n::text, 1800) FROM generate_series(1, 20000) n""")
    stream.destination.execute("CREATE UNIQUE INDEX ON t (code)")
    with backlog(stream):
        commit_each(stream, "DELETE FROM t WHERE id BETWEEN n * 100 - 99 AND n * 100 - 1", 200)
    stream.assert_in_sync()
    assert coordinator(stream)["total_rollbacks"] > 0


@pytest.mark.core
def test_reading_ahead_searches_for_later_rows_and_changes_none(stream: Stream) -> None:
    stream.replicate("""CREATE TABLE t (a text, b int, v int, PRIMARY KEY (a, b) INCLUDE (v));
                        INSERT INTO t SELECT repeat(md5(n::text), 8), n, 0 FROM generate_series(1, 5000) n""")
    stream.destination.execute(f"ALTER DATABASE {stream.destination.name} SET pg_streams.debug_read_ahead = on")
    with backlog(stream):
        stream.source.execute("UPDATE t SET v = b WHERE b % 10 = 0; DELETE FROM t WHERE b % 10 = 1")
    stream.assert_in_sync()
    stream.stop("apply")
    stream.destination.wait_for("SELECT idx_scan > 1500 FROM pg_stat_user_tables WHERE relid = 't'::regclass")

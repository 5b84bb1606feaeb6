"""An apply needs no more of the server's lock table than the source's transaction did."""

import pytest

from harness import Sandbox, Stream, assert_same_contents
from harness.backlog import backlog, commit_each

# Room for about 250 locks, and for some hundreds more in spare shared memory.
SMALL_LOCK_TABLE = {"max_locks_per_transaction": 10, "max_connections": 10, "max_wal_senders": 0,
                    "max_prepared_transactions": 0}


def replicate_tables(stream: Stream, count: int, indexes: int) -> None:
    """Tables t1, t2 and so on, and the gate, which has one index."""
    columns = "".join(f", c{i} int UNIQUE" for i in range(1, indexes))
    for database in (stream.source, stream.destination):
        database.execute("CREATE TABLE gate (id int PRIMARY KEY)")
        database.execute(f"""DO $$ BEGIN FOR n IN 1..{count} LOOP
            EXECUTE format('CREATE TABLE t%s (id int PRIMARY KEY{columns})', n); COMMIT; END LOOP; END $$""")
    stream.create_queues()
    stream.add_rules("apply", "global")
    stream.add_rules("capture", "global")
    stream.create_propagation()
    stream.destination.call("apply_adm.set_global_instantiation_scn", stream.source_name, stream.scn(), recursive=True)
    stream.start("capture", "apply")
    stream.sync()


def assert_same_rows(stream: Stream, count: int) -> None:
    stream.sync(timeout=300)
    for first in range(1, count + 1, 10):
        tables = " UNION ALL ".join(f"SELECT {n} AS n, * FROM t{n}" for n in range(first, first + 10))
        assert_same_contents(stream.source, stream.destination, [f"({tables}) AS t"], "t.*")


@pytest.mark.slow
def test_one_transaction_writes_3000_tables_with_5_indexes_each(sandbox: Sandbox) -> None:
    stream = sandbox.own_stream()
    replicate_tables(stream, 3000, 5)
    stream.source.execute("""DO $$ BEGIN FOR n IN 1..3000 LOOP
        EXECUTE format('INSERT INTO t%s VALUES (1, 1, 1, 1, 1)', n); END LOOP; END $$""")
    assert_same_rows(stream, 3000)
    assert "out of shared memory" not in stream.destination.server.log.tail()


def test_small_transactions_are_not_grouped_beyond_a_share_of_the_lock_table(sandbox: Sandbox) -> None:
    stream = sandbox.own_stream(destination=SMALL_LOCK_TABLE)
    destination = stream.destination
    replicate_tables(stream, 200, 2)
    # The gate's trigger counts what the apply has locked when it comes there.
    destination.execute("""
        CREATE TABLE seen (locks bigint);
        CREATE FUNCTION count_locks() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
            INSERT INTO public.seen SELECT count(*) FROM pg_locks WHERE pid = pg_backend_pid(); RETURN NEW; END $$;
        CREATE TRIGGER counting BEFORE INSERT ON gate FOR EACH ROW EXECUTE FUNCTION count_locks();
        ALTER TABLE gate ENABLE REPLICA TRIGGER counting""")
    with backlog(stream):
        commit_each(stream, "EXECUTE format('INSERT INTO t%s VALUES (1, 1)', n); INSERT INTO gate VALUES (n)", 200)
    assert_same_rows(stream, 200)
    assert destination.value("SELECT max(locks) FROM seen") < 125

    # One transaction must lock its tables, but not all their indexes at once.
    stream.source.execute("""DO $$ BEGIN FOR n IN 1..400 LOOP
        EXECUTE format('UPDATE t%s SET c1 = c1 + 1', n % 200 + 1); END LOOP; INSERT INTO gate VALUES (0); END $$""")
    assert_same_rows(stream, 200)
    assert 200 < destination.value("SELECT max(locks) FROM seen") < 280

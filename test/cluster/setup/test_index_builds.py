"""A large table's indexes, which are built side by side after its rows."""

import pytest

from harness import Database, Sandbox, Session
from harness.one_call import OneCall

ROWS = "SELECT n, n, repeat('x', 500) FROM generate_series(1, 5000) n"
# An index on it cannot be built while a session holds the lock.
GATED = """CREATE FUNCTION gated(n int) RETURNS int IMMUTABLE LANGUAGE plpgsql
           AS 'BEGIN PERFORM pg_advisory_xact_lock_shared(7); RETURN n; END'"""
AWAITED_LOCKS = """SELECT array_agg(mode ORDER BY mode) = '{AccessExclusiveLock,ShareLock,ShareLock}' FROM pg_locks
                   WHERE NOT granted AND database = (SELECT oid FROM pg_database WHERE datname = current_database())"""


def assert_copied(call: OneCall) -> None:
    call.assert_in_sync()
    call.assert_same_definitions("public")
    call.destination.execute("CREATE EXTENSION amcheck")
    assert call.destination.value("""SELECT count(bt_index_check(oid, true)) FROM pg_class
                                     WHERE relkind = 'i' AND relnamespace = 'public'::regnamespace""")


def held_in_mid_build(sandbox: Sandbox, source: Database, destination: Database,
                      is_there: bool = False) -> tuple[OneCall, Session]:
    """A copy that has a change held back, and the session that its index builds wait for."""
    table = '"a ""b"". USING c"'
    for end in (source, destination)[:1 + is_there]:
        end.execute(f"""{GATED}; CREATE TABLE {table} ("order" int PRIMARY KEY, "V (1)" int UNIQUE, pad text);
                        CREATE INDEX ON {table} (gated("order")); CREATE INDEX ON {table} (gated("V (1)"))""")
    source.execute(f"INSERT INTO {table} {ROWS}")
    gate = sandbox.session(destination)
    gate.call("pg_advisory_lock", 7)
    call = OneCall(source, destination)
    call.maintain("schemas", "public")
    # The key has its index, and waits for the other two builds.
    destination.wait_for(AWAITED_LOCKS)
    source.execute(f"""UPDATE {table} SET pad = 'held' WHERE "order" < 9""")
    return call, gate


@pytest.mark.core
@pytest.mark.parametrize("is_there, is_cut", [(False, False), (True, False), (False, True)],
                         ids=["new_table", "existing_table", "cut_off"])
def test_indexes_and_a_key_are_built_at_once(sandbox: Sandbox, source: Database, destination: Database,
                                             is_there: bool, is_cut: bool) -> None:
    call, gate = held_in_mid_build(sandbox, source, destination, is_there)
    if is_cut:
        assert destination.value("""SELECT count(pg_terminate_backend(pid, 10000)) FROM pg_stat_activity
                                    WHERE datname = current_database() AND wait_event_type = 'Lock'""") == 3
    gate.call("pg_advisory_unlock", 7)
    assert_copied(call)


@pytest.mark.slow
@pytest.mark.parametrize("crashing", ["source", "destination"])
def test_a_crash_in_mid_build_loses_no_index(sandbox: Sandbox, crashing: str) -> None:
    stream = sandbox.own_stream()
    call, gate = held_in_mid_build(sandbox, stream.source, stream.destination, is_there=True)
    getattr(stream, crashing).server.restart("immediate")
    gate.close()
    assert_copied(call)


def test_every_kind_of_key_keeps_its_definition(source: Database, destination: Database) -> None:
    source.execute(f"""
        CREATE TABLE plain (id int PRIMARY KEY, v int NOT NULL, pad text, UNIQUE (v, id));
        COMMENT ON CONSTRAINT plain_pkey ON plain IS 'key'; COMMENT ON INDEX plain_pkey IS 'index';
        CREATE UNIQUE INDEX identity ON plain (v);
        ALTER TABLE plain REPLICA IDENTITY USING INDEX identity, CLUSTER ON plain_pkey;
        CREATE TABLE fancy (id int, v int REFERENCES plain, pad text,
                            PRIMARY KEY (id) INCLUDE (v) WITH (fillfactor = 70), UNIQUE (v) DEFERRABLE,
                            UNIQUE NULLS NOT DISTINCT (id, v), EXCLUDE (id WITH =));
        CREATE TABLE parted (id int PRIMARY KEY, v int, pad text) PARTITION BY HASH (id);
        CREATE TABLE even PARTITION OF parted FOR VALUES WITH (MODULUS 2, REMAINDER 0);
        CREATE TABLE odd PARTITION OF parted FOR VALUES WITH (MODULUS 2, REMAINDER 1);
        CREATE INDEX ON parted (v);
        INSERT INTO plain {ROWS}; INSERT INTO fancy {ROWS}; INSERT INTO parted {ROWS}""")
    call = OneCall(source, destination)
    call.maintain("schemas", "public", include_ddl=True)
    assert_copied(call)
    assert destination.value("SELECT bool_and(indisvalid) FROM pg_index")


@pytest.mark.parametrize("index", [
    "ALTER TABLE t ADD CONSTRAINT once UNIQUE (pad)", "CREATE UNIQUE INDEX once ON t (pad)"], ids=["key", "index"])
def test_a_build_that_fails_leaves_the_table_as_it_was(source: Database, destination: Database, index: str) -> None:
    definitions = """SELECT indexdef, (SELECT contype::text FROM pg_constraint WHERE conname = indexname)
                     FROM pg_indexes WHERE tablename = 't' ORDER BY 1"""
    source.execute(f"CREATE TABLE t (id int PRIMARY KEY, v int, pad text); INSERT INTO t {ROWS}")
    destination.run("CREATE TABLE t (id int NOT NULL, v int, pad text)", index,
                    "ALTER TABLE t ADD PRIMARY KEY (id)", "CREATE INDEX ON t (v)")
    before = destination.rows(definitions)
    call = OneCall(source, destination)
    call.maintain("tables", "t")
    assert 'could not create unique index "once"' in call.sync_refusal()
    assert destination.rows("TABLE t") == [] and destination.rows(definitions) == before

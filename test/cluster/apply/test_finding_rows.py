"""An update or a delete finds its own row, and reads few others on the way."""

import pytest

from harness import Database, Stream
from harness.one_call import OneCall

ROWS = 3000


def rows_read(stream: Stream, table: str) -> int:
    """By the apply, which reports its counts when it ends."""
    stream.stop("apply")
    stream.destination.wait_for("SELECT NOT EXISTS (SELECT FROM pg_stat_activity WHERE datname = current_database() "
                                "AND starts_with(backend_type, 'pg_streams apply'))")
    return int(stream.destination.value(
        "SELECT seq_tup_read + coalesce(idx_tup_fetch, 0) FROM pg_stat_user_tables WHERE relname = %s", table))


@pytest.mark.core
def test_changing_every_row_of_a_keyless_table_reads_it_a_few_times(stream: Stream) -> None:
    stream.replicate("""CREATE TABLE bare (n int, flag bool, note text); CREATE TABLE twins (LIKE bare);
                        CREATE TABLE badly_indexed (LIKE bare); CREATE INDEX ON badly_indexed (flag)""")
    for table, n in (("bare", "n"), ("badly_indexed", "n"), ("twins", "n % 2")):
        stream.source.run(
            f"INSERT INTO {table} SELECT {n}, n % 2 = 0, NULL FROM generate_series(1, {ROWS}) n ORDER BY md5(n::text)",
            f"UPDATE {table} SET note = 'first'; UPDATE {table} SET note = 'second'",
            f"DELETE FROM {table} WHERE ctid = ANY (ARRAY(SELECT ctid FROM {table} ORDER BY n LIMIT {ROWS // 2}))")
    stream.sync()
    for table in stream.source.tables():
        assert rows_read(stream, table.removeprefix("public.")) < 50 * ROWS
    stream.start("apply")
    stream.assert_in_sync()


@pytest.mark.core
@pytest.mark.parametrize("index", [
    "CREATE INDEX ON t (flag); CREATE INDEX ON t (kind, flag); CREATE INDEX ON t (n)",
    "CREATE INDEX ON t USING hash (n)",
    "ALTER TABLE t ADD EXCLUDE USING gist (during WITH &&)"], ids=["most_selective", "hash", "gist"])
def test_a_lone_change_uses_the_index_that_leads_to_its_row(stream: Stream, index: str) -> None:
    stream.replicate(f"CREATE TABLE t (flag bool, kind text, n int, during int4range, v int); {index}")
    stream.source.execute(f"INSERT INTO t SELECT true, 'a', n, int4range(n, n + 1) FROM generate_series(1, {ROWS}) n")
    stream.sync()
    read_by_inserts = rows_read(stream, "t")
    stream.start("apply")
    for n in (ROWS, ROWS - 1, ROWS - 2):
        stream.source.execute("UPDATE t SET v = 1 WHERE n = %s", n)
        stream.sync()
    assert rows_read(stream, "t") - read_by_inserts < ROWS / 10
    stream.start("apply")
    stream.source.run("INSERT INTO t DEFAULT VALUES", "DELETE FROM t WHERE n IS NULL")
    stream.assert_in_sync()


@pytest.mark.core
def test_a_key_without_overlaps_is_looked_up(stream: Stream) -> None:
    if stream.source.server.installation.major < 18:
        pytest.skip("WITHOUT OVERLAPS needs PostgreSQL 18")
    stream.replicate(
        "CREATE TABLE t (id int4range, during int4multirange, v int, PRIMARY KEY (id, during WITHOUT OVERLAPS))")
    stream.source.run(
        f"INSERT INTO t SELECT int4range(n, n + 1), '{{[1,2), [8,9)}}', 0 FROM generate_series(1, {ROWS}) n",
        "INSERT INTO t VALUES ('[5,6)', '{[3,4)}', 0)")
    stream.sync()
    read_by_inserts = rows_read(stream, "t")
    stream.start("apply")
    stream.source.run("UPDATE t SET v = 1 WHERE id = '[5,6)'", "DELETE FROM t WHERE during = '{[3,4)}'")
    stream.sync()
    assert rows_read(stream, "t") - read_by_inserts < ROWS / 10
    stream.start("apply")
    stream.assert_in_sync()


OWN_KEYS = """CREATE TABLE p (id int NOT NULL, zone int, v int) PARTITION BY LIST (zone);
              CREATE TABLE p_1 PARTITION OF p (PRIMARY KEY (id)) FOR VALUES IN (1);
              CREATE TABLE p_2 PARTITION OF p (PRIMARY KEY (id)) FOR VALUES IN (2);
              CREATE TABLE p_rest PARTITION OF p (PRIMARY KEY (id)) DEFAULT;"""
FILL = "INSERT INTO p SELECT id, zone, 0 FROM generate_series(1, 3) id, generate_series(1, 3) zone"
CHANGES = ("UPDATE p SET v = 1 WHERE id = 1 AND zone = 2", "DELETE FROM p WHERE id = 2 AND zone = 2",
           "UPDATE p SET id = 9, zone = 4 WHERE id = 1 AND zone = 3", "DELETE FROM p WHERE id = 3 AND zone = 3",
           "UPDATE p SET zone = 2 WHERE id = 2 AND zone = 1")


@pytest.mark.parametrize("identity, at_destination", [
    ("DEFAULT", OWN_KEYS), ("DEFAULT", "CREATE TABLE p (id int, zone int, v int)"),
    ("FULL", OWN_KEYS + "ALTER TABLE p ADD only_here int")], ids=["alike", "not_partitioned", "whole_rows"])
def test_partitions_with_keys_of_their_own(stream: Stream, identity: str, at_destination: str) -> None:
    identities = "".join(f"ALTER TABLE {name} REPLICA IDENTITY {identity};" for name in ("p_1", "p_2", "p_rest"))
    stream.replicate(OWN_KEYS + identities, at_destination)
    stream.source.run(FILL, *CHANGES)
    stream.assert_in_sync()


def test_another_partitions_row_never_stands_in_for_a_missing_one(stream: Stream) -> None:
    stream.replicate(OWN_KEYS)
    stream.destination.call("apply_adm.set_parameter", "the_apply", "allow_duplicate_rows", "Y")
    stream.source.run(FILL, *CHANGES)
    stream.assert_in_sync()
    stream.destination.execute("DELETE FROM p WHERE id = 3 AND zone = 2")
    stream.source.execute("DELETE FROM p WHERE id = 3 AND zone = 2")
    assert "no row has key (id)=(3)" in stream.wait_for_queued_error()["error_message"]
    assert stream.destination.rows("TABLE p ORDER BY 1, 2") == stream.source.rows("TABLE p ORDER BY 1, 2")


HASHED = """CREATE TABLE p (id int NOT NULL, zone int, v int) PARTITION BY HASH (zone);
            CREATE TABLE p_0 PARTITION OF p (PRIMARY KEY (id)) FOR VALUES WITH (MODULUS 2, REMAINDER 0);
            CREATE TABLE p_1 PARTITION OF p (PRIMARY KEY (id)) FOR VALUES WITH (MODULUS 2, REMAINDER 1)"""


@pytest.mark.parametrize("is_alike", [True, False])
def test_hash_partitions_with_keys_of_their_own(source: Database, destination: Database, is_alike: bool) -> None:
    source.execute(HASHED)
    if not is_alike:
        destination.execute("CREATE TABLE p (id int, zone int, v int)")
    call = OneCall(source, destination)
    call.maintain("tables", "p")
    call.sync()
    destination.call("apply_adm.set_parameter", destination.value("SELECT apply_name FROM dba_apply"),
                     "allow_duplicate_rows", "Y")
    source.run("INSERT INTO p VALUES (1, 1, 0), (1, 3, 0), (2, 1, 0)", "UPDATE p SET v = 1 WHERE id = 2")
    call.assert_in_sync("p")
    source.execute("DELETE FROM p WHERE zone = 3")
    if not is_alike:
        assert "several rows have key (id)=(1)" in call.sync_refusal()
        assert "REPLICA IDENTITY FULL" in destination.value("SELECT error_message FROM dba_apply_error")
        source.execute("ALTER TABLE p_0 REPLICA IDENTITY FULL; ALTER TABLE p_1 REPLICA IDENTITY FULL")
        source.call("streams_adm.resync_table", "p", destination_database=call.LINK)
        source.wait_for("SELECT bool_and(status = 'DONE') FROM dba_streams_instantiation")
        destination.execute("SELECT apply_adm.execute_all_errors(), apply_adm.start_apply(apply_name) FROM dba_apply")
        source.run("INSERT INTO p VALUES (1, 3, 0)", "UPDATE p SET v = 2 WHERE zone = 3")
    call.assert_in_sync("p")

"""Whatever a statement computes, the destination ends with what the source computed."""

import pytest

from harness import Sandbox, Stream
from harness.schemas import assert_converged, replicate_ddl_onward, replicate_with_ddl

FUNCTIONS = """
    CREATE FUNCTION stamp(at timestamptz DEFAULT clock_timestamp()) RETURNS bigint IMMUTABLE
    RETURN extract(epoch FROM at) * 1e6;
    CREATE FUNCTION here() RETURNS text IMMUTABLE LANGUAGE plpgsql AS 'BEGIN RETURN inet_server_port(); END';
    CREATE TABLE issued (n serial PRIMARY KEY);
    CREATE FUNCTION issue() RETURNS int LANGUAGE sql AS 'INSERT INTO public.issued DEFAULT VALUES RETURNING n';
    CREATE FUNCTION ticket() RETURNS int LANGUAGE plpgsql AS 'BEGIN RETURN public.issue(); END';
    CREATE DOMAIN moment AS text DEFAULT pg_backend_pid() CHECK (VALUE <> '');"""
TABLES = """
    CREATE TABLE keyed (id int PRIMARY KEY, v int NOT NULL, w text);
    CREATE TABLE keyless (LIKE keyed, twice int GENERATED ALWAYS AS (2 * id) STORED);
    CREATE TABLE parted (LIKE keyed INCLUDING ALL) PARTITION BY LIST (id);
    CREATE TABLE low PARTITION OF parted FOR VALUES IN (1, 2); CREATE TABLE rest PARTITION OF parted DEFAULT"""


@pytest.mark.core
def test_values_are_sent_when_in_doubt(stream: Stream) -> None:
    replicate_with_ddl(stream, "global")
    source = stream.source
    source.run(FUNCTIONS, TABLES, "SET app.x = 7", "CREATE FUNCTION pg_temp.f(int) RETURNS int IMMUTABLE RETURN -$1",
               "CREATE TEMP TABLE map AS SELECT 5 AS n",
               "CREATE FUNCTION mapped() RETURNS int STABLE LANGUAGE plpgsql AS 'BEGIN RETURN (TABLE map); END'")
    for table in ("keyed", "keyless", "parted"):
        source.execute(f"INSERT INTO {table} SELECT g, g, 'w' FROM generate_series(1, 5) g")
    source.execute("INSERT INTO keyless SELECT id, v, w FROM keyless")
    for step in [
        "ADD a bigint DEFAULT stamp()",
        "ALTER w TYPE timestamptz USING 'now'::timestamptz",
        "ALTER w TYPE text USING here()",
        "ALTER v TYPE bigint USING pg_temp.f(v)",
        "ALTER v TYPE int USING v * current_setting('app.x')::int",
        "ALTER v TYPE bigint USING v + mapped()",
        "ADD b text DEFAULT current_setting('app.x'), ADD c serial",
        "ADD d int NOT NULL DEFAULT ticket()",
        "ADD e moment",
        "ADD f text DEFAULT here(), ALTER c TYPE bigint",
        "ADD g regclass DEFAULT 'issued'",
        "ALTER g TYPE oid",
    ]:
        source.run(*(f"ALTER TABLE {table} {step}" for table in ("keyed", "keyless", "parted")))
        stream.assert_in_sync("keyed", "keyless", "parted", "issued")
    source.run("ALTER TABLE keyless ADD n serial PRIMARY KEY",
               "ALTER TABLE keyed DROP CONSTRAINT keyed_pkey, ADD u uuid PRIMARY KEY DEFAULT gen_random_uuid()",
               "UPDATE keyless SET v = 0; UPDATE keyed SET v = 0")
    assert_converged(stream)


def test_text_is_converted_by_the_sources_locale(sandbox: Sandbox) -> None:
    stream = Stream(sandbox.database("source"), sandbox.database("destination"))
    stream.create_tables("CREATE COLLATION local (locale = 'C.utf8')", "CREATE COLLATION local (locale = 'C')")
    replicate_with_ddl(stream, "schema", "public")
    stream.source.run("CREATE TABLE t (code text COLLATE local PRIMARY KEY, name text COLLATE local)",
                      "INSERT INTO t VALUES ('É', 'ÄB')", "ALTER TABLE t ALTER name TYPE text USING lower(name)",
                      "ALTER TABLE t ALTER code TYPE text USING lower(code)")
    stream.sync()
    assert stream.destination.rows("TABLE t") == [("é", "äb")]


def test_the_present_time_is_the_sources(stream: Stream) -> None:
    replicate_with_ddl(stream, "global")
    stream.source.run(
        "CREATE TABLE t (at timestamptz DEFAULT 'now' CHECK (at >= 'now')) PARTITION BY RANGE (at)",
        "CREATE TABLE early PARTITION OF t FOR VALUES FROM (MINVALUE) TO (now())",
        "SET datestyle = 'SQL, DMY'; SET timezone = 'Asia/Kolkata'; CREATE TABLE late (LIKE t INCLUDING ALL)",
        "ALTER TABLE t ATTACH PARTITION late FOR VALUES FROM (clock_timestamp()) TO (MAXVALUE)",
        "RESET ALL", "INSERT INTO t VALUES (now())", "CREATE VIEW recent AS SELECT * FROM t WHERE at > 'now'",
        "CREATE INDEX ON t (at) WHERE at > 'now'", "CREATE MATERIALIZED VIEW m AS SELECT now(), statement_timestamp()")
    assert_converged(stream)
    stream.assert_in_sync("m")


def test_a_tables_code_gives_what_it_gave_and_its_indexes_suit_this_database(stream: Stream) -> None:
    for database in (stream.source, stream.destination):
        database.run(f"ALTER DATABASE {database.name} SET timezone = 'Asia/Tokyo'", "SET timezone = 'Asia/Tokyo'")
    replicate_with_ddl(stream, "global")
    stream.source.run(
        "CREATE FUNCTION day(timestamptz) RETURNS date IMMUTABLE LANGUAGE plpgsql AS 'BEGIN RETURN $1; END'",
        "CREATE TABLE t (id int PRIMARY KEY, at timestamptz); INSERT INTO t VALUES (1, '2024-01-02 01:00')",
        "ALTER TABLE t ADD d date GENERATED ALWAYS AS (day(at)) STORED, ADD CHECK (at::date = '2024-01-02')",
        "CREATE TABLE u AS SELECT id, at FROM t", "SET timezone = 'UTC'")
    for statement in ("CREATE INDEX ON u (day(at))", "ALTER TABLE u ALTER id TYPE bigint"):
        stream.source.execute(statement)
        stream.sync()
        stream.destination.execute("SET enable_seqscan = off")
        assert stream.destination.column("SELECT id FROM u WHERE day(at) = '2024-01-02'") == [1]
    stream.destination.execute("RESET enable_seqscan; SET timezone = 'UTC'")
    assert_converged(stream)


def test_a_key_that_others_refer_to_gets_new_values(stream: Stream) -> None:
    replicate_with_ddl(stream, "global")
    stream.source.run(
        "CREATE TABLE parent (code text PRIMARY KEY);"
        "CREATE TABLE child (id int PRIMARY KEY, code text REFERENCES parent)",
        "INSERT INTO parent VALUES ('a'), ('B')",
        "ALTER TABLE parent ALTER code TYPE text USING code || pg_backend_pid()",
        "INSERT INTO parent VALUES ('c'); INSERT INTO child VALUES (1, 'c')",
        "ALTER TABLE parent ALTER code TYPE varchar(20) USING lower(code)")
    assert_converged(stream)


def test_new_values_leave_a_subsets_neighbours_alone(stream: Stream) -> None:
    stream.create_tables("CREATE TABLE t (id int)")
    stream.create_queues()
    stream.add_rules("capture", "table", "t", include_ddl=True)
    stream.add_rules("apply", "table", "t", include_dml=False, include_ddl=True)
    stream.destination.call("streams_adm.add_subset_rules", "t", "id < 3", "apply", "the_apply", "apply_queue")
    stream.create_propagation()
    stream.instantiate(["t"])
    stream.start("capture", "apply")
    stream.destination.execute("INSERT INTO t VALUES (500)")
    stream.source.run("INSERT INTO t SELECT generate_series(1, 9)", "ALTER TABLE t ADD r float8 DEFAULT random()")
    stream.sync()
    assert stream.destination.rows("DELETE FROM t WHERE id = 500 RETURNING r IS NOT NULL") == [(True,)]
    assert stream.destination.rows("TABLE t ORDER BY id") == stream.source.rows(
        "SELECT * FROM t WHERE id < 3 ORDER BY id")


def test_own_rows_that_a_temporary_function_should_convert_are_not_lost(stream: Stream) -> None:
    replicate_with_ddl(stream, "schema", "public")
    stream.source.execute("CREATE TABLE t (id int PRIMARY KEY, v int); INSERT INTO t VALUES (1, 1)")
    stream.sync()
    stream.destination.execute("INSERT INTO t VALUES (99, 99)")
    stream.source.run("CREATE FUNCTION pg_temp.f(int) RETURNS int RETURN -$1",
                      "ALTER TABLE t ALTER v TYPE bigint USING pg_temp.f(v)")
    assert "only this database has" in stream.wait_for_queued_error()["error_message"]
    assert stream.destination.rows("DELETE FROM t WHERE id = 99 RETURNING *") == [(99, 99)]
    stream.retry_errors()
    assert_converged(stream)


def test_own_columns_are_not_lost_when_the_rows_are_sent_anew(stream: Stream) -> None:
    replicate_with_ddl(stream, "schema", "public")
    stream.source.execute("CREATE TABLE t (id int PRIMARY KEY); INSERT INTO t VALUES (1), (2)")
    stream.sync()
    stream.destination.execute("ALTER TABLE t ADD note text; UPDATE t SET note = 'mine'")
    stream.source.run("ALTER TABLE t ADD r float8 DEFAULT random()", "ALTER TABLE t ADD n serial UNIQUE")
    assert "lose the values of column note" in stream.wait_for_queued_error()["error_message"]
    assert stream.destination.column("SELECT note FROM t") == ["mine", "mine"]
    stream.destination.execute("ALTER TABLE t DROP note")
    stream.retry_errors()
    assert_converged(stream)


def test_a_middle_database_passes_the_values_on(sandbox: Sandbox, stream: Stream) -> None:
    onward = replicate_ddl_onward(stream, sandbox.database("destination"))
    stream.source.run(
        "CREATE TABLE t (v int, at timestamptz DEFAULT 'now'); INSERT INTO t VALUES (1), (1)", "SET app.x = 7",
        "CREATE FUNCTION pg_temp.f(int) RETURNS int RETURN -$1", "ALTER TABLE t ALTER v TYPE int8 USING pg_temp.f(v)",
        "ALTER TABLE t ADD x text DEFAULT current_setting('app.x'), ADD id serial PRIMARY KEY",
        "CREATE TABLE p (r float8) PARTITION BY LIST (r); CREATE TABLE p1 PARTITION OF p FOR VALUES IN (random())")
    assert_converged(stream)
    assert_converged(onward)


def test_rows_get_the_sources_keys_beside_a_foreign_key(stream: Stream) -> None:
    replicate_with_ddl(stream, "global")
    source = stream.source
    source.execute(FUNCTIONS + """
        CREATE TABLE parent (id int UNIQUE, name text); CREATE TABLE child (id int REFERENCES parent (id));
        INSERT INTO parent VALUES (1, 'a'), (2, 'b'); INSERT INTO child VALUES (1); CREATE SEQUENCE numbers""")
    stream.sync()
    stream.destination.execute("UPDATE parent SET name = name WHERE id = 1")
    source.run("ALTER TABLE parent ALTER id TYPE bigint USING nextval('numbers')",
               "ALTER TABLE parent ALTER id TYPE int, ADD u uuid PRIMARY KEY DEFAULT gen_random_uuid()")
    with_ticket = "ALTER TABLE parent ALTER id TYPE bigint, ADD ticket int DEFAULT ticket()"
    assert "Drop the foreign key" in source.refusal(with_ticket)
    source.run("ALTER TABLE child DROP CONSTRAINT child_id_fkey", with_ticket,
               "ALTER TABLE child ADD FOREIGN KEY (id) REFERENCES parent (id)")
    assert_converged(stream)

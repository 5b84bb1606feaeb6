"""Statements whose text alone does not say what they did."""

import psycopg
import pytest

from harness import Stream, wait_until
from harness.schemas import assert_converged, replicate_with_ddl


@pytest.fixture
def whole(stream: Stream) -> Stream:
    replicate_with_ddl(stream, "global")
    return stream


def fail_to_build(stream: Stream, *names: str) -> None:
    for name in names:
        with pytest.raises(psycopg.errors.UniqueViolation):
            stream.source.execute(f"CREATE UNIQUE INDEX CONCURRENTLY {name} ON t (v)")


def test_a_captured_table_keeps_a_replica_identity(whole: Stream) -> None:
    whole.source.run("CREATE TABLE keyed (id int PRIMARY KEY, v int); CREATE TABLE keyless (LIKE keyed)")
    for table, identity in [("keyed", "NOTHING"), ("keyless", "NOTHING"), ("keyless", "DEFAULT")]:
        whole.source.run(f"INSERT INTO {table} VALUES (1, 1); ALTER TABLE {table} REPLICA IDENTITY {identity}",
                         f"UPDATE {table} SET v = v + 1")
    assert_converged(whole)
    assert "NOTICE: table public.keyed is captured, so its replica identity is now DEFAULT" in whole.source.notices


def test_an_index_travels_when_it_has_become_valid(whole: Stream) -> None:
    source = whole.source
    source.execute("CREATE TABLE t (id int PRIMARY KEY, v int); INSERT INTO t VALUES (1, 1), (2, 1)")
    fail_to_build(whole, "u", "")
    source.run("CREATE UNIQUE INDEX CONCURRENTLY IF NOT EXISTS u ON t (v)", "ALTER INDEX u RENAME TO renamed",
               "ALTER INDEX renamed SET (fillfactor = 50)", "DELETE FROM t WHERE id = 2",
               "CREATE UNIQUE INDEX CONCURRENTLY ON t (v)", "DROP INDEX t_v_idx", "REINDEX TABLE t")
    assert_converged(whole)


def test_names_that_the_server_chooses_are_the_sources(whole: Stream) -> None:
    source, destination = whole.source, whole.destination
    in_the_way = """CREATE TABLE t_pkey (n int CONSTRAINT t_v_check CHECK (n > 0)); CREATE SEQUENCE t_id_seq;
                    CREATE SEQUENCE t_v_key"""
    source.run("SELECT streams.set_tag('\\x01')", in_the_way, "SELECT streams.set_tag(NULL)",
               "CREATE TABLE t (id serial PRIMARY KEY, v int CHECK (v > 0) CHECK (v < 9));"
               "ALTER TABLE t ADD UNIQUE (v)",
               "SELECT streams.set_tag('\\x01')", "DROP TABLE t_pkey; DROP SEQUENCE t_id_seq, t_v_key",
               "SELECT streams.set_tag(NULL)")
    assert_converged(whole)
    destination.execute("CREATE SEQUENCE t_v_idx")
    source.execute("CREATE INDEX ON t (v)")
    assert "t_v_idx" in whole.wait_for_queued_error()["error_message"]
    destination.execute("DROP SEQUENCE t_v_idx")
    whole.retry_errors()
    assert_converged(whole)


@pytest.mark.core
def test_an_event_triggers_work_follows_its_statement(whole: Stream) -> None:
    whole.source.run(
        "CREATE TABLE t (id int PRIMARY KEY, old int); INSERT INTO t VALUES (1); CREATE TABLE log (line text)",
        """CREATE FUNCTION note() RETURNS event_trigger LANGUAGE plpgsql AS $$
           BEGIN
               INSERT INTO log VALUES (TG_EVENT);
               IF TG_EVENT = 'ddl_command_end' THEN
                   INSERT INTO log SELECT object_identity FROM pg_event_trigger_ddl_commands();
                   UPDATE t SET n = n + 10, r = r + 1;
               END IF;
           END $$""",
        *(f"CREATE EVENT TRIGGER {event} ON {event} WHEN TAG IN ('ALTER TABLE') EXECUTE FUNCTION note()"
          for event in ("ddl_command_start", "table_rewrite", "sql_drop", "ddl_command_end")),
        "ALTER TABLE t ADD n int DEFAULT 1, ADD r float8 DEFAULT random(), DROP old")
    assert whole.source.column("TABLE log") == [
        "ddl_command_start", "table_rewrite", "sql_drop", "ddl_command_end", "public.t"]
    assert_converged(whole)


def test_what_event_triggers_log_arrives_once(whole: Stream) -> None:
    whole.source.run(
        "CREATE TABLE log (line text)",
        """CREATE FUNCTION note() RETURNS event_trigger SECURITY DEFINER SET search_path = '' LANGUAGE plpgsql AS $$
           BEGIN INSERT INTO public.log VALUES (TG_EVENT || ' ' || TG_TAG); END $$""",
        *(f"CREATE EVENT TRIGGER {event} ON {event} EXECUTE FUNCTION note()"
          for event in ("ddl_command_start", "ddl_command_end")),
        "CREATE EXTENSION tablefunc", "ALTER TABLE log ADD id serial PRIMARY KEY",
        "CREATE INDEX CONCURRENTLY ON log (line)",
        "CREATE TABLE p (r float8) PARTITION BY LIST (r); CREATE TABLE p1 PARTITION OF p FOR VALUES IN (random())")
    assert_converged(whole)


def test_a_table_that_a_foreign_key_refers_to_becomes_logged(whole: Stream) -> None:
    whole.source.run(
        "CREATE TABLE parent (id int PRIMARY KEY); CREATE TABLE child (id int PRIMARY KEY REFERENCES parent)",
        "INSERT INTO parent VALUES (1), (2); INSERT INTO child VALUES (1)",
        "ALTER TABLE child SET UNLOGGED; ALTER TABLE parent SET UNLOGGED",
        "DELETE FROM parent WHERE id = 2; INSERT INTO parent VALUES (3); INSERT INTO child VALUES (3)",
        "ALTER TABLE parent SET LOGGED", "ALTER TABLE child SET LOGGED")
    assert_converged(whole)


def test_ddl_between_a_build_and_its_capture_is_not_passed_over(stream: Stream) -> None:
    source, destination = stream.source, stream.destination
    stream.create_tables("CREATE TABLE t (id int PRIMARY KEY, v int); INSERT INTO t VALUES (1, 1)")
    first_scn = source.call("capture_adm.build")
    statement = "ALTER TABLE t ALTER v TYPE bigint USING v * 100"
    source.execute(statement)
    stream.create_queues()
    source.call("capture_adm.create_capture", "capture_queue", "the_capture", first_scn=first_scn)
    for stage in ("apply", "capture"):
        stream.add_rules(stage, "table", "t", include_ddl=True)
    stream.create_propagation()
    stream.instantiate(["t"], first_scn)
    stream.start("capture", "apply")
    error = stream.wait_for_queued_error()
    assert "before the source had a DDL rule" in error["error_message"]
    destination.run(statement, "CREATE FUNCTION skip(streams.lcr, int) RETURNS streams.lcr RETURN NULL::streams.lcr")
    destination.call("apply_adm.execute_error", error["local_transaction_id"], user_procedure="skip")
    destination.execute("DROP FUNCTION skip")
    stream.start("apply")
    assert_converged(stream)


def test_several_steps_on_an_identity_column(whole: Stream) -> None:
    whole.source.run(
        "CREATE TABLE t (id int PRIMARY KEY)",
        "ALTER TABLE t ADD a int NOT NULL, ALTER a ADD GENERATED ALWAYS AS IDENTITY",
        "INSERT INTO t VALUES (1), (2)",
        "ALTER TABLE t ALTER a TYPE bigint, ALTER a SET GENERATED BY DEFAULT, ALTER a SET INCREMENT 2",
        "ALTER TABLE t ADD b int GENERATED ALWAYS AS IDENTITY, ALTER b SET GENERATED BY DEFAULT",
        "ALTER TABLE t ADD c int GENERATED ALWAYS AS IDENTITY, ADD UNIQUE (c), ADD at timestamptz DEFAULT now()",
        "ALTER TABLE t ALTER a DROP IDENTITY, ALTER a SET DEFAULT 5, ALTER id ADD GENERATED ALWAYS AS IDENTITY",
        "ALTER TABLE t DROP b, ADD b int GENERATED ALWAYS AS IDENTITY (START 7)",
        "ALTER TABLE t DROP c, ADD IF NOT EXISTS c float8 DEFAULT random()", "UPDATE t SET a = 0")
    assert_converged(whole)


def test_a_tagged_create_table_as_execute_stays_whole(whole: Stream) -> None:
    with whole.source.session() as tagged:
        tagged.run("SELECT streams.set_tag('\\x01')", "PREPARE p AS SELECT 1 AS n", "CREATE TABLE x AS EXECUTE p",
                   "EXPLAIN ANALYZE CREATE TABLE y AS EXECUTE p")
    whole.sync()
    assert whole.destination.tables() == []


def test_cluster_marks_the_index(whole: Stream) -> None:
    whole.source.run(
        "CREATE TABLE t (id int PRIMARY KEY, v int UNIQUE)", "CLUSTER t USING t_pkey", "CLUSTER t USING t_v_key",
        "CREATE TABLE p (id int PRIMARY KEY) PARTITION BY LIST (id); CREATE TABLE p1 PARTITION OF p DEFAULT",
        "CLUSTER p USING p_pkey", "CLUSTER t", "CLUSTER")
    assert_converged(whole)


@pytest.mark.both_writers
def test_ddl_may_run_while_a_deferred_constraint_is_violated(whole: Stream) -> None:
    whole.source.run(
        "CREATE TABLE t (id int PRIMARY KEY, v int UNIQUE INITIALLY DEFERRED); INSERT INTO t VALUES (1, 1), (2, 2)",
        "UPDATE t SET v = 2 WHERE id = 1; CREATE TABLE other (); UPDATE t SET v = 1 WHERE id = 2")
    assert_converged(whole)


def test_an_extension_that_extends_the_search_path(whole: Stream) -> None:
    if not whole.source.value("SELECT true FROM pg_available_extensions WHERE name = 'postgis_topology'"):
        pytest.skip("PostGIS is not installed")
    whole.source.run(f"ALTER DATABASE {whole.source.name} SET search_path = public, app")
    with psycopg.connect(whole.source.conninfo, autocommit=True) as connection:
        connection.execute("CREATE EXTENSION postgis_topology CASCADE")
    whole.sync()
    settings = "SELECT setconfig FROM pg_db_role_setting JOIN pg_database d ON d.oid = setdatabase WHERE datname = %s"
    assert whole.destination.value(settings, whole.destination.name) == ["search_path=public, app, topology"]


def test_a_rewrite_completes_an_index_whose_build_failed(stream: Stream) -> None:
    replicate_with_ddl(stream, "global")
    source = stream.source
    for number, rewrite in enumerate(
            ["VACUUM (FULL) t", "TRUNCATE t", "CLUSTER t USING t_pkey", "ALTER TABLE t ADD n serial"]):
        source.run("CREATE TABLE IF NOT EXISTS t (id int PRIMARY KEY, v int)", "INSERT INTO t VALUES (1, 0)")
        assert "division by zero" in source.refusal("CREATE INDEX CONCURRENTLY failed ON t ((1 / v))")
        # A rewrite indexes a deleted row for as long as a snapshot, such as a worker's, may see it.
        deleter = source.value("DELETE FROM t RETURNING pg_current_xact_id()::text")
        source.wait_for("""
            SELECT pg_snapshot_xmin(pg_current_snapshot()) > %s::xid8 AND NOT EXISTS (
                SELECT FROM pg_stat_activity
                WHERE datname = current_database() AND age(backend_xmin) >= age(xid(%s::xid8)))""", deleter, deleter)
        source.run(rewrite, f"ALTER INDEX failed RENAME TO mended_{number}")
        assert_converged(stream)
        source.execute(f"DROP INDEX mended_{number}")


def test_an_index_build_outlasts_the_snapshots_that_see_a_deleted_row(stream: Stream) -> None:
    replicate_with_ddl(stream, "global")
    stream.source.execute("CREATE TABLE t (id int PRIMARY KEY, v int); INSERT INTO t VALUES (1, 0), (2, 1)")
    stream.sync()
    with stream.destination.session() as reader:
        reader.run("BEGIN ISOLATION LEVEL REPEATABLE READ", "SELECT 1")
        stream.source.run("DELETE FROM t WHERE v = 0", "CREATE INDEX CONCURRENTLY ON t ((1 / v))")
        wait_until(lambda: "once older snapshots have ended" in stream.destination.server.log.tail(), "the first try")
    assert_converged(stream)

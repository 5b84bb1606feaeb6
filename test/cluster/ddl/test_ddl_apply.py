"""DDL at the destination: whose rights it runs with, the error queue, the handler and transformations."""

import pytest

from harness import Sandbox, Stream
from harness.backlog import backlog, commit_each, coordinator, messages_by_servers
from harness.schemas import assert_converged, replicate_ddl_onward, replicate_with_ddl

OWNER = "SELECT relowner::regrole::text FROM pg_class WHERE relname = %s"
SKIP_DDL = """CREATE FUNCTION skip_ddl(lcr streams.lcr, n int) RETURNS streams.lcr LANGUAGE sql
              AS 'SELECT CASE WHEN (lcr).ddl_text IS NULL THEN lcr END'"""


def test_a_failed_statement_is_queued_and_can_be_retried(stream: Stream) -> None:
    replicate_with_ddl(stream, "schema", "public")
    destination = stream.destination
    destination.execute("CREATE TABLE t (mine int)")
    stream.source.run("CREATE TABLE t (id int PRIMARY KEY); INSERT INTO t VALUES (1); ALTER TABLE t RENAME TO u;"
                      "INSERT INTO u VALUES (2)", "INSERT INTO u VALUES (3)")
    error = stream.wait_for_queued_error()
    assert '"t" already exists' in error["error_message"] and error["message_number"] == 1
    assert destination.rows("""SELECT command_type, object_type, object_owner, object_name, ddl_text, logon_user,
                                      current_schema_name, new_values FROM apply_adm.get_error_message(1, %s)""",
                            error["local_transaction_id"]) == [
        ("CREATE TABLE", "TABLE", "public", "t", "CREATE TABLE t (id int PRIMARY KEY)", "postgres", "public", None)]
    assert "ALTER TABLE t RENAME TO u" in str(destination.rows("TABLE dba_apply_error_messages"))
    destination.execute("DROP TABLE t")
    stream.retry_errors()
    assert_converged(stream)


def test_a_name_that_means_another_object_here_is_refused(stream: Stream) -> None:
    stream.create_tables("CREATE SCHEMA early; CREATE TABLE t (id int PRIMARY KEY)")
    replicate_with_ddl(stream, "table", "t")
    stream.destination.execute("CREATE TABLE early.t ()")
    stream.source.execute("SET LOCAL search_path = early, public; DROP TABLE t")
    assert "here its text means early.t" in stream.wait_for_queued_error()["error_message"]
    assert stream.destination.tables() == ["early.t", "public.t"]


@pytest.mark.parametrize("stage", ["capture", "propagation", "apply"])
def test_ddl_on_a_transformed_table_is_queued_with_the_reason(stream: Stream, stage: str) -> None:
    stream.create_tables("CREATE TABLE t (id int PRIMARY KEY); CREATE TABLE renamed (id int PRIMARY KEY)")
    replicate_with_ddl(stream, "table", "t")
    stream.add_rules("propagation", "table", "t", include_ddl=True)
    home = stream.destination if stage == "apply" else stream.source
    rule = home.value("SELECT rule_name FROM dba_streams_rules WHERE streams_type = upper(%s) AND rule_type = 'DML'",
                      stage)
    home.call("streams_adm.rename_table", rule, "t", "renamed")
    if stage != "apply":
        stream.add_rules("apply", "table", "renamed")
        stream.add_rules("propagation", "table", "renamed")
        stream.instantiate(["renamed"])
    stream.source.execute("ALTER TABLE t ADD v int; INSERT INTO t VALUES (1, 2)")
    error = stream.wait_for_queued_error()
    assert "a rule transforms its rows" in error["error_message"]
    destination = stream.destination
    destination.run("ALTER TABLE renamed ADD v int", SKIP_DDL)
    destination.call("apply_adm.execute_error", error["local_transaction_id"], user_procedure="skip_ddl")
    assert destination.rows("TABLE renamed") == [(1, 2)]
    assert destination.value("SELECT relnatts FROM pg_class WHERE relname = 't'") == 1


def test_the_handler_can_run_skip_and_rewrite_statements(stream: Stream) -> None:
    destination = stream.destination
    destination.execute("""
        CREATE SCHEMA own;
        CREATE TABLE own.seen (n serial, command text, object text);
        CREATE FUNCTION own.handle(lcr streams.lcr) RETURNS void LANGUAGE plpgsql AS $$
        BEGIN
            INSERT INTO own.seen (command, object) VALUES (lcr.command_type, lcr.object_name);
            lcr.ddl_text := replace(lcr.ddl_text, 'by_id', 'local_name');
            IF lcr.command_type <> 'DROP TABLE' THEN
                PERFORM streams.execute_lcr(lcr);
            END IF;
        END $$""")
    replicate_with_ddl(stream, "schema", "public", ddl_handler="own.handle")
    stream.source.execute("""CREATE TABLE t (id int PRIMARY KEY); INSERT INTO t VALUES (1);
                             ALTER TABLE t ADD at timestamptz DEFAULT now(); CREATE INDEX by_id ON t (id)""")
    rows = stream.source.rows("TABLE t")
    stream.source.execute("DROP TABLE t")
    stream.sync()
    assert destination.rows("TABLE t") == rows
    assert destination.value("SELECT to_regclass('local_name')::text") == "local_name"
    assert destination.rows("SELECT command, object FROM own.seen ORDER BY n") == [
        ("CREATE TABLE", "t"), ("ALTER TABLE", "t"), ("CREATE INDEX", "by_id"), ("DROP TABLE", "t")]


def test_execute_lcr_runs_only_replicable_ddl(stream: Stream) -> None:
    run = """SELECT streams.execute_lcr(jsonb_populate_record(NULL::streams.lcr,
                 jsonb_build_object('ddl_text', %s, 'current_schema_name', 'public')))"""
    stream.destination.execute(run, "CREATE TABLE made ()")
    assert stream.destination.tables() == ["public.made"]
    for text in ("", "DO 'BEGIN END'", "DROP TABLE made; DROP TABLE made"):
        assert "not one statement" in stream.destination.refusal(run, text)
    assert "pg_streams" in stream.destination.refusal(run, "ALTER TABLE streams_catalog.tag ADD n int")


def test_names_and_text_are_converted_to_the_destinations_encoding(sandbox: Sandbox) -> None:
    stream = Stream(sandbox.database("source", encoding="LATIN1"), sandbox.database("destination"))
    replicate_with_ddl(stream, "schema", "public")
    stream.source.execute("CREATE TABLE café (où text DEFAULT 'été'); INSERT INTO café DEFAULT VALUES;"
                          "ALTER TABLE café RENAME TO thé; INSERT INTO thé VALUES ('ñ')")
    stream.sync()
    stream.destination.execute("INSERT INTO thé DEFAULT VALUES")
    assert sorted(stream.destination.column("SELECT où FROM thé")) == ["été", "été", "ñ"]


def test_ddl_keeps_its_owner_within_the_apply_users_rights(sandbox: Sandbox) -> None:
    stream = sandbox.own_stream()
    source, destination = stream.source, stream.destination
    stream.create_tables("""CREATE ROLE app; CREATE ROLE stranger; CREATE ROLE applier IN ROLE app;
                            CREATE SCHEMA app; GRANT ALL ON SCHEMA public, app TO PUBLIC""")
    source.execute("CREATE ROLE absent; CREATE SCHEMA absent; GRANT ALL ON SCHEMA absent TO PUBLIC")
    destination.execute("CREATE SCHEMA absent; GRANT ALL ON SCHEMA absent TO PUBLIC")
    destination.call("streams_auth.grant_admin_privilege", "applier")
    replicate_with_ddl(stream, "global", apply_user="applier")
    for role in ("app", "stranger", "absent", "postgres"):
        source.execute(f"""SET LOCAL search_path = "$user", public; SET LOCAL ROLE {role};
                           CREATE TABLE by_{role} (n int); INSERT INTO by_{role} VALUES (1)""")
    stream.sync()
    assert destination.tables() == source.tables()
    assert [destination.value(OWNER, f"by_{role}") for role in ("app", "stranger", "absent", "postgres")] == [
        "app", "applier", "applier", "applier"]

    for journal in ("ddl_statement", "resent_row", "former_name"):
        assert "permission denied" in source.refusal(
            f"SET LOCAL ROLE app; INSERT INTO streams_catalog.{journal} DEFAULT VALUES")
    source.execute("CREATE FUNCTION abs2(int) RETURNS int LANGUAGE internal AS 'int4abs'")
    assert "permission denied for language internal" in stream.wait_for_queued_error()["error_message"]


def test_ddl_is_captured_again_at_a_middle_database(sandbox: Sandbox, stream: Stream) -> None:
    onward = replicate_ddl_onward(stream, sandbox.database("destination"))
    stream.source.run(
        "CREATE TABLE t AS SELECT 1 AS id; ALTER TABLE t ADD PRIMARY KEY (id); CREATE TABLE a (); CREATE TABLE b ()",
        "ALTER TABLE t ADD at timestamptz DEFAULT now()", "ALTER TABLE t ADD r float8 DEFAULT random()",
        "CREATE INDEX CONCURRENTLY ON t (r)", "DROP TABLE a, b; ALTER TABLE t RENAME TO u; UPDATE u SET id = 2")
    assert_converged(stream)
    assert_converged(onward)


def test_an_ordinary_roles_statement_never_runs_as_a_superuser(sandbox: Sandbox) -> None:
    stream = sandbox.own_stream()
    source, destination = stream.source, stream.destination
    stream.create_tables("GRANT ALL ON SCHEMA public TO PUBLIC")
    source.execute("CREATE ROLE app; CREATE ROLE boss SUPERUSER")
    replicate_with_ddl(stream, "schema", "public")
    destination.execute("CREATE ROLE app SUPERUSER")
    source.execute("SET LOCAL ROLE boss; CREATE TABLE by_boss ()")
    source.execute("SET LOCAL ROLE app; CREATE TABLE by_app (n int); INSERT INTO by_app VALUES (1)")
    assert "role app is none at the source, but is one here" in stream.wait_for_queued_error()["error_message"]
    assert destination.tables() == ["public.by_boss"]
    destination.execute("ALTER ROLE app NOSUPERUSER")
    stream.retry_errors()
    stream.assert_in_sync("by_app")
    assert destination.value(OWNER, "by_app") == "app"


@pytest.mark.parametrize("definition, step", [
    ("(id int)", "ADD r float8 DEFAULT random()"),
    ("(id int PRIMARY KEY)", "ALTER id TYPE bigint USING id * 1000 + (random() * 99)::int"),
    ("(id int) PARTITION BY LIST (id); CREATE TABLE t0 PARTITION OF t DEFAULT", "ADD n serial"),
], ids=["keyless", "new key", "partitioned"])
def test_new_values_do_not_truncate_the_destinations_own_rows(stream: Stream, definition: str, step: str) -> None:
    replicate_with_ddl(stream, "schema", "public")
    stream.source.execute(f"CREATE TABLE t {definition}; INSERT INTO t VALUES (1), (2)")
    stream.sync()
    stream.destination.execute("INSERT INTO t VALUES (99)")
    stream.source.execute(f"ALTER TABLE t {step}")
    stream.sync()
    assert stream.destination.column("DELETE FROM t WHERE id = 99 OR id / 1000 = 99 RETURNING true") == [True]
    assert_converged(stream)


def test_ddl_is_a_barrier_in_a_parallel_backlog(stream: Stream) -> None:
    replicate_with_ddl(stream, "schema", "public")
    stream.source.execute("CREATE TYPE mood AS ENUM ('m0'); CREATE TABLE t (id int PRIMARY KEY, v int, pad text)")
    stream.sync()
    rounds = [("ALTER TABLE t ALTER v TYPE bigint USING v * 7, ADD m mood", "v = v + n"),
              ("ALTER TYPE mood ADD VALUE 'm1'", "m = 'm1'"),
              ("ALTER TABLE t RENAME TO old; CREATE TABLE t (pad text, id int PRIMARY KEY, v int)", "v = -n"),
              ("ALTER TABLE t ADD r float8 DEFAULT random()", "r = r / 2")]
    with backlog(stream):
        for number, (statement, assignment) in enumerate(rounds):
            stream.source.execute(statement)
            commit_each(stream, f"""INSERT INTO t (id, v, pad) VALUES (n + {number} * 1000, n, repeat('x', 4000));
                                    UPDATE t SET {assignment} WHERE id = n / 2 + {number // 2} * 2000""", 900)
    assert_converged(stream)
    assert coordinator(stream)["total_errors"] == 0 and messages_by_servers(stream) > 0

"""The apply user needs each right, gets it through roles too, and lends none to a table's or a handler's owner."""

import pytest

from harness import Sandbox, Stream
from harness.samples import KV

ROLES = "CREATE ROLE keeper; CREATE ROLE writers; CREATE ROLE applier LOGIN IN ROLE writers;"
SEEN = "CREATE TABLE seen (what text); GRANT ALL ON seen TO applier;"
NOTE_USER = "INSERT INTO public.seen VALUES (current_user || ' ' || current_setting('search_path'))"


@pytest.fixture
def stream(sandbox: Sandbox) -> Stream:
    """Its apply runs as a role that has no right to the table, and is no member of its owner."""
    stream = sandbox.own_stream()
    stream.replicate(KV, f"{KV} {ROLES} {SEEN} ALTER TABLE kv ADD filler text DEFAULT current_user, OWNER TO keeper")
    stream.destination.call("aqadm.grant_queue_privilege", "DEQUEUE", "apply_queue", "writers")
    stream.destination.call("apply_adm.alter_apply", "the_apply", apply_user="applier")
    return stream


def refusal_of_retry(stream: Stream) -> str:
    return stream.destination.refusal("SELECT apply_adm.execute_all_errors()")


def set_handler(stream: Stream, body: str) -> None:
    stream.destination.execute(f"""
        CREATE OR REPLACE FUNCTION passing(lcr streams.lcr) RETURNS void LANGUAGE plpgsql AS $$ BEGIN {body}; END $$;
        SELECT apply_adm.set_dml_handler('kv', 'TABLE', 'INSERT', false, 'passing')""")


def test_each_missing_right_is_named(stream: Stream) -> None:
    destination = stream.destination
    stream.source.execute("""INSERT INTO kv VALUES (1, 1); UPDATE kv SET v = 2; DELETE FROM kv; TRUNCATE kv;
                             INSERT INTO kv VALUES (2, 2)""")
    error = stream.wait_for_queued_error()
    assert (error["error_number"], error["message_number"]) == (1031, 1)
    for right in ("INSERT", "UPDATE", "DELETE", "TRUNCATE"):
        assert f"applier lacks the {right} privilege on table public.kv" in refusal_of_retry(stream)
        destination.execute(f"GRANT {right} ON kv TO writers")
    destination.execute("ALTER TABLE kv ENABLE ROW LEVEL SECURITY")
    assert "subject to the row security" in refusal_of_retry(stream)
    destination.execute("ALTER ROLE applier BYPASSRLS")
    stream.retry_errors()
    stream.source.execute("INSERT INTO kv VALUES (3, 3)")
    stream.sync()
    assert destination.rows("TABLE kv ORDER BY id") == [(2, 2, "keeper"), (3, 3, "keeper")]

    # An update that could merge into an insert needs its right all the same.
    destination.execute("REVOKE UPDATE ON kv FROM writers")
    stream.source.execute("INSERT INTO kv VALUES (4, 4); UPDATE kv SET v = 5 WHERE id = 4")
    assert "lacks the UPDATE privilege" in stream.wait_for_queued_error()["error_message"]

    destination.execute("REVOKE writers FROM applier")
    stream.start("apply")
    assert "applier" in stream.wait_for_error("apply", "DEQUEUE")


def test_table_s_owner_gains_nothing(stream: Stream) -> None:
    destination = stream.destination
    destination.execute("GRANT ALL ON kv TO writers")

    def set_trigger(body: str) -> None:
        destination.execute(f"""
            CREATE OR REPLACE FUNCTION own() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN {body}; RETURN NEW; END $$;
            CREATE OR REPLACE TRIGGER own BEFORE INSERT ON kv FOR EACH ROW EXECUTE FUNCTION own();
            ALTER TABLE kv ENABLE ALWAYS TRIGGER own""")

    set_trigger(NOTE_USER)
    stream.source.execute("INSERT INTO kv VALUES (1, 1)")
    assert "permission denied for table seen" in stream.wait_for_queued_error()["error_message"]
    assert "permission denied for table seen" in refusal_of_retry(stream)
    destination.execute("GRANT EXECUTE ON FUNCTION streams.execute_lcr TO writers")
    set_handler(stream, "PERFORM streams.execute_lcr(lcr)")
    assert "permission denied for table seen" in refusal_of_retry(stream)
    for way_back in ("SET ROLE applier", "RESET ROLE", "RESET SESSION AUTHORIZATION"):
        set_trigger(way_back)
        assert "cannot set parameter" in refusal_of_retry(stream)
    set_trigger("NEW.filler := NEW.filler || ' ' || current_user")
    stream.retry_errors()
    assert destination.rows("TABLE kv") == [(1, 1, "keeper keeper")]


def test_all_code_of_a_table_runs_as_its_owner(stream: Stream) -> None:
    shapes = {
        "domain": "(id guarded PRIMARY KEY, v guarded)",
        "array": "(id int PRIMARY KEY, v guarded[])",
        "default": "(id int PRIMARY KEY, v int, w boolean DEFAULT is_keeper(0))",
        "check": "(id int PRIMARY KEY, v int CHECK (is_keeper(v)))",
        "generated": "(id int PRIMARY KEY, v int, w boolean GENERATED ALWAYS AS (is_keeper(v)) STORED)",
    }
    tables = [f"with_{name}" for name in shapes]
    stream.destination.execute("""
        CREATE FUNCTION is_keeper(int) RETURNS boolean IMMUTABLE LANGUAGE plpgsql AS
            $$ BEGIN ASSERT current_user = 'keeper', current_user; RETURN true; END $$;
        CREATE DOMAIN guarded int CHECK (is_keeper(VALUE)); GRANT CREATE ON SCHEMA public TO keeper""")
    for table, shape in zip(tables, shapes.values()):
        stream.source.execute(f"CREATE TABLE {table} (id int PRIMARY KEY, v int{'[]' * ('[]' in shape)})")
        stream.destination.execute(f"""SET ROLE keeper; CREATE TABLE {table} {shape};
                                       GRANT ALL ON {table} TO writers; RESET ROLE""")
        for stage in ("capture", "propagation", "apply"):
            stream.add_rules(stage, "table", table)
    stream.instantiate(tables)
    for table in tables:
        stream.source.run(f"INSERT INTO {table} SELECT i, {'ARRAY[i]' if 'array' in table else 'i'} "
                          "FROM generate_series(1, 3) i", f"UPDATE {table} SET id = -id")
    stream.sync()
    for table in tables:
        query = f"SELECT id::int, v::text FROM {table} ORDER BY 1"
        assert stream.destination.rows(query) == stream.source.rows(query)


@pytest.mark.parametrize("timing", ["IMMEDIATE", "DEFERRED"])
def test_deferrable_trigger_leaves_nothing_behind(stream: Stream, timing: str) -> None:
    destination = stream.destination

    def set_body(body: str) -> None:
        destination.execute(f"""
            CREATE OR REPLACE FUNCTION own() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN {body}; RETURN NEW; END $$""")

    set_body("EXECUTE 'DECLARE lasting CURSOR WITH HOLD FOR SELECT 1'")
    destination.execute(f"""
        GRANT ALL ON kv, seen TO writers, keeper;
        CREATE CONSTRAINT TRIGGER own AFTER INSERT ON kv DEFERRABLE INITIALLY {timing}
            FOR EACH ROW EXECUTE FUNCTION own();
        ALTER TABLE kv ENABLE ALWAYS TRIGGER own""")
    stream.source.execute("INSERT INTO kv VALUES (1, 1)")
    assert "security-restricted operation" in stream.wait_for_queued_error()["error_message"]
    set_body("DO 'BEGIN CREATE TEMPORARY TABLE lasting (); END'")
    assert "security-restricted operation" in refusal_of_retry(stream)
    if timing == "DEFERRED":
        set_body("SET CONSTRAINTS ALL DEFERRED")
        assert "cannot defer constraints" in destination.refusal(
            "DO 'BEGIN PERFORM apply_adm.execute_all_errors(); EXCEPTION WHEN division_by_zero THEN NULL; END'")
    set_body(NOTE_USER)
    stream.retry_errors()
    assert destination.column("TABLE seen") == ["keeper pg_catalog, public, pg_temp"]


def test_handler_runs_as_the_apply_user_and_no_other(stream: Stream) -> None:
    destination = stream.destination
    body = f"{NOTE_USER}; PERFORM streams.execute_lcr(lcr)"
    set_handler(stream, body)
    destination.execute("REVOKE ALL ON FUNCTION passing FROM PUBLIC")
    stream.source.execute("INSERT INTO kv VALUES (1, 1)")
    assert "lacks the EXECUTE privilege on handler public.passing" in stream.wait_for_queued_error()["error_message"]
    for right, next_refusal in [("FUNCTION passing", "permission denied for function execute_lcr"),
                                ("FUNCTION streams.execute_lcr", "applier lacks the INSERT privilege")]:
        destination.execute(f"GRANT ALL ON {right} TO writers")
        assert next_refusal in refusal_of_retry(stream)
    destination.execute("GRANT INSERT ON kv TO writers")

    set_handler(stream, "RESET SESSION AUTHORIZATION")
    assert "cannot set parameter" in refusal_of_retry(stream)
    destination.execute("ALTER FUNCTION passing OWNER TO keeper")
    assert "its owner has changed" in refusal_of_retry(stream)
    destination.execute("ALTER FUNCTION passing RENAME TO gone")
    assert "handler public.passing has been dropped" in refusal_of_retry(stream)
    set_handler(stream, body)
    # Not even a retry in a superuser's name lends the handler that role.
    destination.call("apply_adm.execute_all_errors", execute_as_user=True)
    assert destination.column("TABLE seen") == ["applier pg_catalog, public, pg_temp"]
    assert destination.rows("TABLE kv") == [(1, 1, "keeper")]


def test_administrator_cannot_borrow_another_s_user(sandbox: Sandbox) -> None:
    stream = sandbox.own_stream()
    destination = stream.destination
    destination.execute(f"""{ROLES} SELECT streams_auth.grant_admin_privilege('applier');
                            CREATE FUNCTION idle(streams.lcr) RETURNS void LANGUAGE sql AS ''""")
    set_for_all = "SELECT apply_adm.set_dml_handler('public.kv', 'TABLE', 'INSERT', false, 'idle')"
    with destination.session("applier") as admin:
        admin.execute(set_for_all)
        stream.replicate(KV)
        assert "THE_APPLY" in admin.refusal(set_for_all)
        admin.call("streams_adm.set_up_queue", queue_name="own")
        assert "keeper" in admin.refusal("SELECT apply_adm.create_apply('own', 'mine', apply_user => 'keeper')")
        admin.call("apply_adm.create_apply", "own", "mine", apply_user="writers", source_database="other")
        assert "postgres" in admin.refusal("SELECT apply_adm.alter_apply('mine', apply_user => 'postgres')")

    # The handler for every apply was set before the superuser's apply was made.
    stream.source.execute("INSERT INTO kv VALUES (1, 1)")
    assert "the role that set it cannot become that user" in stream.wait_for_queued_error()["error_message"]

"""The one-call set-up: its modes, what it creates, and what it refuses."""

import threading
from contextlib import contextmanager
from typing import Iterator

import pytest

from harness import Database, Pgbench, Sandbox, assert_same_contents, wait_until
from harness.one_call import OneCall

SHOP = """
    CREATE SCHEMA shop;
    CREATE SCHEMA kinds;
    CREATE TYPE kinds.mood AS ENUM ('sad', 'glad');
    CREATE TYPE kinds.unused AS ENUM ('x');
    CREATE DOMAIN shop.price AS numeric(8, 2) CHECK (VALUE >= 0);
    CREATE SEQUENCE shop.tickets;
    CREATE FUNCTION shop.twice(int) RETURNS int IMMUTABLE LANGUAGE sql AS $$ SELECT $1 * 2;
-- TOC entry 1 (class 0 OID 0)
$$;
    CREATE FUNCTION shop.stamp() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN NEW.note := ''seen''; RETURN NEW; END';
    CREATE TABLE shop."Odd, ""x"" name" (id int GENERATED ALWAYS AS IDENTITY PRIMARY KEY, mood kinds.mood, big text);
    CREATE TABLE shop.orders (
        id serial PRIMARY KEY, customer int REFERENCES shop."Odd, ""x"" name", price shop.price, note text,
        ticket bigint DEFAULT nextval('shop.tickets') UNIQUE, doubled int GENERATED ALWAYS AS (id * 2) STORED);
    CREATE INDEX ON shop.orders (shop.twice(id)) WHERE price > 1;
    COMMENT ON TABLE shop.orders IS 'all; of them';
    CREATE TABLE shop.events (id int, day int, PRIMARY KEY (id, day)) PARTITION BY RANGE (day);
    CREATE TABLE shop.early PARTITION OF shop.events FOR VALUES FROM (0) TO (5);
    CREATE TABLE shop.late PARTITION OF shop.events DEFAULT;
    CREATE INDEX ON shop.events (day);
    CREATE TABLE shop.log (line text);
    CREATE VIEW shop.dear AS SELECT * FROM shop.orders WHERE price > 10;
    INSERT INTO shop."Odd, ""x"" name" (mood, big)
    SELECT 'glad', (SELECT string_agg(md5(i::text || g), '') FROM generate_series(1, 500) i)
    FROM generate_series(1, 5) g;
    INSERT INTO shop.orders (customer, price) SELECT 1 + g % 5, g % 50 FROM generate_series(1, 300) g;
    INSERT INTO shop.events SELECT g, g % 10 FROM generate_series(1, 100) g;
    INSERT INTO shop.log VALUES ('same'), ('same'), (NULL);
    ALTER TABLE shop.orders ADD CONSTRAINT cheap CHECK (price < 40) NOT VALID;
    CREATE TRIGGER stamp BEFORE INSERT ON shop.orders FOR EACH ROW EXECUTE FUNCTION shop.stamp();
"""
PGBENCH = ", ".join(Pgbench.TABLES)
TABLE = "CREATE TABLE t (id int PRIMARY KEY, v int)"
ROWS = "INSERT INTO t SELECT g, g FROM generate_series(1, 100) g"
PROCESSES = """SELECT (SELECT count(*) FROM dba_capture) + (SELECT count(*) FROM dba_propagation)
                      + (SELECT count(*) FROM dba_apply) + (SELECT count(*) FROM dba_queues)"""


@pytest.fixture
def call(source: Database, destination: Database) -> OneCall:
    return OneCall(source, destination)


@contextmanager
def no_writer_waits(database: Database) -> Iterator[None]:
    """Fail if, during the block, pgbench is seen waiting for a lock that anything but pgbench holds."""
    blockers: list[str] = []
    finished = threading.Event()

    def watch() -> None:
        with database.session() as session:
            while not finished.wait(0.02):
                blockers.extend(session.column("""
                    SELECT holder.application_name FROM pg_stat_activity writer, pg_stat_activity holder
                    WHERE writer.application_name = 'pgbench' AND holder.application_name <> 'pgbench'
                      AND holder.backend_type <> 'autovacuum worker'
                      AND writer.wait_event_type = 'Lock' AND holder.pid = ANY (pg_blocking_pids(writer.pid))"""))

    thread = threading.Thread(target=watch, daemon=True)
    thread.start()
    try:
        yield
    finally:
        finished.set()
        thread.join()
    assert not blockers


@pytest.mark.core
def test_a_schema_arrives_with_all_its_definitions(call: OneCall) -> None:
    call.source.execute(SHOP)
    call.maintain("schemas", " Shop ")
    call.assert_in_sync()
    call.assert_same_definitions("shop")
    assert call.destination.column("SELECT typname FROM pg_type WHERE typtype = 'e'") == ["mood"]
    done = call.progress("orders")
    assert (done["status"], done["rows_copied"], done["percent_done"], done["destination_database"]) == (
        "DONE", 300, 100, "EAST")
    assert done["bytes_copied"] > 0 and done["waiting_for"] is None
    assert call.source.value("SELECT count(DISTINCT instantiation_scn) FROM dba_streams_instantiation") == 1

    call.source.execute("""INSERT INTO shop.orders (customer, price) VALUES (1, 1);
                           UPDATE shop.events SET day = 9 - day;
                           DELETE FROM shop.log WHERE line IS NULL""")
    call.assert_in_sync()
    call.destination.wait_for("SELECT last_value >= 301 FROM shop.orders_id_seq")
    call.source.wait_for("SELECT count(*) = 1 FROM pg_replication_slots WHERE database = current_database()")


def test_tables_bring_only_what_they_need(call: OneCall) -> None:
    call.source.execute(SHOP + "; CREATE EXTENSION citext; ALTER TABLE shop.orders ADD mail citext")
    call.maintain("tables", 'SHOP.orders , shop."Odd, ""x"" name"')
    call.assert_in_sync("shop.orders", 'shop."Odd, ""x"" name"')
    assert len(call.destination.tables()) == 2
    assert call.destination.column("SELECT contype FROM pg_constraint WHERE conrelid = 'shop.orders'::regclass "
                                   "AND contype <> 'n' ORDER BY 1") == ["c", "f", "p", "u"]
    assert call.destination.value("SELECT to_regclass('shop.dear')") is None

    call.source.execute(
        "SELECT streams_adm.maintain_tables(ARRAY['shop.events', 'shop.orders'], NULL, NULL, NULL, 'East')")
    call.source.execute("INSERT INTO shop.events VALUES (0, 0)")
    call.assert_in_sync("shop.orders", "shop.events")


def test_the_whole_database_arrives_but_for_what_a_warning_lists(call: OneCall) -> None:
    call.source.execute(SHOP + "; CREATE UNLOGGED TABLE scratch (id int); SELECT lo_create(0)")
    call.maintain("global")
    assert [n for n in call.source.notices if "large objects" in n and "scratch, which is an unlogged table" in n]
    call.assert_in_sync()
    for schema in ("shop", "kinds"):
        call.assert_same_definitions(schema)
    assert call.destination.value("SELECT count(*) FROM dba_db_links") == 0


@pytest.mark.slow
@pytest.mark.parametrize("mode", ["single_scn", " One_By_One "])
def test_a_busy_database_is_copied_behind_a_long_transaction(call: OneCall, sandbox: Sandbox, mode: str) -> None:
    source, load = call.source, Pgbench(call.source)
    load.initialize()
    source.execute(f"""{TABLE}; {ROWS};
                       ALTER TABLE pgbench_history ADD FOREIGN KEY (aid) REFERENCES pgbench_accounts,
                                                   ADD FOREIGN KEY (tid) REFERENCES pgbench_tellers,
                                                   REPLICA IDENTITY FULL""")
    old = sandbox.session(source)
    old.run("BEGIN", "INSERT INTO t VALUES (-1, 0)")
    with load.running(), no_writer_waits(source):
        call.maintain("schemas", "public", instantiation=mode)
        source.wait_for("SELECT bool_and(waiting_for LIKE %s) FROM dba_streams_instantiation",
                        f"%process {old.value('SELECT pg_backend_pid()')}%")
        old.run("UPDATE t SET v = v + 1", "COMMIT")
        call.sync()
        Pgbench.assert_balanced(call.destination)
    call.assert_in_sync()
    call.assert_same_definitions("public")
    scns = source.value("SELECT count(DISTINCT instantiation_scn) FROM dba_streams_instantiation")
    assert scns == (1 if mode == "single_scn" else 5)


def test_ddl_only_makes_empty_tables_that_then_follow(call: OneCall, sandbox: Sandbox) -> None:
    call.source.execute(f"{TABLE}; {ROWS}")
    old = sandbox.session(call.source)
    load = Pgbench(call.source)
    load.initialize()
    call.source.call("capture_adm.prepare_table_instantiation", "pgbench_history")
    old.run("BEGIN", "INSERT INTO t VALUES (-1, 0)")
    with load.running(), no_writer_waits(call.source):
        call.maintain("tables", "t, pgbench_history", instantiation="ddl_only")
        old.run("COMMIT")
        call.sync()
    history = "SELECT * FROM pgbench_history ORDER BY mtime, aid, delta"
    call.source.execute("INSERT INTO t VALUES (-2, 0)")
    call.sync()
    assert call.destination.rows("TABLE t") == [(-2, 0)]
    arrived = call.destination.rows(history)
    assert arrived and set(arrived) <= set(call.source.rows(history))


def test_none_carries_every_commit_from_the_call_on(call: OneCall) -> None:
    for database in (call.source, call.destination):
        Pgbench(database).initialize()
        database.execute(TABLE)
    call.maintain("tables", PGBENCH, instantiation="none")
    assert not [notice for notice in call.source.notices if notice.startswith("WARNING")]
    with Pgbench(call.source).running(), no_writer_waits(call.source):
        call.sync()
        call.maintain("tables", "t", instantiation="none")
        call.source.execute(ROWS)
    call.assert_in_sync()


def test_none_is_refused_while_a_table_is_being_written(call: OneCall, sandbox: Sandbox) -> None:
    for database in (call.source, call.destination):
        database.execute(TABLE)
    old = sandbox.session(call.source)
    old.run("BEGIN", ROWS)
    assert "is writing to table public.t" in call.refusal("tables", "t", instantiation="none")
    old.run("ROLLBACK", "BEGIN", "SELECT pg_current_xact_id()")
    call.maintain("tables", "t", instantiation="none")
    assert "cannot begin before the end of transaction" in call.source.notices[-1]
    old.run("COMMIT")
    call.sync()
    call.source.execute(ROWS)
    call.assert_in_sync()


def test_the_script_for_none_warns_that_its_capture_starts_later(call: OneCall) -> None:
    for database in (call.source, call.destination):
        database.execute(TABLE)
    call.source.execute(call.maintain("tables", "t", instantiation="none", perform_actions=False))
    assert any("the stream cannot begin before capture" in notice for notice in call.source.notices)
    call.sync()
    call.source.execute(ROWS)
    call.assert_in_sync()


@pytest.mark.parametrize("mode", ["none", "resetlogs"])
def test_a_set_up_that_copies_nothing_survives_crashes_of_both_servers(sandbox: Sandbox, mode: str) -> None:
    source = sandbox.server("source").database()
    Pgbench(source).initialize()
    if mode == "none":
        destination = sandbox.server("destination").database()
        Pgbench(destination).initialize()
    else:
        source.run("SELECT capture_adm.prepare_schema_instantiation('public')", "SELECT capture_adm.build()")
        standby = sandbox.standby(source.server)
        standby.promote()
        destination = Database(standby, source.name)
    call = OneCall(source, destination)
    call.maintain("schemas", "public", instantiation=mode)
    with Pgbench(source).running(rate=100):
        destination.server.restart("immediate")
        source.server.restart("immediate")
        call.sync()
    call.assert_in_sync()


@pytest.mark.slow
def test_resetlogs_goes_on_from_where_a_standby_was_promoted(sandbox: Sandbox) -> None:
    source = sandbox.server("source").database()
    load = Pgbench(source)
    load.initialize()
    source.call("capture_adm.prepare_schema_instantiation", "public")
    source.call("capture_adm.build")
    standby = sandbox.standby(source.server)
    call = OneCall(source, Database(standby, source.name))
    assert "must be promoted first" in call.refusal("schemas", "public", instantiation="resetlogs")
    source.execute(TABLE)
    old = sandbox.session(source)
    with load.running(), no_writer_waits(source):
        old.run("BEGIN", ROWS)
        call.destination.wait_for("SELECT count(*) > 20 FROM pgbench_history WHERE to_regclass('t') IS NOT NULL")
        standby.promote()
        call.maintain("schemas", "public", instantiation="resetlogs")
        old.run("COMMIT")
        call.sync()
    call.assert_in_sync()
    assert call.destination.value("TABLE global_name") == "EAST"
    assert source.value("SELECT sum(rows_copied) FROM dba_streams_instantiation") == 0

    source.call("streams_adm.remove_destination", "east")
    source.execute("SELECT capture_adm.drop_build(first_scn) FROM dba_capture_builds")
    assert "no capture or build dates from before" in call.refusal("schemas", "public", instantiation="resetlogs")


def test_all_findings_come_in_one_message_and_nothing_changes(call: OneCall) -> None:
    call.source.execute(f"{TABLE}; CREATE TABLE u (id int, day date, gone int); CREATE VIEW w AS SELECT 1")
    call.destination.execute(f"{TABLE}; {ROWS}; CREATE TABLE u (id bigint, day int, extra int NOT NULL)")
    message = call.refusal("tables", "t, u, w, nowhere", bi_directional=True)
    for finding in ("table public.nowhere does not exist", "public.w is a view", "table public.t already has rows",
                    "column day of table public.u is of type integer, but date", "public.u has no column gone",
                    "column extra of table public.u is NOT NULL", "no working database link that leads back"):
        assert finding in message
    assert "column id" not in message
    assert "neither a promoted standby" in call.refusal("tables", "t", instantiation="resetlogs")
    assert call.source.value(PROCESSES) == call.destination.value(PROCESSES) == 0
    assert call.source.value("SELECT relreplident FROM pg_class WHERE relname = 'u'") == "d"

    call.destination.execute("DROP EXTENSION pg_streams")
    assert "run CREATE EXTENSION pg_streams there" in call.refusal("tables", "t")


def test_bad_arguments_are_named(call: OneCall) -> None:
    call.source.execute(TABLE)
    assert "table_names is required" in call.refusal("tables", " , ")
    assert "not valid as table_names" in call.refusal("tables", 't, "open')
    assert "invalid instantiation 'full'" in call.refusal("tables", "t", instantiation="full")
    assert "invalid parallelism 0" in call.refusal("tables", "t", parallelism=0)
    assert "source_database" in call.refusal("tables", "t", source_database="elsewhere")
    assert "never captured" in call.refusal("schemas", "pg_catalog")
    assert "destination_database is required" in call.source.refusal("SELECT streams_adm.maintain_global()")
    assert "no stream to EAST" in call.source.refusal("SELECT streams_adm.remove_destination('east')")
    assert "waiting for this transaction" in call.source.refusal(
        "SELECT streams_adm.maintain_tables('t', destination_database => 'east'); SELECT streams_adm.wait_for_sync()")


def test_names_are_taken_and_a_repeated_call_changes_nothing(call: OneCall) -> None:
    call.source.execute(f"{TABLE}; {ROWS}")
    names = {"capture_name": "c", "capture_queue_name": "cq", "propagation_name": "p", "apply_name": "a",
             "apply_queue_name": "aq", "apply_queue_table": "aqt", "log_file": "x.log", "parallelism": 1}
    call.maintain("tables", "{t}", **names)
    assert "log_file is ignored" in call.source.notices[0]
    call.assert_in_sync()
    assert call.source.rows("SELECT capture_name, queue_name FROM dba_capture") == [("C", "CQ")]
    assert call.source.column("SELECT propagation_name FROM dba_propagation") == ["P"]
    assert call.destination.rows("SELECT apply_name, queue_name FROM dba_apply") == [("A", "AQ")]
    before = call.progress("t"), call.source.rows("TABLE dba_streams_rules")
    call.maintain("tables", "t", **names)
    call.maintain("tables", "t")
    call.assert_in_sync()
    assert (call.progress("t"), call.source.rows("TABLE dba_streams_rules")) == before
    assert "another bi_directional" in call.refusal("tables", "t", bi_directional=True)


def test_the_script_does_what_the_call_would(call: OneCall) -> None:
    call.source.execute(f"{TABLE}; {ROWS}")
    script = call.maintain("tables", "t", perform_actions=False, apply_name="it's")
    assert call.source.value(PROCESSES) == call.destination.value(PROCESSES) == 0
    call.source.execute(script)
    call.assert_in_sync()
    assert call.destination.value("SELECT apply_name FROM dba_apply") == "IT'S"


def test_a_second_destination_shares_the_capture_and_gets_its_own_subset(call: OneCall, sandbox: Sandbox) -> None:
    source, west = call.source, sandbox.database("destination")
    source.execute(f"{TABLE}; {ROWS}; ALTER TABLE t REPLICA IDENTITY FULL")
    west.execute("CREATE TABLE renamed (id int PRIMARY KEY, amount int)")
    call.maintain("tables", "t", capture_queue_name="q")
    source.call("streams_adm.create_database_link", "west", west.conninfo)
    rule = source.value("""SELECT insert_rule_name FROM streams_adm.add_subset_propagation_rules(
                               't', 'id % 2 = 0', 'even', 'q', 'inbox@west')""")
    source.call("streams_adm.rename_column", rule, "t", "v", "amount")
    source.call("streams_adm.rename_table", rule, "t", "renamed")
    source.execute("CREATE TABLE u AS SELECT 1 AS id")
    source.call("streams_adm.maintain_tables", "t, u", destination_database="west", propagation_name="even")
    assert "let no row of these tables through: public.u" in source.notices[-1]
    source.execute("INSERT INTO t VALUES (101, 0), (102, 0)")
    source.call("streams_adm.wait_for_sync")
    assert_same_contents(source, call.destination, ["t"])
    assert west.rows("TABLE renamed ORDER BY id") == source.rows("SELECT * FROM t WHERE id % 2 = 0 ORDER BY id")
    assert west.rows("TABLE u") == [] and "public.t" not in west.tables()
    assert source.value("SELECT count(*) FROM dba_capture") == 1


def test_a_table_made_later_in_a_two_way_schema_logs_its_old_values(call: OneCall) -> None:
    call.source.execute(TABLE)
    call.destination.call("streams_adm.create_database_link", "west", call.source.conninfo)
    call.maintain("schemas", "public", bi_directional=True, include_ddl=True)
    call.sync()
    call.source.execute("CREATE TABLE later (id int PRIMARY KEY, v int)")
    call.sync()
    for database in (call.source, call.destination):
        assert database.value("SELECT relreplident FROM pg_class WHERE relname = 'later'") == "f"


def test_bi_directional_leads_back_and_is_removed_at_both_ends(call: OneCall) -> None:
    source, destination = call.source, call.destination
    source.execute(f"{TABLE}; {ROWS}; ALTER TABLE t ADD n serial")
    destination.call("streams_adm.create_database_link", "home", source.conninfo)
    call.maintain("tables", "t", bi_directional=True)
    call.sync()
    destination.execute("UPDATE t SET v = -v WHERE id <= 10")
    source.execute("DELETE FROM t WHERE id > 90")
    destination.call("streams_adm.wait_for_sync")
    call.assert_in_sync()
    assert source.rows("SELECT count(*), min(v) FROM t") == [(90, -10)]
    assert not destination.value("SELECT is_called FROM t_n_seq")

    kept = source.rows("SELECT xmin::text, * FROM t ORDER BY id")
    source.call("streams_adm.resync_table", "t", "east")
    call.sync()
    destination.call("streams_adm.wait_for_sync")
    assert source.rows("SELECT xmin::text, * FROM t ORDER BY id") == kept

    source.call("streams_adm.remove_destination", "east")
    assert source.value(PROCESSES) == destination.value(PROCESSES) == 0
    assert_same_contents(source, destination, ["t"])


def test_remove_destination_cancels_a_set_up_that_waits(call: OneCall, sandbox: Sandbox) -> None:
    source = call.source
    source.execute(f"{TABLE}; {ROWS}")
    old = sandbox.session(source)
    old.run("BEGIN", "SELECT pg_current_xact_id()")
    call.maintain("tables", "t")
    source.wait_for("SELECT waiting_for IS NOT NULL FROM dba_streams_instantiation")
    call.destination.wait_for("SELECT count(*) = 1 FROM dba_apply")
    source.run("BEGIN", "SELECT streams_adm.remove_destination('east')", "ROLLBACK")
    assert call.destination.value("SELECT count(*) FROM dba_apply") == 1
    source.call("streams_adm.remove_destination", "east")
    assert source.value(PROCESSES) == call.destination.value(PROCESSES) == 0
    wait_until(lambda: not source.slots() and not source.workers("instantiation"), "the workers to go")
    old.run("COMMIT")
    call.maintain("tables", "t")
    call.assert_in_sync()


def test_an_administrator_needs_no_superuser(sandbox: Sandbox) -> None:
    stream = sandbox.own_stream()
    source, destination = stream.source, stream.destination
    for database in (source, destination):
        database.execute("CREATE ROLE admin LOGIN PASSWORD 'secret'")
    hba = destination.server.data / "pg_hba.conf"
    hba.write_text("host all admin 127.0.0.1/32 scram-sha-256\n" + hba.read_text())
    destination.server.reload({})
    source.call("streams_auth.grant_admin_privilege", "admin")
    source.execute(f"{TABLE}; {ROWS}; CREATE TABLE private (id int)")
    with source.session("admin") as admin:
        admin.call("streams_adm.create_database_link", "east", f"{destination.conninfo} user=admin password=secret")
        maintain = "SELECT streams_adm.maintain_tables('t', destination_database => 'east')"
        message = admin.refusal(maintain)
        assert "may not read every row of table public.t" in message and "Streams administrator there" in message
        source.execute("GRANT SELECT ON t TO admin")
        destination.call("streams_auth.grant_admin_privilege", "admin")
        assert "may not create tables in schema public" in admin.refusal(maintain)
        destination.execute("GRANT CREATE ON SCHEMA public TO admin")
        admin.run(maintain, "SELECT streams_adm.wait_for_sync(timeout => '60 s')")
        assert_same_contents(source, destination, ["t"])
        assert destination.value("SELECT tableowner FROM pg_tables WHERE tablename = 't'") == "admin"
        admin.call("streams_adm.remove_destination", "east")
    assert source.value(PROCESSES) == destination.value(PROCESSES) == 0
    assert "secret" not in source.server.log.text()


def test_no_object_of_an_ordinary_role_comes_to_belong_to_a_superuser(sandbox: Sandbox) -> None:
    stream = sandbox.own_stream()
    call = OneCall(stream.source, stream.destination)
    call.source.execute(f"""{TABLE}; {ROWS}; CREATE ROLE app; ALTER TABLE t OWNER TO app; CREATE ROLE author;
                            CREATE FUNCTION f() RETURNS int SECURITY DEFINER RETURN 1;
                            ALTER FUNCTION f OWNER TO author""")
    call.destination.execute("CREATE ROLE app SUPERUSER; CREATE ROLE author SUPERUSER")
    assert "is a superuser, but none at the source" in call.refusal("schemas", "public")
    call.destination.execute("ALTER ROLE app NOSUPERUSER")
    call.maintain("schemas", "public")
    assert "are superusers here: author" in call.sync_refusal()
    assert call.destination.value("SELECT to_regproc('f')") is None
    call.destination.execute("ALTER ROLE author NOSUPERUSER")
    call.maintain("schemas", "public")
    call.assert_in_sync()
    call.assert_same_definitions("public")


def test_a_resync_runs_a_tables_triggers_as_its_owner(sandbox: Sandbox) -> None:
    stream = sandbox.own_stream()
    call = OneCall(stream.source, stream.destination)
    call.source.execute(f"{TABLE}; {ROWS}")
    call.maintain("tables", "t")
    call.sync()
    call.destination.execute("""
        CREATE ROLE app; ALTER TABLE t OWNER TO app; CREATE TABLE seen (who name); GRANT ALL ON seen TO app;
        CREATE FUNCTION note() RETURNS trigger LANGUAGE plpgsql
            AS 'BEGIN INSERT INTO public.seen VALUES (current_user); RETURN NULL; END';
        CREATE TRIGGER note AFTER DELETE ON t FOR EACH ROW EXECUTE FUNCTION note();
        ALTER TABLE t ENABLE ALWAYS TRIGGER note; UPDATE t SET v = 0""")
    call.source.call("streams_adm.resync_table", "t", "east")
    call.assert_in_sync()
    assert call.destination.rows("SELECT who, count(*) FROM seen GROUP BY who") == [("app", 100)]

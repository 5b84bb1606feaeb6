"""DDL at a stock source: replayed through the helper, or else loud."""

import subprocess
import sys

import pytest

from harness import Database, Sandbox, Session
from harness.downstream import Inward, hand_to_application, left_at
from harness.installation import clean_environment
from harness.migration import differences
from harness.random_ddl import SCHEMAS, RandomDdl
from harness.samples import KV

pytestmark = pytest.mark.downstream

DJANGO = """
import sys
import django
from django.conf import settings
from django.core.management import execute_from_command_line

names = "admin auth contenttypes flatpages messages redirects sessions sites".split()
settings.configure(SECRET_KEY="x", SITE_ID=1, INSTALLED_APPS=["django.contrib." + name for name in names], DATABASES={
    "default": {"ENGINE": "django.db.backends.postgresql", "HOST": "127.0.0.1", "PORT": sys.argv[1],
                "NAME": sys.argv[2], "USER": "app"}})
django.setup()
execute_from_command_line(["manage", "migrate", "--skip-checks", *sys.argv[3:]])
"""


@pytest.fixture
def with_ddl(source: Database, destination: Database, app: Session) -> Inward:
    """The link's user may make event triggers, and the application may not."""
    app.run(KV, "INSERT INTO kv VALUES (1, 1), (2, 2)")
    inward = Inward(source, destination)
    inward.maintain("schemas", "public", include_ddl=True)
    inward.sync()
    return inward


def assert_equal(inward: Inward) -> None:
    inward.assert_in_sync()
    assert [row for row in differences(inward.hub, inward.LINK) if row[0] != "role"] == []


def test_djangos_migrations_forwards_and_backwards(with_ddl: Inward) -> None:
    def migrate(*arguments: str) -> None:
        source = with_ddl.source
        subprocess.run([sys.executable, "-c", DJANGO, str(source.server.port), source.name, *arguments], check=True,
                       env=clean_environment(), stdout=subprocess.DEVNULL)

    migrate()
    assert_equal(with_ddl)
    assert with_ddl.destination.value("SELECT count(*) FROM auth_permission") > 20
    for application in ("contenttypes", "sites", "sessions"):
        migrate(application, "zero")
    assert_equal(with_ddl)
    assert with_ddl.destination.tables() == ["public.django_migrations", "public.kv"]


@pytest.mark.core
@pytest.mark.old_source
def test_several_statements_and_rows_in_one_string(with_ddl: Inward, app: Session) -> None:
    app.execute("""
        CREATE TABLE a (id serial PRIMARY KEY, note text DEFAULT '; CREATE TABLE'); INSERT INTO a DEFAULT VALUES;
        CREATE TABLE keyless (n int); INSERT INTO keyless VALUES (1), (1); UPDATE keyless SET n = 2;
        ALTER TABLE kv ADD w text DEFAULT 'old'; UPDATE kv SET w = 'new' WHERE id = 1;
        ALTER TABLE kv RENAME v TO value; INSERT INTO kv VALUES (3, 3);
        CREATE INDEX ON kv (w); COMMENT ON TABLE a IS 'first'; GRANT SELECT ON a, kv TO PUBLIC""")
    assert_equal(with_ddl)
    with_ddl.hub.call("streams_adm.remove_destination", with_ddl.LINK)
    assert left_at(with_ddl.source) == []


@pytest.mark.parametrize("statements", [
    ["CREATE TABLE filled AS SELECT id, random() AS r FROM kv", "DELETE FROM filled WHERE id = 1"],
    ["ALTER TABLE kv DROP CONSTRAINT kv_pkey", "UPDATE kv SET v = 5"],
    ["ALTER TABLE kv RENAME TO pairs", "UPDATE pairs SET v = 5"],
    ["ALTER TABLE kv ALTER v TYPE numeric USING v / 3.0", "ALTER TABLE kv ADD at timestamptz DEFAULT now()"],
    ["CREATE TYPE mood AS ENUM ('a')", "ALTER TYPE mood ADD VALUE 'b'", "ALTER TABLE kv ADD m mood DEFAULT 'b'",
     "ALTER TYPE mood RENAME VALUE 'b' TO 'c'", "UPDATE kv SET v = 0"],
    ["CREATE TABLE p (id int, v int) PARTITION BY RANGE (id)",
     "CREATE TABLE p1 PARTITION OF p FOR VALUES FROM (5) TO (9)",
     "ALTER TABLE p ATTACH PARTITION kv DEFAULT", "INSERT INTO p VALUES (3, 3), (6, 6)",
     "ALTER TABLE p DETACH PARTITION p1", "UPDATE p1 SET v = 0", "TRUNCATE p"],
    ["DO $$ BEGIN CREATE TABLE inner_one (id int); EXECUTE 'ALTER TABLE inner_one ADD v int'; END $$",
     "INSERT INTO inner_one VALUES (1, 1)"],
    ["BEGIN", "SAVEPOINT s", "CREATE TABLE undone (id int)", "ROLLBACK TO s", "CREATE TABLE kept (id int)", "COMMIT"],
    ["CREATE INDEX CONCURRENTLY i ON kv (v)", "DROP INDEX CONCURRENTLY i", "CREATE TEMP TABLE scratch (id int)"],
    ["CREATE VIEW one AS SELECT 1", "CREATE VIEW two AS TABLE kv", "DROP VIEW one, two",
     "CREATE FUNCTION f() RETURNS int LANGUAGE sql AS 'SELECT 1; SELECT 2'"],
    ["CREATE SCHEMA other", "SET search_path = other, public", "CREATE TABLE outside (id int)",
     "ALTER TABLE kv ADD w int", "DROP SCHEMA other CASCADE"],
    ["BEGIN",
     "CREATE TABLE wide AS SELECT n AS t, repeat(md5(n::text), 200) AS whole FROM generate_series(1, 900) n",
     "DELETE FROM wide WHERE t < 9", "SELECT INTO bare FROM kv", "CREATE TABLE empty AS TABLE kv LIMIT 0", "COMMIT"],
    ["GRANT CONNECT ON DATABASE postgres TO app; GRANT SELECT ON kv TO PUBLIC"],
], ids=["filled", "key", "rename", "rewrite", "enum", "partitions", "block", "savepoint", "concurrently", "drops",
        "path", "filled_and_changed", "after_shared"])
def test_statements_are_replayed(with_ddl: Inward, app: Session, statements: list[str]) -> None:
    app.run(*statements)
    assert_equal(with_ddl)


@pytest.mark.parametrize("seed", [1, 2])
def test_random_ddl(source: Database, destination: Database, seed: int) -> None:
    source.execute(SCHEMAS)
    with_ddl = Inward(source, destination)
    with_ddl.maintain("global", include_ddl=True)
    with_ddl.sync()
    ddl = RandomDdl(source, seed, steady_only=True)
    for _ in range(60):
        ddl.transaction()
    assert_equal(with_ddl)


@pytest.mark.parametrize("statement, reason", [
    ("ALTER TABLE kv ADD r float8 DEFAULT random()", "not in WAL"),
    ("CREATE FUNCTION f() RETURNS void LANGUAGE sql AS 'CREATE TABLE public.t (id int)'; SELECT f()",
     "inside a routine")])
def test_what_cannot_be_replayed_exactly_is_queued(with_ddl: Inward, app: Session, statement: str, reason: str) -> None:
    app.execute(statement)
    assert reason in with_ddl.sync_refusal()


def test_users_cannot_reach_the_helper(with_ddl: Inward, app: Session) -> None:
    helper, = with_ddl.source.slots()
    assert "permission denied" in app.refusal(f"INSERT INTO {helper}.journal VALUES ('{{}}')")
    app.execute("CREATE TABLE mine (id int)")
    with_ddl.sync()
    assert with_ddl.destination.value("SELECT relowner::regrole::text FROM pg_class WHERE relname = 'mine'") == "app"


def test_users_code_never_runs_as_the_helpers_owner(with_ddl: Inward, app: Session) -> None:
    helper, = with_ddl.source.slots()
    app.run("""CREATE FUNCTION only_app() RETURNS boolean IMMUTABLE LANGUAGE plpgsql
               AS $$ BEGIN ASSERT current_user = 'app'; RETURN true; END $$""",
            """CREATE FUNCTION add_check() RETURNS void SECURITY DEFINER LANGUAGE plpgsql
               AS $$ BEGIN ALTER TABLE public.kv ADD CHECK (public.only_app()); END $$""",
            "CREATE DOMAIN checked AS int CHECK (only_app())", f"CREATE TEMP VIEW {helper} AS SELECT only_app()::int",
            "CREATE TABLE filled AS SELECT 1::checked AS a")
    with_ddl.source.execute("SELECT add_check()")
    with_ddl.assert_in_sync()


def test_the_helper_leaves_backups_and_prepared_transactions_alone(sandbox: Sandbox, destination: Database) -> None:
    source = sandbox.stock_server(settings={"max_prepared_transactions": "1"}).database()
    inward = Inward(source, destination)
    with hand_to_application(source) as app:
        app.execute(KV)
        inward.maintain("schemas", "public", include_ddl=True)
        inward.sync()
        app.run("BEGIN", "CREATE TABLE filled AS SELECT 1 AS a", "PREPARE TRANSACTION 'x'", "COMMIT PREPARED 'x'")
        assert "filled" in source.server.installation.run("pg_dump", app.conninfo)
    inward.assert_in_sync()


def test_ddl_that_passed_a_disabled_helper_is_loud(with_ddl: Inward) -> None:
    trigger = f"{with_ddl.source.slots()[0]}_end"
    with_ddl.source.execute(f"""ALTER EVENT TRIGGER {trigger} DISABLE; ALTER TABLE kv ADD w int DEFAULT 7;
                                ALTER EVENT TRIGGER {trigger} ENABLE ALWAYS""")
    assert "column w" in with_ddl.sync_refusal()


@pytest.mark.old_source
@pytest.mark.parametrize("change, cause", [
    ("ALTER TABLE kv ADD w int DEFAULT 7", "column w was added"),
    ("ALTER TABLE kv ALTER v TYPE int USING v + 1", "computed new values"),
    ("ALTER TABLE kv RENAME TO pairs", "became public.pairs"),
    ("CREATE TABLE fresh AS SELECT 1 AS id", "before it was captured"),
    (f"DROP TABLE kv; {KV}", "public.kv"),
    ("ALTER TABLE kv DROP v; ALTER TABLE kv ADD v int", "column v"),
    ("ALTER TABLE kv RENAME v TO z; ALTER TABLE kv RENAME id TO v; ALTER TABLE kv RENAME z TO id", "column id")])
def test_without_the_helper_a_change_is_loud(inward: Inward, app: Session, change: str, cause: str) -> None:
    app.run(KV, "INSERT INTO kv VALUES (1, 1)")
    inward.maintain("schemas", "public")
    inward.sync()
    app.execute(change)
    assert cause in inward.sync_refusal()
    assert inward.hub.column("SELECT DISTINCT status FROM dba_streams_status") != ["OK"]


@pytest.mark.parametrize("drop, creation",
                         [("DROP TABLE kv", KV), ("ALTER TABLE kv DROP v", "ALTER TABLE kv ADD v int")])
def test_what_is_made_anew_after_a_look_stays_loud(inward: Inward, app: Session, drop: str, creation: str) -> None:
    app.run(KV, "INSERT INTO kv VALUES (1, 1)")
    inward.maintain("schemas", "public")
    inward.sync()
    app.execute(drop)
    inward.hub.call("streams.get_system_change_number", inward.LINK)
    app.execute(creation)
    assert "public.kv" in inward.sync_refusal()
    inward.hub.call("streams_adm.resync_table", "kv", inward.LINK)
    inward.assert_in_sync()


def test_a_change_that_is_made_at_both_ends_is_in_step(inward: Inward, app: Session) -> None:
    app.run(KV, "INSERT INTO kv VALUES (1, 1)")
    inward.maintain("schemas", "public")
    inward.sync()
    for session in (inward.destination, app):
        session.execute("ALTER TABLE kv ADD w int DEFAULT 7")
    app.execute("INSERT INTO kv VALUES (2, 2, 2)")
    inward.assert_in_sync()


def test_a_new_table_that_cannot_be_published_is_loud(sandbox: Sandbox, inward: Inward, app: Session) -> None:
    app.execute(KV)
    inward.maintain("schemas", "public")
    inward.sync()
    for database in (inward.destination, inward.source):
        database.execute("CREATE TABLE theirs (id int PRIMARY KEY)")
    assert "theirs is not captured" in inward.sync_refusal()
    inward.source.execute("ALTER TABLE theirs OWNER TO app")
    inward.sync()
    app.execute("INSERT INTO theirs VALUES (1)")
    inward.assert_in_sync()


@pytest.mark.old_source
def test_rows_and_sequences_follow_their_schema_when_another_takes_its_name(source: Database,
                                                                            destination: Database) -> None:
    made = "CREATE SCHEMA a; CREATE TABLE a.t (id serial PRIMARY KEY)"
    source.execute(made)
    inward = Inward(source, destination)
    inward.maintain("schemas", "a", include_ddl=True)
    inward.sync()
    source.run("INSERT INTO a.t DEFAULT VALUES", "ALTER SCHEMA a RENAME TO b")
    inward.sync()
    source.run(made, "INSERT INTO b.t DEFAULT VALUES")
    inward.assert_in_sync("a.t", "b.t")
    assert destination.value("SELECT nextval('b.t_id_seq')") > 2


@pytest.mark.old_source
def test_a_renamed_schema_s_new_objects_are_followed_until_it_is_dropped(source: Database,
                                                                         destination: Database) -> None:
    def new_table(name: str) -> str:
        return f"CREATE TABLE {name} (id serial PRIMARY KEY); INSERT INTO {name} DEFAULT VALUES;"

    source.execute("CREATE SCHEMA a")
    inward = Inward(source, destination)
    inward.maintain("schemas", "a", include_ddl=True, capture_name="c")
    inward.sync()
    source.execute("BEGIN; ALTER SCHEMA a RENAME TO undone; ROLLBACK; CREATE SCHEMA undone")
    source.execute(f"ALTER SCHEMA a RENAME TO b; {new_table('b.at_once')} CREATE VIEW b.v AS TABLE b.at_once")
    source.run('ALTER SCHEMA b RENAME TO "C c"', new_table('"C c".later'), new_table("undone.t"))
    tables = ['"C c".at_once', '"C c".later', '"C c".v']
    inward.assert_in_sync(*tables)
    assert destination.value("""SELECT nextval('"C c".later_id_seq')""") > 1

    destination.call("capture_adm.stop_capture", "c")
    source.execute(new_table('"C c".in_gap'))
    destination.call("streams_adm.resync_destination", inward.LINK)
    inward.sync()
    source.run(new_table('"C c".after_gap'), 'INSERT INTO "C c".in_gap DEFAULT VALUES')
    inward.assert_in_sync(*tables, '"C c".in_gap', '"C c".after_gap')
    assert destination.value("SELECT status FROM dba_streams_status") == "OK"

    source.run('DROP SCHEMA "C c" CASCADE', 'CREATE SCHEMA "C c"', new_table('"C c".other'))
    inward.sync()
    assert destination.rows("SELECT to_regnamespace('undone'), to_regnamespace('\"C c\"')") == [(None, None)]

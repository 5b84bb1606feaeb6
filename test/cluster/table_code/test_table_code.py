"""A table's own code runs under the database's settings, and values travel under fixed ones."""

import psycopg
import pytest

from harness import Database, Sandbox, Session, Stream, assert_same_contents
from harness.backlog import MANY_WORKERS, backlog, commit_each, messages_by_servers, set_apply_parameters
from harness.one_call import OneCall
from harness.samples import KV

TOKYO = "SET timezone = 'Asia/Tokyo'"
DAY = "CREATE FUNCTION day(timestamptz) RETURNS date IMMUTABLE LANGUAGE plpgsql AS 'BEGIN RETURN $1::date; END';"
VISITS = f"""{DAY}
    CREATE TABLE visits (id int PRIMARY KEY, at timestamptz, d date GENERATED ALWAYS AS (day(at)) STORED);
    CREATE INDEX visits_day ON visits (day(at));"""
# It is still the first of January in UTC.
EARLY = "'2024-01-02 01:00+09'"


def set_defaults(database: Database, *settings: str) -> None:
    for setting in settings:
        database.execute(f'ALTER DATABASE "{database.name}" SET {setting}')


def in_tokyo(*databases: Database) -> None:
    for database in databases:
        set_defaults(database, "timezone = 'Asia/Tokyo'")
        database.execute(TOKYO)


def check_indexes(database: Session) -> None:
    database.execute("""
        CREATE EXTENSION IF NOT EXISTS amcheck;
        SELECT bt_index_check(oid, true) FROM pg_class
        WHERE relnamespace = 'public'::regnamespace AND relkind = 'i' AND relam = 403""")


def findings(database: Session, text: str) -> list[tuple[str, str]]:
    return database.rows("SELECT finding, advice FROM streams_adm.health_check() WHERE strpos(finding, %s) > 0", text)


@pytest.mark.core
def test_copy_and_stream_use_the_databases_zone(source: Database, destination: Database) -> None:
    in_tokyo(source, destination)
    source.execute(f"""{VISITS}
        CREATE INDEX visits_second ON visits (id) WHERE day(at) = '2024-01-02';
        CREATE DOMAIN morning timestamptz CHECK (extract(hour FROM VALUE) < 12);
        CREATE TABLE checked (id int PRIMARY KEY, at timestamptz, d date, one morning, many morning[],
                              CHECK (at::date = d));
        CREATE TABLE days (id int, at timestamptz) PARTITION BY LIST (day(at));
        CREATE TABLE second PARTITION OF days FOR VALUES IN ('2024-01-02');""")

    def insert(key: int) -> None:
        source.execute(f"""
            INSERT INTO visits VALUES ({key}, {EARLY}); INSERT INTO days VALUES ({key}, {EARLY});
            INSERT INTO checked VALUES ({key}, {EARLY}, '2024-01-02', {EARLY}, ARRAY[{EARLY}::morning])""")

    insert(1)
    stream = OneCall(source, destination)
    stream.maintain("schemas", "public")
    stream.sync()
    insert(2)
    for table in ("visits", "checked", "days"):
        source.execute(f"UPDATE {table} SET id = 3 WHERE id = 2")
    insert(2)
    stream.assert_in_sync()
    check_indexes(destination)
    source.call("streams_adm.resync_table", "visits", stream.LINK)
    stream.assert_in_sync()
    check_indexes(destination)


def test_code_finds_names_on_the_databases_path(source: Database, destination: Database) -> None:
    source.execute("""
        CREATE EXTENSION earthdistance CASCADE; CREATE EXTENSION unaccent; CREATE EXTENSION citext;
        CREATE FUNCTION bare(text) RETURNS text IMMUTABLE LANGUAGE plpgsql AS 'BEGIN RETURN unaccent($1); END';
        CREATE FUNCTION inlined(text) RETURNS text IMMUTABLE LANGUAGE sql AS 'SELECT bare($1)';
        CREATE FUNCTION is_a(citext) RETURNS boolean IMMUTABLE LANGUAGE plpgsql AS $$BEGIN RETURN $1 = 'a'; END$$;
        CREATE TABLE places (id int PRIMARY KEY, lat float8, lon float8, name text CHECK (bare(name) <> ''),
                             tag citext, is_a boolean GENERATED ALWAYS AS (is_a(tag)) STORED,
                             key text GENERATED ALWAYS AS (inlined(name)) STORED);
        CREATE INDEX ON places USING gist (ll_to_earth(lat, lon));
        CREATE INDEX ON places (bare(name));
        CREATE TABLE parts (id int PRIMARY KEY, name text) PARTITION BY RANGE (id);
        CREATE TABLE all_parts PARTITION OF parts DEFAULT;
        CREATE INDEX ON all_parts (inlined(name));""")

    def insert(key: int) -> None:
        source.execute(f"INSERT INTO places VALUES ({key}, 1, 2, 'é', 'A'); INSERT INTO parts VALUES ({key}, 'é')")

    insert(1)
    stream = OneCall(source, destination)
    stream.maintain("global", include_ddl=True)
    stream.assert_in_sync()
    insert(2)
    stream.assert_in_sync()
    source.execute("TRUNCATE places, parts")
    insert(3)
    stream.assert_in_sync()
    source.call("streams_adm.resync_table", "places", stream.LINK)
    stream.assert_in_sync()

    destination.execute("UPDATE places SET tag = 'b'")
    source.call("comparison.create_comparison", "c", "public", "places", stream.LINK)
    scan = source.rows("SELECT * FROM comparison.compare('c', perform_row_dif => true)")[0][1]
    source.call("comparison.converge", "c", scan)
    stream.assert_in_sync()
    # amcheck has a search_path of its own.
    destination.execute("ALTER FUNCTION bare SET search_path = public; ALTER FUNCTION inlined SET search_path = public")
    check_indexes(destination)


def test_retry_and_handlers_use_the_databases_settings_not_the_callers(stream: Stream) -> None:
    source, destination = stream.source, stream.destination
    in_tokyo(source, destination)
    stream.replicate(VISITS, f"""{VISITS}
        ALTER TABLE visits ADD CONSTRAINT small CHECK (id < 2), ADD seen timestamp DEFAULT now();
        CREATE TABLE history (LIKE visits INCLUDING ALL EXCLUDING CONSTRAINTS);
        CREATE FUNCTION keep(lcr streams.lcr) RETURNS void LANGUAGE plpgsql AS $$ BEGIN
            PERFORM streams.execute_lcr(lcr);
            INSERT INTO public.history VALUES (1, (lcr.new_values ->> 'at')::timestamptz);
        END $$""")
    source.run(f"INSERT INTO visits VALUES (1, {EARLY})", f"INSERT INTO visits VALUES (2, {EARLY})")
    stream.wait_for_queued_error()
    destination.execute("ALTER TABLE visits DROP CONSTRAINT small")
    with destination.session() as caller:
        caller.execute("SET timezone = 'America/Lima'")
        caller.call("apply_adm.execute_all_errors")
        assert caller.value("SHOW timezone") == "America/Lima"
    destination.call("apply_adm.set_dml_handler", "visits", "TABLE", "INSERT", False, "keep")
    stream.start("apply")
    source.execute(f"INSERT INTO visits VALUES (3, {EARLY})")
    stream.assert_in_sync()
    assert destination.value("SELECT bool_and(now()::timestamp - seen BETWEEN '0' AND '30 min') FROM visits")
    assert destination.column("SELECT d::text FROM history") == ["2024-01-02"]
    check_indexes(destination)


@pytest.mark.parametrize("winner", ["LOCAL", "REMOTE"])
def test_converge_uses_the_databases_settings(source: Database, destination: Database, winner: str) -> None:
    in_tokyo(source, destination)
    for database, hours in ((source, (0, 1)), (destination, (1, 2))):
        set_defaults(database, "datestyle = 'SQL, DMY'")
        database.execute(f"""{DAY}
            CREATE TABLE t (at timestamptz PRIMARY KEY, v int, d date GENERATED ALWAYS AS (day(at)) STORED);
            CREATE INDEX ON t (day(at), v)""")
        for hour in hours:
            database.execute(f"INSERT INTO t VALUES ({EARLY}::timestamptz + '{hour} h', {hours[0]})")
    source.call("streams_adm.create_database_link", "far", destination.conninfo)
    source.call("comparison.create_comparison", "c", "public", "t", "far")
    scan = source.rows("SELECT * FROM comparison.compare('c', perform_row_dif => true)")[0][1]
    source.call("comparison.converge", "c", scan, winner)
    assert_same_contents(source, destination, ["t"])
    check_indexes(source)
    check_indexes(destination)


def test_values_and_our_own_text_do_not_depend_on_those_settings(source: Database, destination: Database) -> None:
    for database in (source, destination):
        set_defaults(database, "standard_conforming_strings = off", "array_nulls = off", "xmloption = document",
                     "datestyle = 'SQL, DMY'", "intervalstyle = sql_standard", "extra_float_digits = -3",
                     "transform_null_equals = on", "quote_all_identifiers = on", "bytea_output = escape")
        database.execute("SET standard_conforming_strings = off; SET escape_string_warning = off")
    source.execute(r"""
        CREATE FUNCTION escaped(int) RETURNS text IMMUTABLE LANGUAGE plpgsql AS $$BEGIN RETURN 'a\nb'; END$$;
        CREATE FUNCTION any_value(anyelement) RETURNS boolean IMMUTABLE LANGUAGE plpgsql AS 'BEGIN RETURN true; END';
        CREATE DOMAIN word text CHECK (any_value(VALUE));
        CREATE TYPE pair AS (at date, span interval, ratio float8, page xml, name word);
        CREATE TABLE t (id int PRIMARY KEY, p pair, words word[], slash text DEFAULT E'\\n',
                        e text GENERATED ALWAYS AS (escaped(id)) STORED);
        CREATE INDEX ON t (escaped(id))""")
    insert = "INSERT INTO t VALUES (%s, ('2024-01-02', '-1 day 2 hours', pi(), 'text', 'a'), ARRAY[NULL, 'b'])"
    source.execute(insert, 1)
    stream = OneCall(source, destination)
    stream.maintain("schemas", "public")
    stream.sync()
    source.execute(insert, 2)
    stream.assert_in_sync()
    assert destination.value("INSERT INTO t VALUES (3) RETURNING slash") == r"\n"
    check_indexes(destination)


@pytest.mark.slow
def test_servers_follow_the_servers_own_zone_and_its_reload(sandbox: Sandbox) -> None:
    tokyo = {"timezone": "Asia/Tokyo"}
    stream = sandbox.own_stream(tokyo, {**tokyo, **MANY_WORKERS})
    source, destination = stream.source, stream.destination
    # Workers log in as this role, but it is not the application.
    destination.execute("ALTER ROLE postgres SET timezone = 'America/Lima'")
    for database in (source, destination):
        database.execute(TOKYO)
    stream.replicate(VISITS + KV, f"{VISITS} {KV} ALTER TABLE kv ADD zone text DEFAULT current_setting('timezone')")
    set_apply_parameters(stream, parallelism=2)
    with backlog(stream):
        commit_each(stream, f"INSERT INTO visits SELECT n * 200 + i, {EARLY} FROM generate_series(0, 199) i", 600)
    stream.assert_in_sync()
    assert messages_by_servers(stream) > 0
    check_indexes(destination)

    destination.run("ALTER SYSTEM SET timezone = 'Europe/Oslo'", "SELECT pg_reload_conf()")
    destination.wait_for("SELECT streams_catalog.code_settings(0) ->> 'timezone' = 'Europe/Oslo'")
    source.execute("INSERT INTO kv VALUES (1, 1)")
    stream.sync()
    set_defaults(destination, "timezone = 'Africa/Accra'")
    source.execute("INSERT INTO kv VALUES (2, 2)")
    stream.sync()
    assert destination.column("SELECT zone FROM kv ORDER BY id") == ["Europe/Oslo", "Africa/Accra"]


def test_path_has_no_schema_that_lesser_roles_can_fill(sandbox: Sandbox) -> None:
    stream = sandbox.own_stream()
    destination = stream.destination
    stream.replicate(KV, f"""{KV}
        CREATE ROLE keeper; CREATE ROLE deputy IN ROLE keeper; CREATE ROLE guest;
        CREATE SCHEMA keeper AUTHORIZATION keeper; CREATE SCHEMA "Tools"; CREATE SCHEMA guest AUTHORIZATION guest;
        GRANT USAGE ON SCHEMA "Tools", guest TO keeper; GRANT CREATE ON SCHEMA "Tools" TO deputy;
        ALTER ROLE keeper SET search_path = pg_temp, "$user", "Tools", missing;
        CREATE FUNCTION path() RETURNS text LANGUAGE sql RETURN current_setting('search_path');
        ALTER TABLE kv ADD path text DEFAULT path(), OWNER TO keeper""")

    def path_after(*statements: str) -> str:
        destination.run(*statements)
        stream.source.execute("INSERT INTO kv SELECT count(*), 0 FROM kv")
        stream.sync()
        return str(destination.value("SELECT path FROM kv ORDER BY id DESC LIMIT 1"))

    whole = 'pg_catalog, keeper, "Tools", public, pg_temp'
    assert path_after() == whole
    assert not findings(destination, "search_path")
    assert path_after('GRANT CREATE ON SCHEMA "Tools" TO guest', "GRANT CREATE ON SCHEMA public TO PUBLIC",
                      'ALTER ROLE keeper SET search_path = guest, "$user", "Tools"') == "pg_catalog, keeper, pg_temp"
    # An empty schema has nothing that the code could miss.
    destination.execute('CREATE DOMAIN "Tools".code int')
    found = findings(destination, "search_path")
    assert len(found) == 2 and all("public.kv" in finding for finding, _ in found)
    assert path_after(*(advice for _, advice in found)) == whole
    assert not findings(destination, "search_path")


def test_differing_settings_are_reported_for_tables_with_such_code(source: Database, destination: Database) -> None:
    in_tokyo(source)
    set_defaults(source, "search_path = tools, public")
    set_defaults(destination, "timezone = 'UTC'")
    destination.execute("GRANT CREATE ON SCHEMA public TO PUBLIC; CREATE TABLE own ()")
    source.execute(f"""{VISITS} INSERT INTO visits VALUES (1, {EARLY});
                       CREATE TABLE plain (id serial PRIMARY KEY, v text CHECK (v <> ''), at date DEFAULT now());
                       CREATE INDEX ON plain (lower(v))""")
    stream = OneCall(source, destination)
    stream.maintain("tables", "plain")
    stream.sync()
    assert not [notice for notice in source.notices if "timezone" in notice] + findings(source, "timezone")

    destination.execute(DAY)
    stream.maintain("tables", "visits")
    for text in ("timezone", "search_path is", "schema public"):
        assert any(text in notice and "public.visits" in notice for notice in source.notices), text
    stream.sync()
    ((finding, advice),) = findings(source, "timezone")
    assert "Asia/Tokyo" in finding and "UTC" in finding and findings(source, "search_path is")

    with pytest.raises(psycopg.errors.SyntaxError):
        source.execute(advice)
    in_tokyo(destination)
    set_defaults(destination, "search_path = tools, public")
    source.execute(advice.replace(":is_set_at_destination", "true"))
    stream.assert_in_sync()
    check_indexes(destination)
    assert not findings(source, "timezone") + findings(source, "search_path is")


def test_a_differing_locale_is_reported_for_generated_text(source: Database, destination: Database) -> None:
    name = f"{destination.name}_locale"
    locale = "C" if source.value("SELECT lower('É') = 'é'") else "C.utf8"
    destination.execute(f"CREATE DATABASE {name} TEMPLATE template0 ENCODING 'UTF8' LOCALE '{locale}'")
    source.execute("""CREATE TABLE folded (name text, g text GENERATED ALWAYS AS (lower(name)) STORED);
                      CREATE TABLE doubled (n int, g int GENERATED ALWAYS AS (2 * n) STORED)""")
    other = Database(destination.server, name)
    with other:
        other.execute("CREATE EXTENSION pg_streams")
        stream = OneCall(source, other)
        stream.maintain("schemas", "public")
        stream.sync()
        [(finding, _)] = findings(source, "database's locale")
        assert "table public.folded may" in finding
        source.call("streams_adm.remove_destination", stream.LINK)
    other.drop()

"""DDL that changes a table's rows without WAL leaves the table out of step, and resync_table mends it."""

import pytest

from harness import Database, Sandbox, Stream, assert_same_contents, wait_until
from harness.one_call import OneCall
from harness.psql import run_psql

STATUS = "SELECT status FROM dba_streams_status"
PARTED = """CREATE TABLE {0} (id int PRIMARY KEY, v int) PARTITION BY RANGE (id);
            CREATE TABLE {0}_low PARTITION OF {0} FOR VALUES FROM (0) TO (10);
            CREATE TABLE {0}_high PARTITION OF {0} FOR VALUES FROM (10) TO (20);
            INSERT INTO {0} VALUES (1, 1), (11, 11);"""


@pytest.fixture
def call(source: Database, destination: Database) -> OneCall:
    return OneCall(source, destination)


def filled(*tables: str, first: int = 1) -> str:
    return "".join(f"""CREATE TABLE {table} (id int PRIMARY KEY, v int, w int);
                       INSERT INTO {table} VALUES ({first}, 10, 20), ({first + 1}, 30, 40);""" for table in tables)


def findings(database: Database, text: str) -> dict[str, str]:
    """The advice for each table that has such a finding."""
    return dict(database.rows("""SELECT substr(component, 7), advice FROM streams_adm.health_check()
                                 WHERE strpos(finding, %s) > 0""", text))


def assert_out_of_step(call: OneCall, *tables: str) -> None:
    assert "is out of step" in call.sync_refusal()
    for database in (call.source, call.destination):
        assert set(findings(database, "is out of step")) == {t if "." in t else f"public.{t}" for t in tables}
        assert database.value(STATUS) == "FAILED"


def mend(call: OneCall) -> None:
    """Follow the source's advice."""
    run_psql(call.source, "\n".join(findings(call.source, "is out of step").values()))
    call.sync()
    assert findings(call.source, "is out of step") == {}
    call.source.wait_for(f"SELECT ({STATUS}) = 'OK'")


@pytest.mark.core
def test_tables_that_are_replaced_are_held_until_resync_while_the_others_flow(call: OneCall) -> None:
    source = call.source
    source.execute(filled("flows", "logged", "again", "a", "moved", '"Odd\'s"') + filled("b", first=5)
                   + PARTED.format("p") + "CREATE SCHEMA aside;"
                   + filled("aside.moved", "aside.fresh", "aside.part", first=21))
    call.maintain("schemas", "public")
    call.sync()
    call.destination.execute("CREATE TABLE p_rest PARTITION OF p DEFAULT")
    source.run(
        "ALTER TABLE logged SET UNLOGGED", "INSERT INTO logged VALUES (3)", "ALTER TABLE logged SET LOGGED",
        "DROP TABLE again", filled("again"),
        'BEGIN; DROP TABLE "Odd\'s"; CREATE TABLE "Odd\'s" AS TABLE flows; COMMIT',
        "ALTER TABLE a RENAME TO t; ALTER TABLE b RENAME TO a; ALTER TABLE t RENAME TO b",
        "DROP TABLE moved; ALTER TABLE aside.moved SET SCHEMA public; ALTER TABLE aside.fresh SET SCHEMA public",
        "ALTER TABLE aside.part DROP w; ALTER TABLE p ATTACH PARTITION aside.part FOR VALUES FROM (20) TO (30)",
        "INSERT INTO a VALUES (1); INSERT INTO fresh VALUES (1); INSERT INTO flows VALUES (3); UPDATE p SET v = 0")
    assert_out_of_step(call, "logged", "again", '"Odd\'s"', "a", "b", "moved", "fresh", "p")
    assert_same_contents(source, call.destination, ["flows"])
    mend(call)
    source.execute("UPDATE a SET v = 7; UPDATE p SET v = 7")
    call.assert_in_sync()


@pytest.mark.slow
def test_values_that_ddl_changes_are_reported(call: OneCall) -> None:
    source, destination = call.source, call.destination
    source.execute(filled("converted", "stamped", "random", "other_default", "readded", "swapped") + PARTED.format("p")
                   + """CREATE TYPE side AS ENUM ('left', 'right'); CREATE DOMAIN sides AS side[];
                        CREATE TABLE labelled (id int PRIMARY KEY, s sides); INSERT INTO labelled VALUES (1, '{left}');
                        CREATE TYPE pair AS (x int, y int);
                        CREATE TABLE paired (id int PRIMARY KEY, p pair); INSERT INTO paired VALUES (1, (1, 2))""")
    call.maintain("global")
    call.sync()
    destination.execute("ALTER TABLE random ADD r float8; ALTER TABLE other_default ADD n int DEFAULT 1")
    source.run(
        "ALTER TABLE converted ALTER v TYPE int USING v * 100", "ALTER TABLE p ALTER v TYPE int USING -v",
        "ALTER TABLE stamped ADD at timestamptz DEFAULT now()", "ALTER TABLE random ADD r float8 DEFAULT random()",
        "ALTER TABLE other_default ADD n int DEFAULT 2", "ALTER TABLE readded DROP v", "ALTER TABLE readded ADD v int",
        "ALTER TABLE swapped RENAME v TO x; ALTER TABLE swapped RENAME w TO v; ALTER TABLE swapped RENAME x TO w",
        "ALTER TYPE side RENAME VALUE 'left' TO 'x'", "ALTER TYPE side RENAME VALUE 'right' TO 'left'",
        "ALTER TYPE side RENAME VALUE 'x' TO 'right'", "ALTER TYPE pair DROP ATTRIBUTE y, ADD ATTRIBUTE y int")
    call.sync_refusal()
    destination.execute("ALTER TABLE stamped ADD at timestamptz DEFAULT now()")
    assert_out_of_step(call, "converted", "p", "stamped", "random", "other_default", "readded", "swapped", "labelled",
                       "paired")
    mend(call)
    call.assert_in_sync()


def test_the_same_ddl_at_both_ends_in_either_order_needs_no_resync(call: OneCall) -> None:
    source, destination = call.source, call.destination
    source.execute(filled("t", "renamed", "again") + PARTED.format("p") + """
        CREATE TYPE side AS ENUM ('a', 'b'); ALTER TABLE t ADD s side DEFAULT 'a', ADD n numeric DEFAULT 1.55""")
    call.maintain("global")
    call.sync()
    destination_first = """
        ALTER TABLE t ADD first timestamptz DEFAULT '2024-01-02 03:04+09'; ALTER TABLE t ALTER v TYPE bigint;
        ALTER TABLE t RENAME w TO x; ALTER TABLE renamed RENAME TO second; ALTER TYPE side RENAME VALUE 'a' TO 'c';
        DROP TABLE again; CREATE TABLE again (id int PRIMARY KEY); ALTER TABLE p_low RENAME TO p_first;
        CREATE TABLE p_next (LIKE p); ALTER TABLE p ATTACH PARTITION p_next FOR VALUES FROM (20) TO (30)"""
    destination.execute(destination_first)
    source.run("SET timezone = 'Asia/Tokyo'", destination_first, "RESET timezone", "INSERT INTO again VALUES (1)")
    call.assert_in_sync()
    source_first = """
        ALTER TABLE t ALTER n TYPE numeric(5, 1);
        ALTER TABLE t ADD later text DEFAULT 'x';
        ALTER TABLE second RENAME TO third; ALTER TYPE side RENAME VALUE 'c' TO 'd'"""
    source.execute(source_first)
    assert_out_of_step(call, "t", "third")
    destination.execute(source_first)
    source.execute("UPDATE t SET v = 0; UPDATE third SET v = 0")
    call.assert_in_sync()
    assert findings(source, "keeps rows") == {}


def test_schemas_that_swap_names(call: OneCall) -> None:
    call.source.execute("CREATE SCHEMA live; CREATE SCHEMA next;" + filled("live.t") + filled("next.t", first=7))
    call.maintain("schemas", "live")
    call.sync()
    call.source.run("ALTER SCHEMA live RENAME TO retired; ALTER SCHEMA next RENAME TO live", "UPDATE live.t SET v = 0")
    assert_out_of_step(call, "live.t")
    mend(call)
    call.assert_in_sync("live.t")


def test_an_instantiation_scn_releases_the_held_changes(stream: Stream) -> None:
    stream.replicate(filled("t"))
    stream.source.run("ALTER TABLE t ALTER v TYPE int USING v + 1", "UPDATE t SET w = 0 WHERE id = 1")
    assert "public.t" in stream.source.refusal("SELECT streams_adm.wait_for_sync()")
    stream.destination.execute("ALTER TABLE t ALTER v TYPE int USING v + 1")
    advice = findings(stream.destination, "is out of step")["public.t"]
    run_psql(stream.destination, "\\set is_equal true\n" + advice)
    stream.source.execute("UPDATE t SET w = 1 WHERE id = 2")
    stream.assert_in_sync()


@pytest.mark.parametrize("include_ddl", [False, True])
def test_an_unlogged_table_is_out_of_step_until_the_advice_is_followed(call: OneCall, include_ddl: bool) -> None:
    source = call.source
    source.execute(filled("t") + PARTED.format("p"))
    call.maintain("global", include_ddl=include_ddl)
    call.sync()
    source.run("ALTER TABLE t SET UNLOGGED", "INSERT INTO t VALUES (3)", "CREATE UNLOGGED TABLE scratch (id int)",
               "CREATE UNLOGGED TABLE p_rest PARTITION OF p DEFAULT; INSERT INTO p VALUES (99)")
    if not include_ddl:
        call.destination.execute("CREATE TABLE p_rest PARTITION OF p DEFAULT")
    assert_out_of_step(call, "t", "p")
    source.execute("INSERT INTO scratch VALUES (1)")
    run_psql(source, "\n".join(findings(source, "is unlogged").values()))
    call.assert_in_sync()


def test_a_copy_that_overtakes_set_logged_settles_the_table(call: OneCall) -> None:
    source = call.source
    source.execute(filled("t"))
    call.maintain("global")
    call.sync()
    source.execute("ALTER TABLE t SET UNLOGGED")
    assert_out_of_step(call, "t")
    call.destination.execute("SELECT apply_adm.stop_apply(apply_name) FROM dba_apply")
    source.run("ALTER TABLE t SET LOGGED", "SELECT streams_adm.resync_table('t', 'east')")
    call.wait_for_status("t", "DONE")
    call.destination.execute("SELECT apply_adm.start_apply(apply_name) FROM dba_apply")
    call.assert_in_sync()


def test_rows_that_the_source_sheds_stay_and_are_reported(call: OneCall) -> None:
    source, destination = call.source, call.destination
    source.execute(PARTED.format("p") + PARTED.format("old") + filled("gone", "left_rule") + "CREATE SCHEMA aside")
    call.maintain("schemas", "public")
    call.sync()
    for statement in ("ALTER TABLE p DETACH PARTITION p_low CONCURRENTLY", "DROP TABLE old_low", "DROP TABLE gone",
                      "ALTER TABLE left_rule SET SCHEMA aside"):
        source.notices.clear()
        source.execute(statement)
        assert [notice for notice in source.notices if notice.startswith("WARNING")], statement
    source.run("TRUNCATE p", "INSERT INTO p_low VALUES (2, 2)")
    call.assert_in_sync("p_low", "p_high")
    for database in (source, destination):
        assert set(findings(database, "keeps rows")) == {"public.p", "public.old", "public.gone", "public.left_rule"}

    # Replacing the parent's rows empties what is still its partition there.
    source.call("streams_adm.resync_table", "p", call.LINK)
    assert_out_of_step(call, "p_low")
    destination.execute("ALTER TABLE p DETACH PARTITION p_low")
    mend(call)
    run_psql(destination, "\\set is_unwanted true\n" + "\n".join(findings(destination, "keeps rows").values()))
    assert findings(source, "keeps rows") == {}
    call.assert_in_sync("p", "p_low", "old")


def test_truncating_a_default_partition_spares_what_the_source_detached(stream: Stream) -> None:
    stream.replicate(PARTED.format("p") + "CREATE TABLE p_rest PARTITION OF p DEFAULT")
    stream.source.run("ALTER TABLE p DETACH PARTITION p_low", "TRUNCATE p")
    assert "public.p_low" in stream.wait_for_queued_error()["error_message"]
    stream.destination.execute("ALTER TABLE p DETACH PARTITION p_low")
    stream.retry_errors()
    stream.assert_in_sync("p", "p_low")


def test_tables_that_come_under_a_ddl_rule(call: OneCall) -> None:
    source = call.source
    source.execute(PARTED.format("p") + filled("t") + "CREATE SCHEMA aside;"
                   + filled("aside.u", "aside.part", first=21))
    call.maintain("schemas", "public", include_ddl=True)
    call.sync()
    call.destination.execute("CREATE SCHEMA aside")
    source.run("CREATE TABLE aside.empty (LIKE p);"
               "ALTER TABLE p ATTACH PARTITION aside.empty FOR VALUES FROM (30) TO (40)",
               "INSERT INTO p VALUES (31, 31); ALTER TABLE t RENAME TO s; ALTER TABLE s ALTER v TYPE int USING v + 1")
    call.assert_in_sync("p", "s")
    source.run("ALTER TABLE aside.u SET SCHEMA public", "ALTER TABLE u ADD n int DEFAULT 1", "UPDATE u SET v = 0",
               "ALTER TABLE aside.part DROP w; ALTER TABLE p ATTACH PARTITION aside.part FOR VALUES FROM (20) TO (30)",
               "CREATE TABLE p_rest PARTITION OF p DEFAULT; INSERT INTO p VALUES (99, 99)")
    assert_out_of_step(call, "u", "p")
    mend(call)
    call.assert_in_sync("p", "s", "u")


def test_each_destination_is_judged_by_what_it_gets(sandbox: Sandbox, call: OneCall) -> None:
    source = call.source
    source.execute(filled("t", "other"))
    call.maintain("tables", "t", include_ddl=True)
    west, north = sandbox.database("destination"), sandbox.database("destination")
    for link, database, table in (("west", west, "t"), ("north", north, "other")):
        source.call("streams_adm.create_database_link", link, database.conninfo)
        source.call("streams_adm.maintain_tables", table, destination_database=link)
    source.call("streams_adm.wait_for_sync")
    source.execute("ALTER TABLE t ALTER v TYPE int USING v + 1")
    call.assert_in_sync("t")
    source.call("streams_adm.wait_for_sync", "north")
    assert "is out of step" in source.refusal("SELECT streams_adm.wait_for_sync('west')")
    run_psql(source, wait_until(lambda: findings(source, "is out of step"), "the finding")["public.t"])
    source.call("streams_adm.wait_for_sync")
    assert_same_contents(source, west, ["t"])


def test_ddl_whose_outcome_looks_the_same_here_is_still_noticed(call: OneCall) -> None:
    source = call.source
    source.execute(filled("added") + """
        CREATE TABLE rounded (id int PRIMARY KEY, v numeric(10, 4)); INSERT INTO rounded VALUES (1, 1.2345);
        CREATE TABLE trimmed (id int PRIMARY KEY, v text); INSERT INTO trimmed VALUES (1, 'x  ')""")
    call.maintain("schemas", "public")
    call.sync()
    call.destination.execute("ALTER TABLE added ADD note text; UPDATE added SET note = 'own'")
    source.run("ALTER TABLE added ADD note text",
               "ALTER TABLE rounded ALTER v TYPE numeric(10, 1)", "ALTER TABLE rounded ALTER v TYPE numeric(10, 4)",
               "ALTER TABLE trimmed ALTER v TYPE bpchar", "ALTER TABLE trimmed ALTER v TYPE text")
    assert_out_of_step(call, "added", "rounded", "trimmed")
    mend(call)
    call.assert_in_sync()


def test_ddl_under_stricter_isolation(call: OneCall) -> None:
    source = call.source
    source.execute(filled("t"))
    call.maintain("schemas", "public")
    call.sync()
    source.execute("VACUUM ANALYZE")
    with source.session() as first, source.session() as second:
        first.run("BEGIN ISOLATION LEVEL REPEATABLE READ", "SELECT 1")
        second.execute("CREATE TYPE mood AS ENUM ('calm')")
        first.run("ALTER TABLE t ADD m mood", "COMMIT")
        for number, session in enumerate([first, second]):
            session.run("BEGIN ISOLATION LEVEL SERIALIZABLE", f"CREATE TABLE new_{number} (id int PRIMARY KEY)")
        first.execute("COMMIT")
        second.execute("COMMIT")
    call.destination.execute("CREATE TYPE mood AS ENUM ('calm'); ALTER TABLE t ADD m mood")
    call.assert_in_sync("t")

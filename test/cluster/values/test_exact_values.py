"""Values that their type's own text or binary form would change arrive exactly, or are refused by name."""

import os
import subprocess
import tempfile
from typing import Iterator

import pytest

from harness import Cluster, Database, Sandbox, Stream
from harness.installation import MAJOR, NEWEST_MAJOR
from harness.one_call import OneCall
from harness.remote import Outward

INFINITE_SINCE_17 = "178956970 years 7 mons 2147483647 days 9223372036854775807 microseconds"


@pytest.fixture
def call(sandbox: Sandbox, source: Database, destination: Database) -> OneCall:
    return (Outward if sandbox.is_remote else OneCall)(source, destination)


def assert_same(call: OneCall, query: str) -> None:
    call.sync()
    assert call.destination.rows(query) == call.source.rows(query) != []


@pytest.mark.core
@pytest.mark.both_writers
def test_xml_and_tsquery_keep_what_their_text_hides(call: OneCall) -> None:
    row = """INSERT INTO t SELECT %s, x, ARRAY[x, NULL], ROW(x, q)::pair, q
             FROM (VALUES ('<?xml version="1.0" encoding="UTF-8"?>\n<a>"é"</a>'::xml,
                           $$a & (b:*AB & !(c | ('d''\\\\' | e <2> (f <-> g))))$$::tsquery), ('', '')) AS v (x, q)"""
    call.source.run("CREATE TYPE pair AS (x xml, q tsquery)",
                    "CREATE TABLE t (n int, x xml, a xml[], p pair, q tsquery)")
    call.source.execute(row, 1)
    call.maintain("global")
    call.sync()
    call.source.execute(row, 2)
    call.source.execute("UPDATE t SET n = n + 10")
    assert_same(call, "SELECT n, x::text, a[1]::text, (p).x::text, tsquerysend((p).q), tsquerysend(q) "
                      "FROM t ORDER BY 1, 2")


@pytest.mark.core
def test_references_to_overloaded_and_dropped_objects(call: OneCall) -> None:
    call.destination.execute("CREATE TABLE shifts_oids (); DROP TABLE shifts_oids")
    call.source.execute("""
        CREATE FUNCTION f(int) RETURNS int RETURN 1; CREATE FUNCTION f(text) RETURNS int RETURN 2;
        CREATE DOMAIN routine AS regproc; CREATE TYPE step AS (what routine, how regoper[]);
        CREATE TABLE calls (n int, p regproc, steps step[]);
        CREATE TABLE registry (k regclass PRIMARY KEY, n int); CREATE TABLE a (); CREATE TABLE "b 1" ();
        INSERT INTO registry VALUES ('a', 1), ('"b 1"', 2), ('registry', 3);
        CREATE TYPE mood AS ENUM (); CREATE SCHEMA s; CREATE FUNCTION g(mood) RETURNS int RETURN 3;
        CREATE TABLE others (n int, t regtype, s regnamespace[], p regprocedure, r routine);
        INSERT INTO others VALUES (1, 'mood', '{s}', 'g(mood)', 'g')""")
    row = """INSERT INTO calls VALUES (%s, 'f(text)'::regprocedure,
             ARRAY[ROW('abs(int8)'::regprocedure::regproc, ARRAY['+(int,int)'::regoperator::regoper])::step])"""
    call.source.execute(row, 1)
    call.maintain("global", include_ddl=True)
    call.sync()
    call.source.execute(row, 2)
    assert_same(call, """SELECT n, p::regprocedure::text, steps[1].what::regprocedure::text,
                                steps[1].how[1]::regoperator::text FROM calls ORDER BY n""")

    call.source.run('DROP TABLE a, "b 1"', "CREATE TABLE a ()", "INSERT INTO registry VALUES ('a', 4)", "DROP TABLE a",
                    "CREATE TABLE a ()", "INSERT INTO registry VALUES ('a', 5)", "UPDATE registry SET n = n * 10",
                    "DELETE FROM registry WHERE n = 10", "DROP TYPE mood CASCADE; DROP SCHEMA s",
                    "UPDATE others SET n = 2")
    assert_same(call, "SELECT n, relname FROM registry LEFT JOIN pg_class ON oid = k ORDER BY n")
    call.source.run("DELETE FROM registry WHERE n IN (20, 40)", "DELETE FROM others")
    call.assert_in_sync("registry", "others")


def test_references_in_a_stream_without_ddl(stream: Stream) -> None:
    stream.create_tables("CREATE TABLE registry (k regclass PRIMARY KEY); CREATE TABLE a ()")
    stream.set_up(["registry"])
    stream.source.run("INSERT INTO registry VALUES ('a'), ('registry')", "DROP TABLE a",
                      "DELETE FROM registry WHERE k <> 'registry'::regclass")
    stream.assert_in_sync()

    stream.destination.execute(
        "DO $$ BEGIN FOR i IN 1..5 LOOP EXECUTE format('CREATE TABLE t%s ()', i); END LOOP; END $$")
    taken = next(oid for oid in stream.destination.column("SELECT oid FROM pg_class WHERE relname ~ '^t[1-5]$'")
                 if not stream.source.value("SELECT true FROM pg_class WHERE oid = %s", oid))
    stream.source.execute("INSERT INTO registry VALUES (%s)", taken)
    assert f"regclass value {taken} names nothing at the source" in stream.wait_for_queued_error()["error_message"]


@pytest.mark.core
def test_old_values_under_a_domain_constraint_that_is_not_valid(call: OneCall) -> None:
    call.source.execute("""
        CREATE DOMAIN amount AS int CHECK (VALUE < 100); CREATE TYPE item AS (a amount);
        CREATE TABLE keyed (k amount PRIMARY KEY, a amount, many amount[], l item, n int);
        INSERT INTO keyed SELECT k, -1, '{-1}', '(-1)', 0 FROM generate_series(-3, -1) k;
        CREATE TABLE keyless AS TABLE keyed;
        ALTER DOMAIN amount ADD CONSTRAINT positive CHECK (VALUE > 0) NOT VALID""")
    call.maintain("global", include_ddl=True)
    call.assert_in_sync()
    for table in ("keyed", "keyless"):
        call.source.run(f"UPDATE {table} SET n = 1", f"UPDATE {table} SET a = 5, many = '{{5}}' WHERE k = -1",
                        f"DELETE FROM {table} WHERE k = -2", f"ALTER TABLE {table} ADD s serial")
    call.assert_in_sync()


@pytest.mark.parametrize("value", ["500, NULL", "1, '{(500)}'"])
def test_a_domains_valid_constraints_hold_for_new_values_only(stream: Stream, value: str) -> None:
    rest = """ALTER DOMAIN amount ADD CHECK (VALUE > 0) NOT VALID; CREATE TYPE item AS (a amount);
              CREATE TABLE t (id int PRIMARY KEY, n int, a amount, l item[])"""
    most = "CREATE OR REPLACE FUNCTION most() RETURNS int STABLE LANGUAGE plpgsql AS 'BEGIN RETURN {}; END'"
    stream.replicate(f"CREATE DOMAIN amount AS int; {rest}", f"""
        {most.format(100)}; CREATE DOMAIN amount AS int CONSTRAINT modest CHECK (VALUE < public.most()); {rest}""")
    stream.source.execute("INSERT INTO t VALUES (1, 0, 50, '{(50)}')")
    stream.sync()
    stream.destination.execute(most.format(10))
    stream.source.execute("UPDATE t SET n = 1")
    stream.assert_in_sync()
    stream.source.execute(f"INSERT INTO t VALUES (2, 0, {value})")
    assert 'violates check constraint "modest"' in stream.wait_for_queued_error()["error_message"]


@pytest.fixture
def whole_money(monkeypatch: pytest.MonkeyPatch) -> Iterator[str]:
    """A locale whose money has no fraction, for the servers that are started from here on."""
    with tempfile.TemporaryDirectory() as folder:
        os.chmod(folder, 0o755)
        subprocess.run(["localedef", "--inputfile=is_IS", "--charmap=ISO-8859-1", f"{folder}/is_IS"], check=True)
        monkeypatch.setenv("LOCPATH", folder)
        yield "is_IS"


def test_money_is_refused_until_both_ends_count_the_same_fraction(sandbox: Sandbox, whole_money: str) -> None:
    stream = sandbox.own_stream(source={"lc_monetary": whole_money})
    source, destination = stream.source, stream.destination
    stream.replicate("CREATE TYPE price AS (m money); CREATE TABLE t (id int PRIMARY KEY, m money, p price)")
    source.run("INSERT INTO t VALUES (1, 1234, NULL)", "INSERT INTO t VALUES (2, NULL, ROW(56))")
    assert "lc_monetary" in stream.wait_for_queued_error()["error_message"]

    source.execute("CREATE TABLE copied AS SELECT ROW(78)::price AS p")
    with destination.server.database() as other:
        other.call("streams_adm.set_global_name", "other")
        copy = OneCall(source, other)
        copy.maintain("tables", "copied")
        assert "lc_monetary" in copy.sync_refusal()
        source.call("streams_adm.remove_destination", copy.LINK, force=True)

    destination.execute(f"ALTER DATABASE {destination.name} SET lc_monetary = '{whole_money}'")
    destination.close()
    stream.retry_errors()
    stream.sync()
    assert destination.rows("SELECT coalesce(m, (p).m)::numeric FROM t ORDER BY id") == [(1234,), (56,)]


@pytest.mark.core
def test_the_greatest_interval_arrives_between_equal_versions(stream: Stream) -> None:
    stream.replicate("CREATE TABLE t (i interval, a interval[])")
    value = "infinity" if MAJOR >= 17 else INFINITE_SINCE_17
    stream.source.execute("INSERT INTO t SELECT i, ARRAY[i] FROM (SELECT %s::interval) AS v (i)", value)
    stream.assert_in_sync()


@pytest.mark.versions
@pytest.mark.skipif(MAJOR >= 17, reason="needs a server without infinite intervals")
@pytest.mark.parametrize("from_new, values", [
    (True, "'infinity', NULL"), (True, "NULL, '{-infinity}'"), (False, f"'{INFINITE_SINCE_17}', NULL")],
    ids=["infinite", "in_an_array", "finite"])
def test_infinite_intervals_are_refused_between_versions(sandbox: Sandbox, from_new: bool, values: str) -> None:
    with Cluster(major=NEWEST_MAJOR) as newest, newest.server("new").database() as new:
        stream = Stream(new, sandbox.database("destination")) if from_new else Stream(sandbox.database("source"), new)
        stream.replicate("CREATE TABLE t (i interval, a interval[])")
        stream.source.execute(f"INSERT INTO t VALUES ({values})")
        assert "infinite interval" in stream.wait_for_queued_error()["error_message"]


def test_a_value_that_its_column_would_round_is_refused(stream: Stream) -> None:
    cases = [("numeric", "numeric(5, 1)", "1.50", "1.55"), ("float8", "float4", "0.1", "0.123456789"),
             ("bigint", "float4", "100000000", "16777217"),
             ("timestamptz", "timestamptz(0)", "2024-01-02 03:04:05", "2024-01-02 03:04:05.5"),
             ("timestamp", "date", "2024-01-02", "2024-01-02 03:00"), ("numeric", "money", "1.5", "1.555"),
             ("numeric[]", "numeric(5, 1)[]", "{1.50}", "{1,1.55}"), ("text", "numeric(5, 1)", "1.5", "1.55")]
    stream.replicate(*("CREATE TABLE t (id serial PRIMARY KEY, %s)" % ", ".join(
        f"c{number} {case[side]}" for number, case in enumerate(cases)) for side in (0, 1)))
    for number, (own_type, _, exact, rounded) in enumerate(cases):
        stream.source.execute(f"INSERT INTO t (c{number}) VALUES ('{exact}')")
        stream.sync()
        stream.source.execute(f"INSERT INTO t (c{number}) VALUES ('{rounded}')")
        assert f'column "c{number}" would round' in stream.wait_for_queued_error()["error_message"]
        stream.destination.execute(f"ALTER TABLE t ALTER c{number} TYPE {own_type}")
        stream.retry_errors()
        stream.sync()
        assert stream.destination.value(f"SELECT c{number} = '{rounded}' FROM t ORDER BY id DESC LIMIT 1")

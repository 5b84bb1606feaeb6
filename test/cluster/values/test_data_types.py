"""Values of every kind arrive unchanged, and can identify a row."""

import pytest

from harness import Stream
from harness.samples import noise

pytestmark = [pytest.mark.both_captures, pytest.mark.both_writers]

USER_TYPES = """
    CREATE TYPE mood AS ENUM ({labels});
    CREATE TYPE reading AS (how mood, level int, notes text[]);
    CREATE DOMAIN positive AS int CHECK (VALUE > 0);
    CREATE DOMAIN moods AS mood[];
    CREATE TYPE span AS RANGE (subtype = float8);
    CREATE TABLE landmark ();
"""
# The destination's types get other OIDs, and its enum another order.
SOURCE_TYPES = USER_TYPES.format(labels="'sad', 'calm', 'glad'")
DESTINATION_TYPES = "CREATE TYPE filler AS ENUM ('x');" + USER_TYPES.format(labels="'glad', 'sad', 'calm'")

FAMILIES: dict[str, dict[str, list[str]]] = {
    "numbers": {
        "bool": ["t", "f"],
        "int2": ["-32768", "32767"],
        "int4": ["-2147483648", "2147483647"],
        "int8": ["-9223372036854775808", "9223372036854775807"],
        "float4": ["1e-45", "3.4028235e38", "NaN", "-Infinity"],
        "float8": ["0", "-0", "0.30000000000000004", "5e-324", "1.7976931348623157e308", "NaN"],
        "numeric": ["1.0", "1.000", "1e-60", "9" * 300, "NaN", "Infinity"],
        "numeric(7,2)": ["-99999.99", "0"],
        "money": ["-0.01", "1234567.89"],
    },
    "strings": {
        "text": ["", " ", "NULL", "\\N", "tab\tline\nquote'\"\\", "żółw 亀 🐢"],
        "varchar(3)": ["abc", "é "],
        "char(4)": ["a", "abcd"],
        '"char"': ["x", "\\351"],
        "name": ["", "n" * 63],
        "bytea": ["\\x", "\\x00", "\\xff00fe"],
        "bit(3)": ["101", "000"],
        "varbit": ["", "1" * 65],
    },
    "times": {
        "date": ["2031-02-03", "4713-01-01 BC", "infinity"],
        "time": ["00:00", "24:00", "01:02:03.000004"],
        "timetz": ["12:00+05:45", "06:15+00"],
        "timestamp": ["1999-12-31 23:59:59.999999", "-infinity"],
        "timestamptz": ["2031-02-03 04:05:06.789+13", "infinity"],
        "interval": ["1 day", "24 hours", "-1 year +2 days -00:00:00.000001"],
    },
    "documents": {
        "json": ['{"b": 1,  "b": 2}', "null", "[]"],
        "jsonb": ['{"a": [1.10, null, "é"]}', "null"],
        "jsonpath": ["$.a[*] ? (@ > 1)", "strict $"],
        "xml": ["<a b='c'>d</a>", "plain"],
        "tsvector": ["cat:1A dog:2,3", ""],
        "tsquery": ["cat & !dog", "a <-> b:*"],
    },
    "identifiers": {
        "uuid": ["00000000-0000-0000-0000-000000000000", "f81d4fae-7dec-11d0-a765-00a0c91e6bf6"],
        "inet": ["192.0.2.1/24", "2001:db8::1"],
        "cidr": ["192.0.2.0/24", "2001:db8::/32"],
        "macaddr8": ["00:00:5e:ef:10:00:00:01", "00:00:5e:00:53:01"],
        "pg_lsn": ["0/0", "FFFFFFFF/FFFFFFFF"],
        "tid": ["(0,1)", "(4294967295,65535)"],
        "oid": ["0", "4294967295"],
        "aclitem": ["postgres=r/postgres", "=w/postgres"],
    },
    "geometry": {
        "point": ["(0.1,0.2)", "(0.1,0.2000000001)"],
        "box": ["(0,0),(1,4)", "(0,0),(2,2)"],
        "path": ["[(0,0),(1,1)]", "((0,0),(2,2))"],
        "polygon": ["((0,0),(1,1),(1,0))", "((0,0))"],
        "circle": ["<(0,0),1>", "<(5,5),1>"],
        "line": ["{1,-1,0}", "{2,-2,0}"],
    },
    "containers": {
        "int[]": ["{}", "{1,NULL}", "{{1,2},{3,4}}", "[-2:-1]={7,8}"],
        "text[]": ['{"",NULL,"NULL","a,b"}', "{é}"],
        "json[]": ['{"{}"}', "{}"],
        "int4range": ["empty", "[1,5)", "(,)"],
        "tstzrange": ["[2031-02-03 00:00+00,infinity]", "empty"],
        "nummultirange": ["{}", "{[1.5,2),(3,)}"],
    },
    "user_types": {
        "mood": ["sad", "glad"],
        "mood[]": ["{calm,NULL,sad}", "{}"],
        "reading": ['(glad,1,"{a,b}")', "(,,)"],
        "reading[]": ['{"(sad,2,{})",NULL}', "{}"],
        "positive": ["1", "2"],
        "positive[]": ["{1,2}", "{}"],
        "moods": ["{glad}", "{sad,calm}"],
        "span": ["[0.1,0.30000000000000004]", "empty"],
    },
    "references_to_objects": {
        "regclass": ["landmark", "pg_class"],
        "regtype": ["mood", "int4"],
        "regclass[]": ["{landmark}", "{}"],
    },
}


@pytest.mark.core
@pytest.mark.parametrize("family", FAMILIES)
def test_values_survive_insert_update_and_delete(stream: Stream, family: str) -> None:
    tables = {f'"{shape} {type_name.replace(chr(34), "_")}"': (key, type_name, values)
              for type_name, values in FAMILIES[family].items()
              for shape, key in (("keyed", "PRIMARY KEY"), ("keyless", ""))}
    definitions = "".join(f"CREATE TABLE {table} (id int {key}, v {type_name});"
                          for table, (key, type_name, _) in tables.items())
    stream.replicate(SOURCE_TYPES + definitions, DESTINATION_TYPES + definitions)

    # Keyless rows all get one id, so that only the value tells them apart.
    for table, (key, _, values) in tables.items():
        for number, value in enumerate([None, *values]):
            stream.source.execute(f"INSERT INTO {table} VALUES (%s, %s)", number if key else 0, value)
    stream.assert_in_sync()

    for table, (_, _, values) in tables.items():
        last = f"ctid = '(0,{len(values) + 1})'"
        stream.source.run(f"UPDATE {table} SET id = 100 WHERE {last}", f"UPDATE {table} SET id = id + 10")
    stream.assert_in_sync()

    for table, (_, _, values) in tables.items():
        stream.source.execute(f"UPDATE {table} SET v = %s WHERE id = 110", values[0])
        stream.source.execute(f"DELETE FROM {table} WHERE id < 110")
    stream.assert_in_sync()


def test_enum_key_and_a_label_added_later(stream: Stream) -> None:
    table = "CREATE TABLE t (k mood PRIMARY KEY, n int)"
    stream.replicate(SOURCE_TYPES + table, DESTINATION_TYPES + table)
    stream.source.run("INSERT INTO t VALUES ('sad', 1), ('glad', 2)", "UPDATE t SET k = 'calm' WHERE k = 'sad'")
    stream.assert_in_sync()

    for database in (stream.destination, stream.source):
        database.execute("ALTER TYPE mood ADD VALUE 'wild' BEFORE 'calm'")
    stream.source.run("INSERT INTO t VALUES ('wild', 3)", "DELETE FROM t WHERE k = 'glad'")
    stream.assert_in_sync()


def test_databases_defaults_do_not_change_values(stream: Stream) -> None:
    defaults = {
        stream.source: ["extra_float_digits = -5", "DateStyle = 'SQL, DMY'", "IntervalStyle = sql_standard",
                        "TimeZone = -9", "bytea_output = escape", "search_path = ''"],
        stream.destination: ["DateStyle = 'SQL, MDY'", "array_nulls = off", "xmloption = document",
                             "default_transaction_isolation = serializable", "search_path = ''"],
    }
    for database, settings in defaults.items():
        database.run(*(f"ALTER DATABASE {database.name} SET {setting}" for setting in settings))
    # A composite travels as text, which is what those settings would change.
    stream.replicate("""CREATE TYPE mix AS (f float8, d date, i interval, t timestamptz, b bytea, a text[], x xml);
                        CREATE TABLE t (id int PRIMARY KEY, v mix)""")
    stream.source.execute(r"""INSERT INTO t VALUES (1, ROW(0.1::float8 + 0.2, '2031-02-03', '-1 day -2 hours',
                              '2031-02-03 04:05+00', '\x00ff', '{NULL,x}', 'no root'))""")
    stream.assert_in_sync()


def test_user_code_in_domains_indexes_and_collations(stream: Stream) -> None:
    stream.replicate("""
        CREATE FUNCTION even(n int) RETURNS bool IMMUTABLE LANGUAGE plpgsql
            AS 'BEGIN RETURN (SELECT n % 2 = 0 FROM generate_series(1, 1)); END';
        CREATE DOMAIN even_int AS int CHECK (even(VALUE));
        CREATE COLLATION caseless (provider = icu, locale = 'und-u-ks-level2', deterministic = false);
        CREATE TABLE t (k text COLLATE caseless PRIMARY KEY, n even_int);
        CREATE INDEX ON t (even(n / 2)) WHERE n > 2""")
    stream.source.run("INSERT INTO t VALUES ('a', 2), ('B', 4), ('c', 6)", "UPDATE t SET n = 8 WHERE k = 'b'",
                      "UPDATE t SET k = 'A' WHERE k = 'a'", "DELETE FROM t WHERE k = 'C'")
    stream.assert_in_sync()
    stream.destination.execute("SET enable_seqscan = off")
    assert stream.destination.column("SELECT k FROM t WHERE even(n / 2) AND n > 2") == ["B"]


def test_other_column_types_convert_through_text(stream: Stream) -> None:
    stream.replicate("CREATE TABLE t (id int PRIMARY KEY, a int2, b text, c numeric, d jsonb, e int[], f numeric)",
                     """CREATE TABLE t (id bigint PRIMARY KEY, a numeric, b date, c text, d text, e bigint[],
                                        f numeric(5,1))""")
    stream.source.run("""INSERT INTO t SELECT id, -7, '2031-02-03', 1.50, '{"a": 1}', '{1,2}', 1.30
                         FROM generate_series(1, 3) id""",
                      "UPDATE t SET a = 9, id = 4 WHERE id = 1", "DELETE FROM t WHERE id = 2")
    stream.assert_in_sync(columns="id, a, b, c, d, e")
    assert stream.destination.column("SELECT DISTINCT f::text FROM t") == ["1.3"]


def test_value_too_long_for_the_destination_is_queued_until_it_fits(stream: Stream) -> None:
    stream.replicate("CREATE TABLE t (id int PRIMARY KEY, s varchar(9))",
                     "CREATE TABLE t (id int PRIMARY KEY, s varchar(3))")
    stream.source.execute("INSERT INTO t VALUES (1, 'too long')")
    assert "too long" in stream.wait_for_queued_error()["error_message"]

    stream.destination.execute("ALTER TABLE t ALTER s TYPE text")
    stream.retry_errors()
    stream.assert_in_sync()


@pytest.mark.core
@pytest.mark.parametrize("source_identity, key", [("DEFAULT", "PRIMARY KEY"), ("FULL", "PRIMARY KEY"), ("FULL", "")])
def test_unchanged_out_of_line_values_are_kept(stream: Stream, source_identity: str, key: str) -> None:
    stream.replicate(f"""CREATE TABLE t (id int {key}, n int, plain text, squeezed text);
                         ALTER TABLE t REPLICA IDENTITY {source_identity}""")
    for change in (f"INSERT INTO t VALUES (1, 0, {noise(100_000)}, repeat('abc', 500000))",
                   "UPDATE t SET n = 1", "UPDATE t SET id = 2", "UPDATE t SET n = NULL",
                   "UPDATE t SET plain = plain || 'more'", "UPDATE t SET squeezed = NULL", "DELETE FROM t"):
        stream.source.execute(change)
        stream.assert_in_sync()


def test_out_of_line_value_inserted_and_updated_in_one_backlog(stream: Stream) -> None:
    stream.replicate("CREATE TABLE t (id int PRIMARY KEY, n int, body text)")
    stream.stop("capture")
    stream.source.run(f"INSERT INTO t SELECT id, 0, {noise(20_000, 'id')} FROM generate_series(1, 5) id",
                      "UPDATE t SET n = 1", "UPDATE t SET id = id + 10 WHERE id > 2", "DELETE FROM t WHERE id = 1")
    stream.start("capture")
    stream.assert_in_sync()


def test_out_of_line_key(stream: Stream) -> None:
    stream.replicate("CREATE TABLE t (k text PRIMARY KEY, n int); ALTER TABLE t ALTER k SET STORAGE EXTERNAL")
    stream.source.run(f"INSERT INTO t SELECT {noise(2400, 'n')}, n FROM generate_series(1, 3) n",
                      "UPDATE t SET n = n * 10", "UPDATE t SET k = k || 'x' WHERE n = 10", "DELETE FROM t WHERE n = 20")
    stream.assert_in_sync()

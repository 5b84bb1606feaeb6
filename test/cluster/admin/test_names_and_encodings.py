"""Names that need quoting, and databases whose encodings differ."""

import pytest

from harness import Sandbox, Stream

KEYED_TEXT = "CREATE TABLE t (id int PRIMARY KEY, s text)"


@pytest.mark.core
def test_awkward_names(stream: Stream) -> None:
    tables = ['"Odd. schema"."a""b"', '"Odd. schema"."select"', 'public."Case"', 'public."case"', 'public."表 ż"',
              """public."x'; --\\\"""", f'public.{"n" * 63}']
    stream.replicate('CREATE SCHEMA "Odd. schema";' + "".join(
        f'CREATE TABLE {table} ("Id" int PRIMARY KEY, "id" int, "from, ü" text);' for table in tables))
    for number, table in enumerate(tables):
        stream.source.run(f"TRUNCATE {table}", f"INSERT INTO {table} VALUES (1, {number}, 'a'), (2, {number}, 'b')",
                          f"""UPDATE {table} SET "from, ü" = 'c' WHERE "Id" = 1""",
                          f'DELETE FROM {table} WHERE "Id" = 2')
    stream.assert_in_sync()


def test_awkward_database_names(sandbox: Sandbox) -> None:
    stream = Stream(sandbox.database("source", "it's a \"source\""), sandbox.database("destination", "a b=$c\\"))
    stream.replicate(KEYED_TEXT)
    stream.source.execute("INSERT INTO t VALUES (1, 'a')")
    stream.assert_in_sync()


@pytest.mark.parametrize("source_encoding, destination_encoding",
                         [("LATIN1", "UTF8"), ("UTF8", "LATIN1"), ("LATIN2", "WIN1250")])
def test_names_and_values_are_converted(sandbox: Sandbox, source_encoding: str, destination_encoding: str) -> None:
    stream = Stream(sandbox.database("source", encoding=source_encoding),
                    sandbox.database("destination", encoding=destination_encoding))
    stream.replicate("""CREATE TYPE größe AS ENUM ('groß');
                        CREATE TABLE menü (clé text PRIMARY KEY, a text[], j jsonb, e größe, c char(2), b bytea)""")
    stream.source.run(r"""INSERT INTO menü SELECT k, '{ä,ö}', '{"ü": "é"}', 'groß', 'ßß', '\xe9c3'
                          FROM unnest('{é,á,ú}'::text[]) k""",
                      "UPDATE menü SET a = '{ß}' WHERE clé = 'é'", "DELETE FROM menü WHERE clé = 'á'")
    stream.assert_in_sync()


@pytest.mark.parametrize("source_encoding, destination_encoding, value", [
    ("UTF8", "LATIN1", "'→'"), ("SQL_ASCII", "UTF8", r"convert_from('\x61ff', 'SQL_ASCII')")])
def test_value_that_cannot_be_converted_stops_the_stream(sandbox: Sandbox, source_encoding: str,
                                                         destination_encoding: str, value: str) -> None:
    stream = Stream(sandbox.database("source", encoding=source_encoding),
                    sandbox.database("destination", encoding=destination_encoding))
    stream.replicate(KEYED_TEXT)
    stream.source.execute("INSERT INTO t VALUES (1, 'plain')")
    stream.assert_in_sync()

    stream.source.run(f"INSERT INTO t VALUES (2, {value})", "INSERT INTO t VALUES (3, 'later')")
    assert "encoding" in stream.wait_for_queued_error()["error_message"]
    assert stream.destination.value("SELECT primary_key FROM dba_apply_error_messages") == "id = '2'"
    assert stream.destination.rows("TABLE t") == [(1, "plain")]

"""What the destination's table holds besides its columns: NOT VALID checks, and defaults that change."""

import pytest

from harness import Database, Stream
from harness.one_call import OneCall
from harness.samples import KV

OLD_ROWS = "INSERT INTO kv VALUES (1, -1), (2, -2); ALTER TABLE kv ADD CONSTRAINT positive CHECK (v > 0) NOT VALID;"


@pytest.mark.core
def test_old_rows_pass_a_not_valid_check(source: Database, destination: Database) -> None:
    source.execute(f"""{KV} {OLD_ROWS}
        CREATE TABLE keyless (v int) PARTITION BY LIST (v); CREATE TABLE rest PARTITION OF keyless DEFAULT;
        INSERT INTO keyless VALUES (-1), (-1); ALTER TABLE keyless ADD CHECK (v > 0) NOT VALID""")
    if source.connection.info.server_version >= 180000:
        source.execute("ALTER TABLE kv ADD w int; ALTER TABLE kv ADD NOT NULL w NOT VALID, ALTER w SET DEFAULT 0")
        source.execute("UPDATE kv SET w = 0, v = 1 WHERE id = 1")
    stream = OneCall(source, destination)
    stream.maintain("global", include_ddl=True)
    stream.assert_in_sync()
    source.run("ALTER TABLE kv ADD n serial", "ALTER TABLE keyless ADD n serial", "UPDATE kv SET v = 1 WHERE id = 1")
    stream.assert_in_sync()
    source.call("streams_adm.resync_table", "kv", stream.LINK)
    stream.assert_in_sync()


def test_not_valid_check_of_the_destination_alone_refuses_new_rows(stream: Stream) -> None:
    stream.replicate(KV, KV + OLD_ROWS)
    stream.source.execute("INSERT INTO kv VALUES (3, -3)")
    assert '"positive"' in stream.wait_for_queued_error()["error_message"]


def test_defaults_follow_their_functions_and_domains(stream: Stream) -> None:
    source, destination = stream.source, stream.destination
    stream.replicate(KV, f"""{KV}
        CREATE FUNCTION label() RETURNS text IMMUTABLE LANGUAGE sql RETURN 'old';
        CREATE DOMAIN grade text DEFAULT 'old'; CREATE DOMAIN mark text;
        ALTER TABLE kv ADD a text DEFAULT label(), ADD b grade, ADD c mark""")
    for change, expected in [
        ("SELECT", ("old", "old", None)),
        ("CREATE OR REPLACE FUNCTION label() RETURNS text IMMUTABLE LANGUAGE sql RETURN 'new'", ("new", "old", None)),
        ("ALTER DOMAIN grade SET DEFAULT 'new'", ("new", "new", None)),
        ("ALTER DOMAIN mark SET DEFAULT 'new'", ("new", "new", "new")),
        ("ALTER DOMAIN mark DROP DEFAULT", ("new", "new", None)),
    ]:
        destination.execute(change)
        source.execute("INSERT INTO kv SELECT count(*), 0 FROM kv")
        stream.sync()
        assert destination.rows("SELECT a, b, c FROM kv ORDER BY id DESC LIMIT 1") == [expected]


@pytest.mark.parametrize("constraint", ["SET NOT NULL", "ADD CHECK (VALUE IS NOT NULL)"])
def test_domain_refuses_the_null_of_a_column_that_the_source_lacks(stream: Stream, constraint: str) -> None:
    stream.replicate(KV, f"{KV} CREATE DOMAIN mark text; ALTER TABLE kv ADD c mark")
    stream.source.execute("INSERT INTO kv VALUES (1, 1)")
    stream.sync()
    stream.destination.execute(f"UPDATE kv SET c = ''; ALTER DOMAIN mark {constraint}")
    stream.source.execute("INSERT INTO kv VALUES (2, 2)")
    assert "domain public.mark" in stream.wait_for_queued_error()["error_message"]
    stream.destination.execute("ALTER DOMAIN mark SET DEFAULT ''")
    stream.retry_errors()
    stream.assert_in_sync()

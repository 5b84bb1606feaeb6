"""A table's owner gains no rights by the settings of its code, or by a trigger that is skipped."""

import pytest

from harness import Sandbox
from harness.one_call import OneCall

SEEN = """CREATE TABLE app.seen (who text);
          CREATE FUNCTION app.note() RETURNS bool LANGUAGE sql
              AS 'INSERT INTO app.seen VALUES (current_user) RETURNING true';"""


@pytest.fixture
def call(sandbox: Sandbox) -> OneCall:
    stream = sandbox.own_stream()
    for database in (stream.source, stream.destination):
        database.execute("CREATE ROLE app LOGIN; CREATE SCHEMA app AUTHORIZATION app")
    stream.source.execute("""SET ROLE app; CREATE TABLE app.t (id int PRIMARY KEY, parent int REFERENCES app.t);
                             INSERT INTO app.t VALUES (1); RESET ROLE""")
    return OneCall(stream.source, stream.destination)


def test_the_condition_of_a_skipped_trigger_runs_as_the_owner(call: OneCall) -> None:
    with call.source.session("app") as app:
        app.execute(SEEN + """
            CREATE FUNCTION app.nothing() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RETURN NULL; END';
            CREATE TRIGGER emptied BEFORE TRUNCATE ON app.t WHEN (app.note()) EXECUTE FUNCTION app.nothing();
            ALTER TABLE app.t ENABLE ALWAYS TRIGGER emptied""")
        call.maintain("schemas", "app")
        call.sync()
        app.execute("TRUNCATE app.t")
    call.assert_in_sync("app.t")
    assert call.destination.column("SELECT DISTINCT who FROM app.seen") == ["app"]


def test_the_owners_functions_do_not_stand_in_for_those_of_our_queries(call: OneCall) -> None:
    call.destination.call("streams_adm.create_database_link", "home", call.source.conninfo)
    call.maintain("tables", "app.t", bi_directional=True)
    call.sync()
    with call.destination.session("app") as app:
        app.execute(SEEN + "CREATE FUNCTION app.hashtextextended(text, int) RETURNS bigint RETURN app.note()::int")
    call.source.call("streams_adm.resync_table", "app.t", call.LINK)
    call.assert_in_sync("app.t")
    assert call.destination.rows("TABLE app.seen") == []

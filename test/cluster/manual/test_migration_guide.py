"""docs/guides/migration.md, run as it is printed, with only its addresses filled in."""

import re
from pathlib import Path

import pytest
from psycopg.conninfo import make_conninfo

from harness import Cluster, Database, Sandbox, Server, Session
from harness.migration import Application, assert_same_dumps, differences, follow_advice
from harness.psql import run_psql

PAGE = Path(__file__).parents[3] / "docs" / "guides" / "migration.md"
STEPS = PAGE.read_text().split("\n## ")[1:]
ORDER = "INSERT INTO shop.orders (customer, total) VALUES (1, 5) RETURNING id"
# The foreign server and its tables, the publication, and the grants on pg_streams' views.
LISTED_AS_DIFFERENT = r'far_away|elsewhere|^TABLE "?(v\$|dba_|global_name)'


def paste(step: int, old: Database, new: Database) -> str:
    """Return the notices and warnings."""
    sides = {"old": old, "new": new}
    blocks = re.findall(r"```sql\n-- At (\w+)\n(.*?)```", STEPS[step - 1], re.DOTALL)
    assert blocks
    return "".join(run_psql(sides[side], re.sub(r"host=(\w+)\S*", lambda to: sides[to[1]].conninfo, text))
                   for side, text in blocks)


def shop_behind_scram(server: Server) -> Database:
    server.admin.execute("ALTER ROLE postgres PASSWORD 'secret'")
    database = server.database("shop", extension=False)
    for session in (server.admin, database):
        session.conninfo += " password=secret"
    (server.data / "pg_hba.conf").write_text("host all all 127.0.0.1/32 scram-sha-256\n")
    server.reload({})
    return database


@pytest.mark.slow
def test_a_database_moves_under_load_and_moves_back(cluster: Cluster, sandbox: Sandbox) -> None:
    old, new = (shop_behind_scram(sandbox.keep(cluster.server(name, own_identifier=True))) for name in ("old", "new"))
    run_psql(old, Path(__file__).with_name("shop.sql").read_text())
    logins = [make_conninfo(side.conninfo, user="app", password="app secret") for side in (old, new)]

    with Application(logins, ORDER).running() as application, Session(logins[0]) as at_old:
        paste(1, old, new)
        warnings = paste(2, old, new)
        assert all(name in warnings for name in ("server elsewhere", "publication far_away_readers", "far_away_view"))
        paste(3, old, new)
        at_old.run("CREATE TABLE shop.made_later (id int)", "SELECT lo_from_bytea(70002, 'a later picture')")
        old.run("GRANT SELECT ON ALL TABLES IN SCHEMA shop TO manager", "ALTER EXTENSION hstore UPDATE TO '1.5'",
                "REFRESH MATERIALIZED VIEW shop.all_moods", "UPDATE partman.part_config SET premake = 6")

        found = differences(old, "new")
        assert [row[:3] for row in found] == [("role", "app", "cannot log in at the destination"),
                                              ("large object", "70002", "is missing at the destination")]
        assert "role app: cannot log in" in old.refusal("SELECT streams_adm.cut_over('new')")
        follow_advice(old, new, found[:1])

        paste(4, old, new)
        application.wait_for_writes_at(1)
        assert "Its new home is" in at_old.refusal(ORDER)
        assert differences(new, "old") == []
        # The application's own connection has the settings, where the harness's has its own.
        run_psql(new, f"\\connect '{logins[1].replace(chr(39), chr(39) * 2)}'\n" + """
            SELECT 1 / count(*) FROM customer WHERE email = 'ann@EXAMPLE.com' AND current_setting('timezone') ~ 'Tokyo';
            ALTER TABLE customer ADD moved boolean DEFAULT true;
            SELECT lo_put(70001, 0, 'A'), lo_unlink(70002);""")

        paste(5, old, new)
        application.wait_for_writes_at(0)

    application.assert_nothing_lost(old, "SELECT id FROM shop.orders")
    assert old.value("SELECT count(*) FROM shop.audit") == old.value("SELECT count(*) FROM shop.orders")
    assert differences(old, "new") == []
    assert old.rows("SELECT oid, lo_get(oid) FROM pg_largeobject_metadata") == [(70001, b"A picture")]
    assert_same_dumps(old, new, LISTED_AS_DIFFERENT)
    assert new.value("SELECT count(*) FROM pg_stats WHERE tablename = 'orders'") > 0

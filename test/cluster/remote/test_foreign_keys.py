"""Foreign keys, cascades and triggers at a link's far end, with and without session_replication_role."""

import random

import pytest

from harness import Database, Sandbox, Session
from harness.remote import Outward

pytestmark = pytest.mark.remote

FAMILY = """
    CREATE TABLE parent (id int PRIMARY KEY, v int);
    CREATE TABLE child (parent int REFERENCES parent ON DELETE CASCADE ON UPDATE CASCADE, n int, v int,
                        PRIMARY KEY (parent, n));
    CREATE TABLE toy (id int PRIMARY KEY, parent int, n int,
                      FOREIGN KEY (parent, n) REFERENCES child ON DELETE SET NULL ON UPDATE CASCADE);
    ALTER TABLE toy REPLICA IDENTITY FULL;
    CREATE TABLE note (parent int REFERENCES parent ON DELETE CASCADE INITIALLY DEFERRED, v int);
    CREATE TABLE tree (id int PRIMARY KEY, up int REFERENCES tree ON DELETE CASCADE DEFERRABLE);"""
AUDITED = """
    CREATE TABLE t (id int PRIMARY KEY); CREATE TABLE audit (id int);
    CREATE FUNCTION note() RETURNS trigger LANGUAGE plpgsql
        AS 'BEGIN INSERT INTO audit VALUES (NEW.id); RETURN NEW; END';
    CREATE TRIGGER noted AFTER INSERT ON t FOR EACH ROW EXECUTE FUNCTION note();"""


@pytest.mark.parametrize("is_replica", [False, True], ids=["origin", "replica"])
def test_random_cascades_give_the_sources_rows(outward: Outward) -> None:
    chance = random.Random(18)
    source = outward.source

    def change() -> str:
        key, other, n = chance.randrange(12), chance.randrange(12), chance.randrange(3)
        return chance.choice([
            f"INSERT INTO parent VALUES ({key}, {n}) ON CONFLICT (id) DO UPDATE SET v = {other}",
            f"INSERT INTO child SELECT id, {n}, 0 FROM parent WHERE id % 3 = {key % 3} ON CONFLICT DO NOTHING",
            f"INSERT INTO toy SELECT {other}, parent, n FROM child WHERE parent >= {key} LIMIT 1 "
            "ON CONFLICT DO NOTHING",
            f"INSERT INTO note SELECT id, {n} FROM parent WHERE id = {key}",
            f"DELETE FROM note WHERE parent = {key}; UPDATE parent SET id = {other} "
            f"WHERE id = {key} AND {other} NOT IN (SELECT id FROM parent)",
            f"UPDATE child SET n = 3 WHERE (parent, n) = ({key}, {n}) "
            f"AND ({key}, 3) NOT IN (SELECT parent, n FROM child)",
            f"DELETE FROM parent WHERE id IN ({key}, {other}) AND v = {n}",
            f"INSERT INTO tree VALUES ({key + 20}, {key}), ({key}, NULL) ON CONFLICT DO NOTHING",
            f"DELETE FROM tree WHERE id = {key}"])

    def write(count: int) -> None:
        source.run(*("; ".join(change() for _ in range(chance.randint(1, 4))) for _ in range(count)))

    source.execute(FAMILY)
    write(40)
    outward.maintain("schemas", "public", apply_name="a")
    write(40)
    outward.assert_in_sync()
    write(100)
    outward.assert_in_sync()
    source.call("apply_adm.stop_apply", "a")
    write(200)
    source.run("TRUNCATE child CASCADE")
    write(20)
    source.call("apply_adm.start_apply", "a")
    outward.assert_in_sync()
    assert outward.destination.value("SELECT count(*) FROM pg_constraint WHERE contype = 'f' AND convalidated") == 4


def test_a_missing_row_is_found_although_its_table_cascades(outward: Outward, app: Session) -> None:
    outward.source.run(FAMILY, "INSERT INTO parent VALUES (1); INSERT INTO child VALUES (1, 1)")
    outward.maintain("schemas", "public")
    outward.sync()
    app.execute("DELETE FROM child")
    outward.source.execute("DELETE FROM child")
    assert "no row has key (parent, n)=(1, 1) in table public.child" in outward.sync_refusal()


@pytest.mark.parametrize("action", ["CASCADE", "SET NULL"])
def test_a_cascade_that_the_source_did_not_make_is_queued(outward: Outward, app: Session, action: str) -> None:
    outward.source.run("CREATE TABLE parent (id int PRIMARY KEY); CREATE TABLE child (id int PRIMARY KEY, parent int)",
                       "INSERT INTO parent VALUES (1), (2); INSERT INTO child VALUES (1, 1)")
    outward.maintain("schemas", "public")
    outward.sync()
    app.execute(f"ALTER TABLE child ADD CONSTRAINT own FOREIGN KEY (parent) REFERENCES parent ON DELETE {action}")
    outward.source.execute("DELETE FROM parent WHERE id = 2")
    outward.assert_in_sync()
    outward.source.execute("DELETE FROM parent")
    assert "that the source has left as they are, in table public.child" in outward.sync_refusal()
    app.execute("ALTER TABLE child DROP CONSTRAINT own")
    outward.source.execute("SELECT apply_adm.execute_all_errors(), apply_adm.start_apply(apply_name) FROM dba_apply")
    outward.assert_in_sync()


def test_several_keys_act_on_one_row(outward: Outward) -> None:
    outward.source.execute("""
        CREATE TABLE users (id int PRIMARY KEY);
        CREATE TABLE comments (id int PRIMARY KEY, post int, author int REFERENCES users ON DELETE SET NULL,
                               editor int REFERENCES users ON DELETE SET NULL);
        CREATE TABLE posts (id int PRIMARY KEY, author int REFERENCES users ON DELETE CASCADE);
        ALTER TABLE comments ADD FOREIGN KEY (post) REFERENCES posts ON DELETE CASCADE;
        INSERT INTO users VALUES (1), (2); INSERT INTO posts VALUES (1, 1), (2, 2);
        INSERT INTO comments VALUES (1, 1, 1, 2), (2, 2, 1, 1)""")
    assert "Make them DEFERRABLE" in outward.refusal("schemas", "public")
    outward.source.execute("""ALTER TABLE comments ALTER CONSTRAINT comments_author_fkey DEFERRABLE,
                                                   ALTER CONSTRAINT comments_editor_fkey DEFERRABLE""")
    outward.maintain("schemas", "public")
    outward.sync()
    outward.source.execute("DELETE FROM users WHERE id = 1")
    outward.assert_in_sync()


def test_an_apply_that_is_dropped_during_a_copy_gives_the_keys_back(sandbox: Sandbox, destination: Database,
                                                                    app: Session) -> None:
    outward = Outward(sandbox.server("source").database(), destination, "app")
    count = "SELECT count(*) FROM pg_constraint WHERE contype = 'f'"
    outward.source.execute(FAMILY)
    outward.maintain("schemas", "public", apply_name="a")
    outward.sync()
    blocker = sandbox.session(outward.source)
    blocker.run("BEGIN", "SELECT pg_current_xact_id()")
    outward.source.call("streams_adm.resync_table", "child", outward.LINK)
    app.wait_for(f"SELECT ({count}) = 2")
    outward.source.call("apply_adm.drop_apply", "a")
    assert app.value(count) == 4
    blocker.execute("COMMIT")


def test_tables_that_are_there_with_their_keys_are_filled(outward: Outward, app: Session) -> None:
    outward.source.run(
        FAMILY, "INSERT INTO parent VALUES (1); INSERT INTO child VALUES (1, 1); INSERT INTO toy VALUES (1, 1, 1)")
    app.run(FAMILY, "COMMENT ON CONSTRAINT child_parent_fkey ON child IS 'kept'")
    keys = """SELECT conname, pg_get_constraintdef(oid), obj_description(oid)
              FROM pg_constraint WHERE contype = 'f' ORDER BY 1"""
    before = app.rows(keys)
    outward.maintain("schemas", "public")
    outward.assert_in_sync()
    assert app.rows(keys) == before


def test_the_check_refuses_what_would_act_twice_and_its_advice_works(outward: Outward, app: Session) -> None:
    outward.source.run(AUDITED, "CREATE TABLE boss (id int PRIMARY KEY, boss int REFERENCES boss)",
                       "CREATE TABLE pet (boss int REFERENCES boss ON DELETE SET NULL)")
    refusal = outward.refusal("schemas", "public")
    for part in ("trigger noted of table public.t would fire a second time", "Make it DEFERRABLE",
                 "Give the table a primary key", "SET ON PARAMETER session_replication_role"):
        assert part in refusal
    app.run(AUDITED, "ALTER TABLE t DISABLE TRIGGER noted")
    outward.source.run("ALTER TABLE boss ALTER CONSTRAINT boss_boss_fkey DEFERRABLE",
                       "ALTER TABLE pet ADD id int PRIMARY KEY")
    outward.maintain("schemas", "public")
    outward.sync()
    outward.source.execute("INSERT INTO t VALUES (1); INSERT INTO boss VALUES (1, 2), (2, NULL)")
    outward.assert_in_sync()

    app.execute("ALTER TABLE t ENABLE TRIGGER noted")
    outward.source.execute("INSERT INTO t VALUES (2)")
    assert "would fire a second time" in outward.sync_refusal()
    assert app.rows("TABLE audit") == [(1,)]


@pytest.mark.parametrize("is_replica", [True])
def test_a_replica_fires_only_the_triggers_that_are_meant_for_one(outward: Outward, app: Session) -> None:
    outward.source.execute(AUDITED)
    outward.maintain("schemas", "public")
    outward.sync()
    outward.source.execute("INSERT INTO t VALUES (1)")
    outward.assert_in_sync()
    app.execute("ALTER TABLE t ENABLE REPLICA TRIGGER noted")
    outward.source.execute("INSERT INTO t VALUES (2)")
    outward.sync()
    assert app.column("TABLE audit ORDER BY 1") == [1, 2, 2]

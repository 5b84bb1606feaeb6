"""A set-up refuses a destination at which it could not make what the source has."""

from harness import Database
from harness.one_call import OneCall
from harness.samples import KV

ORDERS = """CREATE TABLE t (id int GENERATED ALWAYS AS IDENTITY PRIMARY KEY, n serial, v int UNIQUE);
            CREATE INDEX by_n ON t (n);
            CREATE STATISTICS t_stats ON n, v FROM t;
            CREATE TABLE p (id int) PARTITION BY RANGE (id);
            CREATE TABLE p_1 PARTITION OF p DEFAULT;"""
TAKEN = {"t_pkey": "INDEX", "t_v_key": "INDEX", "by_n": "INDEX", "t_id_seq": "SEQUENCE", "t_n_seq": "SEQUENCE",
         "t_stats": "STATISTICS", "p_1": "TABLE"}


def test_names_that_a_renamed_table_has_kept(source: Database, destination: Database) -> None:
    source.execute(ORDERS + "INSERT INTO t (v) VALUES (1); INSERT INTO p VALUES (1)")
    destination.execute(ORDERS + "ALTER TABLE t RENAME TO t_old; ALTER TABLE p RENAME TO p_old")
    call = OneCall(source, destination)
    refusal = call.refusal("tables", "t, p")
    for name, kind in TAKEN.items():
        assert f"public.{name} " in refusal
        destination.execute(f"ALTER {kind} {name} RENAME TO {name}_old")
    assert "t_old" in refusal and "rename" in refusal

    call.maintain("tables", "t, p")
    call.assert_in_sync()
    destination.execute("DROP TABLE t_old, p_old")
    call.assert_same_definitions("public")


def test_name_that_another_kind_of_object_has(source: Database, destination: Database) -> None:
    source.execute(KV + "CREATE VIEW recent AS TABLE kv; CREATE TYPE mood AS ENUM ('ok')")
    destination.execute("CREATE TABLE recent (); CREATE DOMAIN mood AS int")
    call = OneCall(source, destination)
    call.maintain("schemas", "public")
    refusal = call.sync_refusal()
    assert "view public.recent" in refusal and "public.mood" in refusal

    destination.execute("DROP TABLE recent; DROP DOMAIN mood")
    call.maintain("schemas", "public")
    call.assert_in_sync()
    call.assert_same_definitions("public")

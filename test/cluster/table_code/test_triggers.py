"""Which of the destination's triggers fire, when, and with whose rights."""

import pytest

from harness import Sandbox, Stream
from harness.samples import KV

AUDIT = "CREATE TABLE audit (n serial, entry text);"


def add_trigger(stream: Stream, name: str, when: str, body: str, enable: str = "ALWAYS") -> None:
    kind = "CONSTRAINT TRIGGER" if "DEFERRED" in when else "TRIGGER"
    stream.destination.execute(f"""
        CREATE FUNCTION {name}() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN {body}; END $$;
        CREATE {kind} {name} {when} EXECUTE FUNCTION {name}();
        ALTER TABLE kv ENABLE {enable} TRIGGER {name}""")


def record(expression: str) -> str:
    return f"INSERT INTO public.audit (entry) VALUES ({expression}); RETURN coalesce(NEW, OLD)"


def entries(stream: Stream) -> list[str]:
    return stream.destination.column("SELECT entry FROM audit ORDER BY n")


def apply_as_backlog(stream: Stream, *transactions: str) -> None:
    stream.stop("capture")
    stream.source.run(*transactions)
    stream.start("capture")
    stream.sync()


@pytest.mark.core
@pytest.mark.parametrize("timing", ["BEFORE", "AFTER"])
def test_replica_and_always_triggers_fire_once_for_each_row(stream: Stream, timing: str) -> None:
    stream.replicate(KV, KV + AUDIT)
    for name, enable in (("always", "ALWAYS"), ("ordinary", ""), ("replica", "REPLICA")):
        add_trigger(stream, name, f"{timing} INSERT OR UPDATE OR DELETE ON kv FOR EACH ROW",
                    record("concat_ws(' ', TG_NAME, TG_OP, OLD, NEW)"), enable)
    apply_as_backlog(stream, "INSERT INTO kv SELECT id, 0 FROM generate_series(1, 40) id",
                     "UPDATE kv SET v = 1 WHERE id = 1", "UPDATE kv SET v = 2 WHERE id = 1",
                     "DELETE FROM kv WHERE id = 1")

    changes = [f"INSERT ({key},0)" for key in range(1, 41)] + [
        "UPDATE (1,0) (1,1)", "UPDATE (1,1) (1,2)", "DELETE (1,2)"]
    assert entries(stream) == [f"{name} {change}" for change in changes for name in ("always", "replica")]
    stream.assert_in_sync()


def test_before_trigger_may_change_or_skip_a_row(stream: Stream) -> None:
    stream.replicate(KV)
    add_trigger(stream, "edit", "BEFORE INSERT ON kv FOR EACH ROW",
                "IF NEW.id = 2 THEN RETURN NULL; END IF; NEW.v = -NEW.v; RETURN NEW")
    add_trigger(stream, "keep", "BEFORE UPDATE OR DELETE ON kv FOR EACH ROW", "RETURN NULL")
    apply_as_backlog(stream, "INSERT INTO kv VALUES (1, 1), (2, 2), (3, 3)", "UPDATE kv SET v = 9 WHERE id = 1",
                     "DELETE FROM kv WHERE id = 3")
    assert stream.destination.rows("TABLE kv ORDER BY id") == [(1, -1), (3, -3)]


def test_before_trigger_sees_the_rows_inserted_earlier(stream: Stream) -> None:
    stream.replicate(KV, KV + AUDIT)
    add_trigger(stream, "tally", "BEFORE INSERT ON kv FOR EACH ROW", record("(SELECT count(*) FROM public.kv)"))
    apply_as_backlog(stream, "INSERT INTO kv VALUES (1, 1), (2, 2)", "INSERT INTO kv VALUES (3, 3)")
    assert entries(stream) == ["0", "1", "2"]


def test_deferred_trigger_fires_at_the_end_of_each_source_transaction(stream: Stream) -> None:
    stream.replicate(KV, KV + AUDIT)
    add_trigger(stream, "tally", "AFTER INSERT ON kv DEFERRABLE INITIALLY DEFERRED FOR EACH ROW",
                record("(SELECT count(*) FROM public.kv)"))
    apply_as_backlog(stream, "INSERT INTO kv VALUES (1, 1), (2, 2)", "INSERT INTO kv VALUES (3, 3), (4, 4), (5, 5)")
    assert entries(stream) == ["2", "2", "5", "5", "5"]


def test_error_caught_in_a_trigger_does_not_disturb_progress(stream: Stream) -> None:
    stream.replicate(KV, KV + AUDIT)
    add_trigger(stream, "careful", "AFTER INSERT ON kv FOR EACH ROW",
                f"PERFORM 1 / 0; EXCEPTION WHEN division_by_zero THEN {record('NEW.id')}")
    apply_as_backlog(stream, "INSERT INTO kv VALUES (1, 1)", "INSERT INTO kv VALUES (2, 2)")
    stream.destination.call("pg_terminate_backend", stream.destination.worker("apply"))
    stream.source.execute("INSERT INTO kv VALUES (3, 3)")
    stream.assert_in_sync()
    assert entries(stream) == ["1", "2", "3"]


def test_tables_code_runs_as_its_owner_with_a_safe_search_path(sandbox: Sandbox) -> None:
    stream = sandbox.own_stream()
    who = "current_user || ' ' || replace(current_setting('search_path'), ' ', '')"
    stream.replicate(KV, f"""{KV} {AUDIT} CREATE ROLE keeper; ALTER TABLE kv ADD filled_by text DEFAULT {who};
                             ALTER TABLE kv OWNER TO keeper; ALTER TABLE audit OWNER TO keeper""")
    add_trigger(stream, "early", "BEFORE INSERT ON kv FOR EACH ROW", record(who))
    add_trigger(stream, "late", "AFTER INSERT ON kv FOR EACH ROW", record(who))
    add_trigger(stream, "last", "AFTER INSERT ON kv DEFERRABLE INITIALLY DEFERRED FOR EACH ROW", record(who))
    stream.source.execute("INSERT INTO kv VALUES (1, 1)")
    stream.assert_in_sync()
    seen = entries(stream) + stream.destination.column("SELECT filled_by FROM kv")
    assert seen == ["keeper pg_catalog,public,pg_temp"] * 4

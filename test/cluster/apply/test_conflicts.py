"""Detecting conflicts, and resolving those of updates."""

from typing import Any

import pytest

from harness import Database, Sandbox, Stream

ITEM = "CREATE TABLE item (id int PRIMARY KEY, stock int, price numeric(8, 2), note text, version int);"
WHOLE_ROWS = "ALTER TABLE item REPLICA IDENTITY FULL;"


def start_with_a_row(stream: Stream, at_source: str = ITEM + WHOLE_ROWS, at_destination: str = ITEM) -> Database:
    stream.replicate(at_source, at_destination)
    stream.source.execute("INSERT INTO item VALUES (1, 10, 1.50, 'first', 1)")
    stream.sync()
    return stream.destination


def set_handler(destination: Database, method: str | None, resolution_column: str, columns: str | None) -> None:
    destination.call("apply_adm.set_update_conflict_handler", "item", method, resolution_column, columns)


def items(stream: Stream, columns: str) -> list[tuple[Any, ...]]:
    stream.sync()
    return stream.destination.rows(f"SELECT {columns} FROM item ORDER BY 1")


def expect_error(stream: Stream, number: int, *texts: str) -> None:
    error = stream.wait_for_queued_error()
    assert all(text in error["error_message"] for text in texts), error
    assert error["error_number"] == number


@pytest.mark.parametrize("here, there, number, text", [
    ("UPDATE item SET stock = 9, note = NULL, version = 7", "UPDATE item SET stock = 8, note = 'n', price = 2", 26786,
     "key (id)=(1) in table public.item differs from the source's old row in (stock, note)"),
    ("UPDATE item SET price = 2", "DELETE FROM item", 26786, "(price)"),
    ("DELETE FROM item", "UPDATE item SET stock = 8", 26787, "no row has key (id)=(1) in table public.item"),
    ("INSERT INTO item VALUES (2)", "INSERT INTO item VALUES (2)", 1, "(id)=(2)"),
], ids=["update", "delete", "missing_row", "uniqueness"])
def test_conflict_is_detected(stream: Stream, here: str, there: str, number: int, text: str) -> None:
    destination = start_with_a_row(stream)
    destination.execute(here)
    before = destination.rows("TABLE item")
    stream.source.execute(there)
    expect_error(stream, number, text)
    assert destination.rows("TABLE item") == before


def test_update_keeps_what_was_changed_here_in_other_columns(stream: Stream) -> None:
    start_with_a_row(stream).execute("UPDATE item SET note = 'here'")
    stream.source.run("UPDATE item SET stock = 8", "UPDATE item SET id = 2")
    assert items(stream, "id, stock, note") == [(2, 8, "here")]


@pytest.mark.core
def test_each_method_decides_its_own_list(stream: Stream) -> None:
    destination = start_with_a_row(stream)
    set_handler(destination, "delta", "stock", "stock")
    for method, local_version, winner in [("OVERWRITE", 9, "SOURCE"), ("DISCARD", 2, "DESTINATION"),
                                          ("MAXIMUM", 2, "SOURCE"), ("MAXIMUM", 9, "DESTINATION"),
                                          ("MINIMUM", 2, "DESTINATION"), ("MINIMUM", 9, "SOURCE")]:
        set_handler(destination, method, "version", "note, version")
        stream.source.execute("TRUNCATE item; INSERT INTO item VALUES (1, 10, 1.50, 'first', 1)")
        stream.sync()
        destination.execute("UPDATE item SET stock = 7, note = 'here', version = %s", local_version)
        # The note is not changed there, and still goes with the winner.
        stream.source.execute("UPDATE item SET stock = 15, price = 3, version = 5")
        decided = ("first", 5) if winner == "SOURCE" else ("here", local_version)
        assert items(stream, "stock, price, note, version") == [(12, 3, *decided)]
        assert destination.rows("""
            SELECT apply_name, source_database, object_name, method_name, winner, key_values, old_values, new_values,
                   local_values
            FROM dba_apply_conflicts WHERE resolution_column = 'version' ORDER BY conflict_id DESC LIMIT 1""") == [
                ("THE_APPLY", "HQ.EXAMPLE.COM", "item", method, winner, {"id": "1"}, {"note": "first", "version": "1"},
                 {"note": "first", "version": "5"}, {"note": "here", "version": str(local_version)})]
    assert destination.column("SELECT winner FROM dba_apply_conflicts WHERE method_name = 'DELTA'") == ["BOTH"] * 6


def test_delta_counts_every_step_of_a_backlog_once(stream: Stream) -> None:
    partitioned = ITEM.replace(";", " PARTITION BY HASH (id);") + "".join(
        f"CREATE TABLE part{n} PARTITION OF item FOR VALUES WITH (MODULUS 2, REMAINDER {n});" for n in range(2))
    destination = start_with_a_row(stream, at_destination=partitioned)
    set_handler(destination, "DELTA", "stock", "{stock,price}")
    stream.stop("apply")
    destination.execute("UPDATE item SET stock = 0, price = 100")
    # The second difference does not fit an integer.
    stream.source.run("UPDATE item SET stock = -2000000000", "UPDATE item SET stock = 2000000000",
                      *["UPDATE item SET stock = stock + 1, price = price + 0.25"] * 40)
    stream.start("apply")
    assert items(stream, "stock, price") == [(2000000030, 110)]
    assert destination.value("SELECT count(*) FROM dba_apply_conflicts") == 42


@pytest.mark.parametrize("method, here, there, cause", [
    ("MAXIMUM", "version = 2", "version = 2", "column version is equal on both sides"),
    ("MINIMUM", "version = NULL", "version = 2", "column version is NULL"),
    ("DELTA", "version = 3", "version = NULL", "column version is NULL or missing"),
    ("OVERWRITE", "version = 3, stock = 1", "version = 2, stock = 2", "No update conflict handler lists column stock"),
])
def test_unresolved_conflict_says_why(stream: Stream, method: str, here: str, there: str, cause: str) -> None:
    destination = start_with_a_row(stream)
    set_handler(destination, method, "version", "version")
    destination.execute(f"UPDATE item SET {here}")
    stream.source.execute(f"UPDATE item SET {there}")
    expect_error(stream, 26786, cause)
    assert destination.rows("TABLE dba_apply_conflicts") == []


def test_winner_brings_a_large_value_that_it_left_alone(stream: Stream) -> None:
    destination = start_with_a_row(stream, f"{ITEM} {WHOLE_ROWS} ALTER TABLE item ALTER note SET STORAGE EXTERNAL")
    set_handler(destination, "MAXIMUM", "version", "note, version")
    stream.source.execute("UPDATE item SET note = repeat('é', 50000)")
    stream.sync()
    destination.execute("UPDATE item SET note = 'here', version = 2")
    stream.source.execute("UPDATE item SET version = 3")
    stream.assert_in_sync()
    assert destination.value("SELECT new_values ->> 'note' FROM dba_apply_conflicts") == "é" * 500 + "..."


@pytest.mark.parametrize("setting, needed", [
    ("set_update_conflict_handler('item', 'DELTA', 'stock', 'stock')", "values that its update conflict handler needs"),
    ("set_key_columns('item', 'note')", "value of key column note"),
])
def test_setting_that_needs_unlogged_old_values_says_so(stream: Stream, setting: str, needed: str) -> None:
    start_with_a_row(stream, ITEM).execute(f"SELECT apply_adm.{setting}")
    stream.source.execute("UPDATE item SET stock = 8")
    expect_error(stream, 26688, needed)


def test_comparison_can_be_turned_off(stream: Stream) -> None:
    destination = start_with_a_row(stream)
    destination.call("apply_adm.compare_old_values", "item", "stock", compare=False)
    destination.execute("UPDATE item SET stock = 9")
    stream.source.execute("UPDATE item SET stock = 8")
    stream.assert_in_sync()

    destination.call("apply_adm.set_parameter", "the_apply", "compare_key_only", "Y")
    destination.execute("UPDATE item SET note = 'here'")
    stream.source.execute("UPDATE item SET note = 'there'")
    stream.assert_in_sync()

    destination.call("apply_adm.set_parameter", "the_apply", "compare_key_only")
    destination.call("apply_adm.compare_old_values", "item", "*", "DELETE", False)
    destination.call("apply_adm.compare_old_values", "item", "stock", "DELETE")
    destination.execute("UPDATE item SET stock = 9, note = 'here'")
    stream.source.execute("DELETE FROM item")
    expect_error(stream, 26786, "old row in (stock)")


@pytest.mark.parametrize("index", ["", "CREATE INDEX ON item (note)"])
def test_substitute_key_and_duplicate_rows(stream: Stream, index: str) -> None:
    destination = start_with_a_row(stream, at_destination=ITEM.replace(" PRIMARY KEY", "") + index)
    destination.call("apply_adm.set_key_columns", "item", "note")
    destination.execute("UPDATE item SET id = 100")
    stream.source.run("UPDATE item SET note = NULL; UPDATE item SET stock = 8")
    assert items(stream, "id, stock, note") == [(100, 8, None)]

    destination.call("apply_adm.set_parameter", "the_apply", "allow_duplicate_rows", "Y")
    destination.execute("INSERT INTO item TABLE item")
    stream.source.execute("UPDATE item SET stock = 7")
    assert items(stream, "stock") == [(7,), (8,)]

    destination.call("apply_adm.set_parameter", "the_apply", "allow_duplicate_rows", "N")
    stream.source.execute("UPDATE item SET price = 7")
    expect_error(stream, 1422, "several rows have key (note)=(NULL) in table public.item")


def test_conflicts_are_kept_up_to_a_count_and_values_shown_only_to_readers(sandbox: Sandbox, stream: Stream) -> None:
    destination = start_with_a_row(stream)
    set_handler(destination, "OVERWRITE", "stock", "stock")
    for last_id in (98, 99, 100099):
        destination.execute("SELECT setval('streams_catalog.resolved_conflict_conflict_id_seq', %s)", last_id)
        destination.execute("UPDATE item SET stock = -1")
        stream.source.execute("UPDATE item SET stock = stock + 1")
        stream.sync()
    assert destination.column("SELECT conflict_id FROM dba_apply_conflicts") == [100100]

    monitor = sandbox.session(destination)
    shown = "SELECT winner, key_values FROM dba_apply_conflicts"
    monitor.execute("SET ROLE pg_monitor")
    assert monitor.rows(shown) == [("SOURCE", None)]
    destination.execute("GRANT SELECT ON item TO pg_monitor")
    assert monitor.rows(shown) == [("SOURCE", {"id": "1"})]
    destination.execute("ALTER TABLE item ENABLE ROW LEVEL SECURITY")
    assert monitor.rows(shown) == [("SOURCE", None)]


def test_views_show_the_settings_of_each_column(destination: Database) -> None:
    destination.execute(ITEM)
    set_handler(destination, "MAXIMUM", "version", "note, version")
    destination.call("apply_adm.compare_old_values", "item", "stock", "DELETE", False)
    assert destination.rows("TABLE dba_apply_conflict_columns ORDER BY column_name") == [
        ("public", "item", "MAXIMUM", "version", column) for column in ("note", "version")]
    assert destination.rows("TABLE dba_apply_table_columns") == [("public", "item", "stock", "NO", "YES")]

"""No call drops undelivered changes without a word."""

import re

import pytest

from harness import Database, Proxy, Stream, assert_same_contents
from harness.one_call import OneCall
from harness.samples import KV

REMOVE = "SELECT streams_adm.remove_destination('east')"
PROCESSES = "SELECT count(*) FROM streams_catalog.process"


def set_apply(database: Database, verb: str) -> None:
    database.execute(f"SELECT apply_adm.{verb}_apply(apply_name) FROM dba_apply")


@pytest.mark.core
def test_both_ways_are_delivered_first(source: Database, destination: Database) -> None:
    source.execute(KV)
    call = OneCall(source, destination)
    destination.call("streams_adm.create_database_link", "home", source.conninfo)
    call.maintain("tables", "kv", bi_directional=True)
    call.sync()
    for key, (writer, reader) in enumerate([(source, destination), (destination, source)]):
        set_apply(reader, "stop")
        writer.execute("INSERT INTO kv VALUES (%s, 0)", key)
        refusal = source.refusal(REMOVE)
        assert "is stopped" in refusal and "force => true" in refusal
        assert source.value(PROCESSES) >= 3 and destination.value(PROCESSES) >= 3
        set_apply(reader, "start")
    source.execute("INSERT INTO kv SELECT generate_series(10, 5000)")
    destination.execute("INSERT INTO kv SELECT generate_series(5001, 9999)")
    source.execute(REMOVE)
    assert source.value(PROCESSES) == destination.value(PROCESSES) == 0
    assert source.value("SELECT count(*) FROM kv") == 9992
    assert_same_contents(source, destination, ["kv"])


def test_force_discards_the_backlog_and_the_error_queue(source: Database, destination: Database) -> None:
    source.execute(KV)
    call = OneCall(source, destination)
    call.maintain("tables", "kv")
    call.sync()
    destination.execute("INSERT INTO kv VALUES (1, 0)")
    source.run("INSERT INTO kv VALUES (1, 1)", "INSERT INTO kv VALUES (2, 2)")
    assert "in the error queue" in source.refusal(REMOVE)
    assert "in the error queue" in source.refusal("SELECT streams_adm.remove_destination('east', NULL)")
    source.call("streams_adm.remove_destination", ' "East" ', force=True)
    assert source.value(PROCESSES) == destination.value(PROCESSES) == 0
    assert destination.rows("TABLE kv") == [(1, 0)]


def test_a_destination_out_of_reach_needs_force(source: Database, destination: Database) -> None:
    source.execute(KV)
    hints: list[str] = []
    source.connection.add_notice_handler(lambda notice: hints.append(notice.message_hint or ""))
    with Proxy(destination) as proxy:
        call = OneCall(source, destination, proxy.conninfo)
        call.maintain("tables", "kv")
        call.sync()
        source.run("BEGIN", REMOVE)
        proxy.refuse()
        proxy.cut()
        assert "force => true" in source.refusal("COMMIT")
        source.execute("INSERT INTO kv VALUES (1, 1)")
        assert "force => true" in source.refusal(REMOVE)
        source.call("streams_adm.remove_destination", "east", True)
    assert source.value(PROCESSES) == 0
    destination.run(*re.findall(r"SELECT .*?;", hints[-1]))
    assert destination.value(PROCESSES) == 0 and destination.rows("TABLE dba_streams_status") == []


def test_dropping_by_hand_says_what_is_undelivered(stream: Stream) -> None:
    source, destination = stream.source, stream.destination
    stream.replicate(KV)
    stream.stop("apply")
    source.execute("INSERT INTO kv VALUES (1, 1)")
    destination.wait_for("SELECT EXISTS (SELECT FROM streams_catalog.stored_batch WHERE messages > 0)")
    destination.call("apply_adm.drop_apply", "the_apply")
    assert any("THE_APPLY is dropped with changes" in notice for notice in destination.notices)
    assert "holds changes of HQ.EXAMPLE.COM" in destination.refusal("SELECT streams_adm.remove_queue('apply_queue')")
    stream.add_rules("apply", "table", "kv")
    stream.start("apply")
    stream.assert_in_sync()

    stream.stop("propagation")
    source.execute("INSERT INTO kv VALUES (2, 2)")
    source.wait_for("SELECT message_lag > 0 FROM v$buffered_subscribers")
    source.call("capture_adm.drop_capture", "the_capture")
    assert any("THE_CAPTURE is dropped with changes" in notice for notice in source.notices)
    destination.notices.clear()
    destination.run("SELECT apply_adm.drop_apply('the_apply')", "SELECT streams_adm.remove_queue('apply_queue')")
    assert destination.notices == []

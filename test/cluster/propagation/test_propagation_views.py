"""The live counters of queues and propagations, and the tools for a link."""

from harness import Sandbox, Stream
from harness.samples import EVENTS, KV, insert_events


def test_counters_follow_the_changes(stream: Stream) -> None:
    stream.replicate(EVENTS)
    source, destination = stream.source, stream.destination
    stream.stop("propagation", "apply")
    source.run(insert_events(1, 100), insert_events(101, 150))
    source.wait_for("SELECT (num_msgs, cnum_msgs, spill_msgs) = (150, 150, 0) FROM v$buffered_queues")
    assert source.rows("SELECT subscriber_name, subscriber_type, num_msgs, message_lag FROM v$buffered_subscribers") \
        == [("THE_PROPAGATION", "PROXY", 150, 150)]
    assert source.rows("SELECT sender_name, cnum_msgs, publisher_state FROM v$buffered_publishers") == [
        ("THE_CAPTURE", 150, "PUBLISHING MESSAGES")]
    source.wait_for("SELECT total_messages_enqueued = 150 FROM v$streams_capture")

    # With the apply stopped, the changes move to the destination's queue table.
    stream.start("propagation")
    destination.wait_for("SELECT (num_msgs, spill_msgs, cspill_msgs) = (150, 150, 150) FROM v$buffered_queues")
    source.wait_for("SELECT num_msgs = 0 FROM v$buffered_queues")
    sent = source.record("TABLE v$propagation_sender")
    received = destination.record("TABLE v$propagation_receiver")
    assert sent["total_msgs"] == received["total_msgs"] == source.value("SELECT total_number FROM dba_queue_schedules")
    assert sent["total_msgs"] == 150 and sent["total_bytes"] > 150 * 1024 and sent["last_lcr_latency"] > 0
    assert (sent["spid"], sent["process_name"][0]) == (source.worker("propagation"), "P")
    assert [received[name] for name in ("src_dbname", "src_queue_name", "propagation_name", "spid")] == [
        "HQ.EXAMPLE.COM", "CAPTURE_QUEUE", "THE_PROPAGATION", destination.worker("receiver")]

    stream.start("apply")
    stream.assert_in_sync()
    destination.wait_for("SELECT (num_msgs, total_dequeued_msg) = (0, 150) FROM v$buffered_subscribers")

    total = "SELECT total_msgs FROM v$propagation_sender"
    stream.stop("propagation")
    assert source.value(total) == 150
    source.call("propagation_adm.stop_propagation", "the_propagation", force=True)
    assert source.value(total) == 0
    stream.start("propagation")
    source.execute(insert_events(151, 157))
    source.wait_for(f"SELECT ({total}) = 7")


def test_compression_changes_on_a_running_propagation(sandbox: Sandbox, stream: Stream) -> None:
    proxy = sandbox.proxy(stream)
    stream.replicate(EVENTS)
    pid = stream.source.worker("propagation")

    def bytes_on_the_wire(compression: str) -> int:
        stream.source.call("propagation_adm.set_parameter", "the_propagation", "Compression", compression)
        before = proxy.bytes_sent
        stream.source.execute("INSERT INTO events SELECT id, repeat('text', 250) FROM generate_series(1, 1000) id")
        stream.destination.wait_for("SELECT count(*) = %s FROM events",
                                    stream.source.value("SELECT count(*) FROM events"))
        return proxy.bytes_sent - before

    # AUTO spares a peer on this host.
    assert bytes_on_the_wire("auto") > 1_000_000
    assert bytes_on_the_wire(" lz4 ") < 100_000
    assert bytes_on_the_wire("none") > 1_000_000
    stream.assert_in_sync()
    assert stream.source.workers("propagation") == [pid]
    assert stream.destination.value("SELECT total_bytes - total_wire_bytes FROM v$propagation_receiver") > 900_000
    assert stream.source.rows("SELECT parameter, value FROM dba_propagation_parameters WHERE set_by_user = 'YES'") == [
        ("COMPRESSION", "NONE")]
    assert "AUTO or LZ4 or NONE" in stream.source.refusal(
        "SELECT propagation_adm.set_parameter('the_propagation', 'compression', 'zip')")


def test_measure_link(sandbox: Sandbox, stream: Stream) -> None:
    proxy = sandbox.proxy(stream)
    stream.create_queues()
    proxy.delay_seconds = 0.025
    measured = stream.source.record("SELECT * FROM streams_adm.measure_link('East.Example.Com')")
    assert measured["round_trip_ms"] >= 50 and measured["mb_per_second"] > 0
    proxy.refuse()
    assert "database link EAST.EXAMPLE.COM" in stream.source.refusal(
        "SELECT streams_adm.measure_link('east.example.com')")


def test_alter_propagation(stream: Stream) -> None:
    stream.replicate(EVENTS + KV)
    source = stream.source
    stream.add_rules("propagation", "table", "kv")
    only_kv = stream.view("propagation")["rule_set_name"]

    def arrivals(row: int, **changes: object) -> list[str]:
        source.call("propagation_adm.alter_propagation", "the_propagation", **changes)
        source.run(insert_events(row, row), f"INSERT INTO kv VALUES ({row}, 0)")
        stream.sync()
        return [table for table in ("events", "kv")
                if stream.destination.rows(f"SELECT id FROM {table} WHERE id = {row}")]

    assert arrivals(1) == ["kv"]
    assert arrivals(2, remove_rule_set=True, negative_rule_set_name=only_kv) == ["events"]
    assert "both positive and negative" in source.refusal(
        "SELECT propagation_adm.alter_propagation('the_propagation', %s)", only_kv)
    assert arrivals(3, remove_negative_rule_set=True) == ["events", "kv"]
    assert arrivals(4, rule_set_name=only_kv) == ["kv"]

"""The status says when a stream tries again, and wait_for_sync does not wait for that."""

from harness import Sandbox, wait_until
from harness.samples import KV


def test_wait_for_sync_ends_the_back_off(sandbox: Sandbox) -> None:
    stream = sandbox.own_stream()
    source = stream.source
    stream.replicate(KV)
    assert source.rows("SELECT db_link, next_retry_time FROM dba_streams_status") == [("EAST.EXAMPLE.COM", None)]
    # As after a long outage.
    source.call("propagation_adm.set_parameter", "the_propagation", "retry_interval", "300")
    stream.destination.server.stop()
    source.execute("INSERT INTO kv VALUES (1, 1)")
    source.wait_for("SELECT next_retry_time > error_date FROM dba_streams_status")
    process = "SELECT failures, error_date FROM streams_catalog.process WHERE streams_type = 'PROPAGATION'"
    before = source.record(process)

    # So short a call asks only once, which is in vain if the last try has only just begun.
    def has_tried_again() -> bool:
        assert "timed out" in source.refusal("SELECT streams_adm.wait_for_sync(timeout => '0.1 s')")
        return source.record(process)["error_date"] > before["error_date"]

    wait_until(has_tried_again, "a try before its time")
    assert source.record(process)["failures"] == before["failures"]

    stream.destination.server.start()
    stream.assert_in_sync()

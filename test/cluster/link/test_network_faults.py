"""Links that are down, cut, stalled, slow or noisy."""

import pytest
from psycopg.conninfo import conninfo_to_dict, make_conninfo

from harness import Proxy, Sandbox, Stream, wait_until
from harness.faults import fault, release
from harness.samples import EVENTS, event_transactions, insert_events


@pytest.fixture
def proxy(sandbox: Sandbox, stream: Stream) -> Proxy:
    """The proxy on the link of `stream`, which replicates the events table."""
    proxy = sandbox.proxy(stream)
    stream.replicate(EVENTS)
    return proxy


def assert_recovers(stream: Stream) -> None:
    stream.assert_in_sync()
    stream.source.wait_for("SELECT status = 'ENABLED' AND error_message IS NULL FROM dba_propagation")


def test_unreachable_link_is_reported_and_retried(stream: Stream, proxy: Proxy) -> None:
    proxy.refuse()
    stream.source.execute(insert_events(1, 10))
    stream.wait_for_error("propagation", "EAST.EXAMPLE.COM")
    row = stream.view("propagation")
    assert row["status"] == "ENABLED" and row["error_date"] is not None

    proxy.resume()
    assert_recovers(stream)


@pytest.mark.core
def test_damaged_batch_is_refused_and_sent_again(stream: Stream, proxy: Proxy) -> None:
    proxy.corrupt()
    stream.source.execute(insert_events(1, 200))
    wait_until(lambda: proxy.corruptions, "a large message")
    stream.wait_for_error("propagation", "damaged batch")
    assert_recovers(stream)


def test_link_cut_with_batches_in_flight(stream: Stream, proxy: Proxy) -> None:
    proxy.stall()
    sent = proxy.bytes_sent
    stream.source.run(*event_transactions(megabytes=1))
    wait_until(lambda: proxy.bytes_sent > sent, "something to be in flight")
    proxy.cut()
    proxy.resume()
    assert_recovers(stream)


def test_link_cut_in_the_middle_of_a_transaction(stream: Stream, proxy: Proxy) -> None:
    with fault(stream.source, "propagation_before_send", "wait", skip=4):
        stream.source.execute(insert_events(1, 10000))
    proxy.cut()
    release(stream.source, "propagation_before_send")
    assert_recovers(stream)


def test_propagation_can_be_stopped_on_a_stalled_link(stream: Stream, proxy: Proxy) -> None:
    proxy.stall()
    sent = proxy.bytes_sent
    stream.source.execute(insert_events(1, 2000))
    wait_until(lambda: proxy.bytes_sent > sent, "something to be in flight")
    stream.stop("propagation")
    wait_until(lambda: not stream.source.workers("propagation"), "the propagation to end")

    # The old connection's batches and the new one's now arrive side by side.
    connections = proxy.connections
    stream.start("propagation")
    wait_until(lambda: proxy.connections > connections, "a new connection")
    proxy.resume()
    assert_recovers(stream)


def test_slow_link(stream: Stream, proxy: Proxy) -> None:
    proxy.delay_seconds = 0.025
    stream.source.run(*event_transactions(megabytes=3), "DELETE FROM events WHERE id < 5")
    stream.assert_in_sync()
    assert stream.view("propagation")["error_message"] is None


def test_link_gets_past_a_host_that_is_silent(sandbox: Sandbox, stream: Stream) -> None:
    silent = sandbox.proxy(stream)
    silent.stall()
    first = conninfo_to_dict(silent.conninfo)
    stream.link_conninfo = make_conninfo(silent.conninfo, host=f"{first['host']},{first['host']}", connect_timeout=2,
                                         port=f"{first['port']},{stream.destination.server.port}")
    stream.replicate(EVENTS)
    stream.source.execute(insert_events(1, 10))
    stream.assert_in_sync()
    assert silent.connections > 0

"""Backlogs that wait in WAL, for the capture."""

from contextlib import contextmanager
from typing import Iterator

from .stream import Stream
from .waiting import wait_until


def stop_capture(stream: Stream) -> None:
    stream.stop("capture")
    wait_until(lambda: not stream.source.workers("capture"), "the capture to end")


@contextmanager
def undecoded(stream: Stream) -> Iterator[None]:
    """The capture meets what the block commits only once all of it is in WAL."""
    stop_capture(stream)
    yield
    stream.start("capture")

"""Backlogs that wait in WAL, for the capture."""

from contextlib import contextmanager
from typing import Iterator

from .stream import Stage, Stream
from .waiting import wait_until


def stop_and_wait(stream: Stream, stage: Stage) -> None:
    stream.stop(stage)
    wait_until(lambda: not stream.home(stage).workers(stage), f"the {stage} to end")


@contextmanager
def undecoded(stream: Stream) -> Iterator[None]:
    """The capture meets what the block commits only once all of it is in WAL."""
    stop_and_wait(stream, "capture")
    yield
    stream.start("capture")

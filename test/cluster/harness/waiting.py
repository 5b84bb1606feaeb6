"""Waiting on a condition instead of on the clock."""

import os
import time
from typing import Callable, TypeVar

T = TypeVar("T")

# A guard against hangs, not a claim about speed: generous enough for a loaded machine.
TIMEOUT_SECONDS = float(os.environ.get("PG_STREAMS_TEST_TIMEOUT", "60"))


def wait_until(condition: Callable[[], T | None], what: str, timeout: float = TIMEOUT_SECONDS) -> T:
    """Poll until `condition` returns something true, and return that. `what` completes "waiting for ..."."""
    deadline = time.monotonic() + timeout
    pause = 0.005
    while True:
        result = condition()
        if result:
            return result
        if time.monotonic() > deadline:
            raise TimeoutError(f"gave up after {timeout:g} s waiting for {what}")
        time.sleep(pause)
        pause = min(pause * 1.5, 0.1)

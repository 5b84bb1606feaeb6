"""Sampling the private memory of servers' processes."""

import re
import threading
from pathlib import Path

from .server import Server

_INTERVAL_SECONDS = 0.02


class MemoryWatch:
    """Keeps each process's peak RssAnon, which leaves out shared memory and mapped files, during a `with` block."""

    def __init__(self, *servers: Server) -> None:
        self._servers = servers
        self._peak_bytes: dict[int, int] = {}
        self._titles: dict[int, str] = {}
        self._finished = threading.Event()
        self._thread = threading.Thread(target=self._watch, daemon=True)

    def __enter__(self) -> "MemoryWatch":
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._finished.set()
        self._thread.join()

    @property
    def peak_bytes(self) -> int:
        """Of the largest process."""
        assert self._peak_bytes, "no process was sampled"
        return max(self._peak_bytes.values())

    def assert_below(self, limit_bytes: int) -> None:
        print(f"peak private memory: {self.peak_bytes >> 20} MB")
        over = {f"{self._titles[pid]} [{pid}]": f"{peak >> 20} MB"
                for pid, peak in self._peak_bytes.items() if peak > limit_bytes}
        assert not over, f"private memory above {limit_bytes >> 20} MB: {over}"

    def _watch(self) -> None:
        while not self._finished.is_set():
            for server in self._servers:
                for pid in server.children():
                    self._sample(pid)
            self._finished.wait(_INTERVAL_SECONDS)

    def _sample(self, pid: int) -> None:
        try:
            found = re.search(r"RssAnon:\s*(\d+) kB", Path(f"/proc/{pid}/status").read_text())
            if found and int(found[1]) * 1024 > self._peak_bytes.get(pid, 0):
                self._titles[pid] = Path(f"/proc/{pid}/cmdline").read_text().strip("\0 ")
                self._peak_bytes[pid] = int(found[1]) * 1024
        except (FileNotFoundError, ProcessLookupError):
            pass  # The process has just ended.

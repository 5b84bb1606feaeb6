"""A server's log file."""

import re
from pathlib import Path

# Signal 9 is the tests' own doing; every other deadly signal is a fault.
_TROUBLE = re.compile(
    r"was terminated by signal (?!9\b)|TRAP: |PANIC: |terminate called|AddressSanitizer|: runtime error: |"
    r"WARNING: .*(\bleak|was not closed|still active|still referenced|don't own a lock|non-empty SPI stack|"
    r"problem in alloc set|write past chunk end)")


class Log:
    """Reads from the last `mark`, so that a test on a shared server sees only its own lines."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._start = 0
        path.touch()

    def mark(self) -> None:
        self._start = self.path.stat().st_size

    def text(self) -> str:
        with self.path.open("rb") as file:
            file.seek(self._start)
            return file.read().decode(errors="replace")

    def tail(self, lines: int = 120) -> str:
        return "\n".join(line[:500] for line in self.text().splitlines()[-lines:])

    def trouble(self) -> list[str]:
        """The lines that report a crashed process, a sanitizer's finding or a leaked resource."""
        return [line for line in self.text().splitlines() if _TROUBLE.search(line)]

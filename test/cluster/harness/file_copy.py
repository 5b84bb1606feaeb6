"""A copy of a server's files, slots included, that can be put back under the same path."""

import os
import shutil
import signal
import tempfile
from pathlib import Path

from .server import Server, Settings


class FileCopy:
    def __init__(self, server: Server, *, running: bool = False) -> None:
        """Copy the stopped server and start it again or, if `running`, copy it as a disk snapshot would."""
        self.server = server
        self._folder = Path(tempfile.mkdtemp(dir=server.data.parent)) / "data"
        if not running:
            server.stop()
            shutil.copytree(server.data, self._folder)
            server.start()
            return
        os.kill(server.pid, signal.SIGSTOP)
        frozen = [server.pid, *server.children()]
        try:
            for pid in frozen:
                os.kill(pid, signal.SIGSTOP)
            shutil.copytree(server.data, self._folder, ignore=shutil.ignore_patterns("postmaster.pid"))
        finally:
            for pid in reversed(frozen):
                os.kill(pid, signal.SIGCONT)

    def put_back(self, settings: Settings | None = None) -> None:
        """Replace the server's files with the copy, and start it."""
        self.server.stop("immediate")
        shutil.rmtree(self.server.data)
        shutil.copytree(self._folder, self.server.data)
        self.server.installation.hand_over(self.server.data)
        self.server.restart(settings=settings)

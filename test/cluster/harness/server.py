"""One server: its settings, its life cycle and its processes."""

import itertools
import os
import shutil
import signal
import socket
import subprocess
from pathlib import Path
from typing import Literal, Mapping

import psycopg
from psycopg import sql

from .database import LOOPBACK, Database
from .installation import Installation
from .log import Log
from .waiting import TIMEOUT_SECONDS, wait_until

Settings = Mapping[str, str | int]
StopMode = Literal["fast", "immediate"]

_STOP_SIGNALS = {"fast": signal.SIGINT, "immediate": signal.SIGQUIT}


class Server:
    """The postmaster is our child, and ends with the thread that started it: start servers from the main thread."""

    def __init__(self, installation: Installation, name: str, data: Path, settings: Settings) -> None:
        self.installation = installation
        self.name = name
        self.data = data
        self.settings = dict(settings)
        self.log = Log(data.with_suffix(".log"))
        self._postmaster: subprocess.Popen[bytes] | None = None
        self._numbers = itertools.count(1)
        self._environment: dict[str, str] = {}

        # A bound socket that never listens keeps the port ours while the server is down, yet lets the server bind it.
        self._reservation = socket.socket()
        self._reservation.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        self._reservation.bind((LOOPBACK, 0))
        self.port: int = self._reservation.getsockname()[1]
        self.admin = Database(self, "postgres")

    @property
    def pid(self) -> int:
        assert self._postmaster, f"{self.name} is not running"
        return self._postmaster.pid

    @property
    def running(self) -> bool:
        return self._postmaster is not None and self._postmaster.poll() is None

    def start(self) -> None:
        assert not self.running, f"{self.name} is running already"
        self.write_settings()
        # The parent-death signal stops the server even if this process is killed before it can clean up.
        command = ["setpriv", "--pdeathsig", "QUIT", str(self.installation.bindir / "postgres"), "-D", str(self.data)]
        options = self.installation.process_options()
        options["env"] = self._environment | options["env"]
        with self.log.path.open("ab") as log:
            self._postmaster = subprocess.Popen(command, stdout=log, stderr=log, start_new_session=True, **options)
        self.wait_until_ready()

    def stop(self, mode: StopMode = "fast") -> None:
        if self._postmaster:
            self._postmaster.send_signal(_STOP_SIGNALS[mode])
            self._postmaster.wait(TIMEOUT_SECONDS)
            self._postmaster = None

    def restart(self, mode: StopMode = "fast", settings: Settings | None = None) -> None:
        self.stop(mode)
        self.settings.update(settings or {})
        self.start()

    def skew_clock(self, seconds: int) -> None:
        """Restart with a clock that is off by so much."""
        library = self.data.with_suffix(".so")
        subprocess.run(["g++", "-shared", "-fPIC", f"-DSKEW_SECONDS={seconds}", "-o", library,
                        Path(__file__).with_name("skewed_clock.cpp")], check=True)
        self._environment = {"LD_PRELOAD": str(library)}
        self.restart()

    def reload(self, settings: Settings) -> None:
        """Change settings of the running server, and return once new connections have them."""
        def load_time() -> object:
            with self.admin.session() as session:
                return session.value("SELECT pg_conf_load_time()")

        before = load_time()
        self.settings.update(settings)
        self.write_settings()
        self.admin.execute("SELECT pg_reload_conf()")
        wait_until(lambda: load_time() != before, f"{self.name} to reload its settings")

    def promote(self) -> None:
        assert self.admin.value("SELECT pg_promote()"), f"{self.name} was not promoted"

    def destroy(self) -> None:
        """Stop at once and remove the data. May be repeated."""
        self.admin.close()
        self.stop("immediate")
        self._reservation.close()
        shutil.rmtree(self.data, ignore_errors=True)

    def wait_until_ready(self) -> None:
        wait_until(self._is_ready, f"{self.name} to accept connections")

    def database(self, name: str | None = None, *, encoding: str = "UTF8", extension: bool = True) -> Database:
        """Create a database, with pg_streams in it unless the installation is a plain one."""
        name = name or f"{self.name}_{next(self._numbers)}"
        # template1 has the extension, and copying it is several times as quick as running the install script.
        template = "template1" if extension and encoding == "UTF8" else "template0"
        self.admin.execute(sql.SQL("CREATE DATABASE {} TEMPLATE {} ENCODING {}").format(
            sql.Identifier(name), sql.Identifier(template), encoding))
        database = Database(self, name)
        if extension and self.installation.has_extension and template == "template0":
            database.execute("CREATE EXTENSION pg_streams")
        return database

    def children(self) -> list[int]:
        """The postmaster's processes, found without asking the server."""
        return [int(pid) for pid in Path(f"/proc/{self.pid}/task/{self.pid}/children").read_text().split()]

    def kill(self, pid: int) -> bool:
        """SIGKILL one of this server's processes and wait out the recovery. False if it had gone already."""
        before = self.crash_count()
        if pid not in self.children():
            return False
        try:
            os.kill(pid, signal.SIGKILL)
        except ProcessLookupError:
            return False
        wait_until(lambda: pid not in self.children(), f"process {pid} to end")
        # The postmaster deals with a child's death before it answers the next connection.
        self.wait_until_ready()
        return self.crash_count() > before

    def crash_count(self) -> int:
        """How often the postmaster has started over after losing a process."""
        return self.log.text().count("all server processes terminated; reinitializing")

    def _is_ready(self) -> bool:
        if not self.running:
            raise RuntimeError(f"{self.name} is not running:\n{self.log.tail(30)}")
        try:
            self.admin.session().close()
        except psycopg.OperationalError:
            return False
        return True

    def write_settings(self) -> None:
        fixed = {"listen_addresses": LOOPBACK, "port": self.port, "unix_socket_directories": "",
                 "cluster_name": self.name, "log_line_prefix": "%m [%p] %b %d: ", "log_checkpoints": "off"}
        lines = ["{} = '{}'\n".format(name, str(value).replace("'", "''"))
                 for name, value in {**fixed, **self.settings}.items()]
        (self.data / "postgresql.conf").write_text("".join(lines))

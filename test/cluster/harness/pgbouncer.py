"""Debian's PgBouncer on loopback, in front of one database."""

import shutil
import socket
import subprocess
from typing import Literal

from psycopg.conninfo import make_conninfo

from .database import LOOPBACK, SUPERUSER, Database, Session
from .waiting import TIMEOUT_SECONDS, wait_until

PoolMode = Literal["session", "transaction", "statement"]


class PgBouncer:
    """Connect with `conninfo`. Further keywords are settings of pgbouncer.ini."""

    def __init__(self, target: Database, pool_mode: PoolMode, **settings: object) -> None:
        # As for a server, a bound socket that never listens keeps the port ours.
        self._reservation = socket.socket()
        self._reservation.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        self._reservation.bind((LOOPBACK, 0))
        self._port = self._reservation.getsockname()[1]
        self.conninfo = make_conninfo(target.conninfo, port=self._port)

        folder = target.server.data.with_name(f"pgbouncer-{self._port}")
        folder.mkdir()
        (folder / "users").write_text(f'"{SUPERUSER}" ""\n')
        settings = {"listen_addr": LOOPBACK, "listen_port": self._port, "unix_socket_dir": "", "auth_type": "trust",
                    "auth_file": folder / "users", "pool_mode": pool_mode, "ignore_startup_parameters": "options",
                    "logfile": folder / "log", **settings}
        (folder / "pgbouncer.ini").write_text("\n".join([
            "[databases]", f"{target.name} = host={LOOPBACK} port={target.server.port}",
            "[pgbouncer]", *(f"{name} = {value}" for name, value in settings.items()), ""]))
        target.server.installation.hand_over(folder)
        program = shutil.which("pgbouncer") or "/usr/sbin/pgbouncer"
        self._process = subprocess.Popen(["setpriv", "--pdeathsig", "QUIT", program, "-q", folder / "pgbouncer.ini"],
                                         **target.server.installation.process_options())
        wait_until(self._is_listening, "PgBouncer to listen")

    def __enter__(self) -> "PgBouncer":
        return self

    def __exit__(self, *_: object) -> None:
        self._process.kill()
        self._process.wait(TIMEOUT_SECONDS)
        self._reservation.close()

    def session(self) -> Session:
        return Session(self.conninfo)

    def _is_listening(self) -> bool:
        assert self._process.poll() is None, "PgBouncer has exited"
        with socket.socket() as client:
            return client.connect_ex((LOOPBACK, self._port)) == 0

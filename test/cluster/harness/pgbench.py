"""pgbench's TPC-B load, whose balances show any transaction that was lost, repeated or applied in part."""

import itertools
import subprocess
import threading
from contextlib import contextmanager
from typing import Iterator

from .database import Database, Session


class Pgbench:
    TABLES = ("pgbench_accounts", "pgbench_branches", "pgbench_history", "pgbench_tellers")

    def __init__(self, database: Database, seed: int = 1) -> None:
        self._database = database
        self._installation = database.server.installation
        self._seeds = itertools.count(seed)

    def initialize(self, scale: int = 1) -> None:
        """Create and fill the tables. The same scale gives the same contents in any database."""
        steps = "dtGvp" if self._installation.major >= 13 else "dtgvp"
        self._installation.run("pgbench", "--initialize", f"--init-steps={steps}", f"--scale={scale}",
                               self._database.conninfo)

    def run(self, transactions: int, clients: int = 2) -> None:
        self._installation.run("pgbench", *self._arguments(clients, f"--transactions={transactions // clients}"))

    @contextmanager
    def running(self, rate: int = 200, clients: int = 2) -> Iterator[None]:
        """Keep up `rate` transactions a second during the block, starting over whenever the server goes away."""
        finished = threading.Event()

        def keep_up() -> None:
            while not finished.is_set():
                command = [str(self._installation.bindir / "pgbench"),
                           *self._arguments(clients, f"--rate={rate}", "--time=60")]
                with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL,
                                      **self._installation.process_options()) as process:
                    while not finished.wait(0.1) and process.poll() is None:
                        pass
                    process.terminate()

        thread = threading.Thread(target=keep_up, daemon=True)
        thread.start()
        try:
            yield
        finally:
            finished.set()
            thread.join()
        # A commit that pgbench had already sent may still be on its way.
        self._database.wait_for("""SELECT NOT EXISTS (SELECT FROM pg_stat_activity
                                   WHERE datname = current_database() AND application_name = 'pgbench')""")

    @staticmethod
    def assert_balanced(session: Session) -> None:
        sums = session.record("""
            SELECT (SELECT sum(abalance) FROM pgbench_accounts) AS accounts,
                   (SELECT sum(tbalance) FROM pgbench_tellers) AS tellers,
                   (SELECT sum(bbalance) FROM pgbench_branches) AS branches,
                   (SELECT coalesce(sum(delta), 0) FROM pgbench_history) AS history""")
        assert len(set(sums.values())) == 1, f"the balances disagree: {sums}"

    def _arguments(self, clients: int, *more: str) -> list[str]:
        return ["--no-vacuum", "--protocol=prepared", f"--client={clients}", f"--random-seed={next(self._seeds)}",
                *more, self._database.conninfo]

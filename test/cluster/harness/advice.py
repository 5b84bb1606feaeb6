"""Following the advice of health_check."""

from .database import Database
from .psql import run_psql
from .waiting import wait_until


def advice(database: Database, text: str) -> list[str]:
    return database.column("SELECT advice FROM streams_adm.health_check() WHERE strpos(finding, %s) > 0", text)


def run_advice(database: Database, text: str, **variables: object) -> None:
    scripts = wait_until(lambda: advice(database, text), f"the finding {text!r}")
    run_psql(database, "\n".join(scripts), True, **variables)
    if "restart the server" in scripts[0]:
        database.server.restart()


def mend(database: Database, text: str, **variables: object) -> None:
    run_advice(database, text, **variables)
    wait_until(lambda: not advice(database, text), f"the finding {text!r} to go")

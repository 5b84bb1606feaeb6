"""Running a script with psql."""

import subprocess

from .database import Database
from .installation import clean_environment


def run_psql(database: Database, script: str, stops_on_error: bool = True, **variables: object) -> str:
    """Return what psql wrote to stderr. Without `stops_on_error` it goes on, as it does when a script is pasted."""
    command = [str(database.server.installation.bindir / "psql"), "-Xq", database.conninfo]
    command += [f"--set={name}={value}" for name, value in [("ON_ERROR_STOP", stops_on_error), *variables.items()]]
    result = subprocess.run(command, input=script, text=True, capture_output=True, env=clean_environment())
    print(result.stderr)
    result.check_returncode()
    return result.stderr

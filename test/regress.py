"""Run a command, `make installcheck` as a rule, with libpq's environment pointing at a throw-away server."""

import subprocess
import sys

from harness import Cluster
from harness.database import LOOPBACK, SUPERUSER
from harness.installation import clean_environment


def main(command: list[str]) -> int:
    with Cluster() as cluster:
        server = cluster.server("regress")
        address = {"PGHOST": LOOPBACK, "PGPORT": str(server.port), "PGUSER": SUPERUSER}
        status = subprocess.call(command, env=clean_environment() | address)
        trouble = server.log.trouble()
        if status != 0:
            print(f"--- the server's log ends with\n{server.log.tail(30)}", file=sys.stderr)
        if trouble:
            print("--- a server process crashed or leaked", *trouble[:20], sep="\n", file=sys.stderr)
        return 1 if status != 0 or trouble else 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))

# shellcheck shell=bash
# Sourced by every script: strict mode, the top of the work tree as the current folder, and messages.

set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/../.."

# Debian 12's own server; the other versions come from conda-forge.
readonly DEBIAN_MAJOR=15
# shellcheck disable=SC2034
readonly NEWEST_MAJOR=18
export PG_MAJOR=${PG_MAJOR:-$DEBIAN_MAJOR}

# Debian's, which sees the python3-* packages; another python3 may come first on the PATH.
export PYTHON=${PYTHON:-/usr/bin/python3}

# The exit status of scripts/find-postgres when it cannot fetch a version for want of micromamba.
# shellcheck disable=SC2034
readonly NO_MICROMAMBA=3

say() {
  echo "==> $*" >&2
}

die() {
  echo "${0##*/}: $*" >&2
  exit 1
}

# Prints the comment that opens the calling script.
usage() {
  sed -n '2,/^$/s/^# \?//p' "scripts/${0##*/}"
}

# Python that can import the harness and the benchmark.
run_python() {
  PYTHONPATH=$PWD/test/cluster:$PWD/test "$PYTHON" -u "$@"
}

# shellcheck shell=bash
# Sourced by every script: strict mode, the top of the work tree as the current folder, and messages.

set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/../.."

# Debian 12's own server; the other versions come from conda-forge.
readonly DEBIAN_MAJOR=15
export PG_MAJOR=${PG_MAJOR:-$DEBIAN_MAJOR}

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

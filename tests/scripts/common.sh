# shellcheck shell=bash
# What the test scripts share.
set -euo pipefail

fail() {
  echo "FAILED: $*" >&2
  exit 1
}

# expect TEXT PART...: the text holds every part.
expect() {
  local text=$1 part
  shift
  for part in "$@"; do
    [[ $text == *"$part"* ]] || fail "\"$part\" is not in: $text"
  done
}

scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

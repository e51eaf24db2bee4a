#!/usr/bin/env bash
# Celerity's tests pass on its generic backend too, so check that ours is chosen and runs the "device to peer" case.
# shellcheck source=tests/scripts/common.sh
source "$(dirname "$0")/common.sh"

all_tests=$1
# Catch2 counts a case as not run if any part of it is skipped, as the peer part is on the generic backend.
copies() { CZE_STATS=1 "$all_tests" --allow-running-no-tests "$1" 2>&1 | awk -v direction="$2" '/^ze-emulator:/ { print > "/dev/stderr" } $1 == direction { sum += $3 } END { print sum + 0 }'; }
peer=$(copies 'backend copies work*' device-to-peer)
selected=$(copies '*fence*' device-to-host)
echo "$peer peer copies in the backend's test, $selected downloads by the runtime"
((peer > 0 && selected > 0)) || fail "the Level Zero backend was not used"

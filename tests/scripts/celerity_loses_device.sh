#!/usr/bin/env bash
# A device that is lost in the middle of a Celerity program ends it, with our message. The program is far from its end then.
# shellcheck source=tests/scripts/common.sh
source "$(dirname "$0")/common.sh"

ulimit -c 0
status=0
output=$(ZE_EMULATOR_FAULTS=lose-after=3000 timeout 120 "$1" stencil2d 64 20000 2d 2>&1) || status=$?
((status != 0 && status != 124)) || fail "it ended with $status: $output"
expect "$output" "Level Zero backend: " "is lost" ZE_RESULT_ERROR_DEVICE_LOST

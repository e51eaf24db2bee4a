#!/usr/bin/env bash
# An installed `cze report` builds and runs the test of the order against SYCL, away from the checkout.
# shellcheck source=tests/scripts/common.sh
source "$(dirname "$0")/common.sh"

cp -r "$1" "$scratch/a prefix"
cd "$scratch"
"a prefix/bin/cze" report --dpcpp "$2" || fail "$(cat cze-report.txt)"
expect "$(cat cze-report.txt)" "==== "{doctor,selftest,benchmark,"order against SYCL"}": passed" "0 of 24 rounds out of order" "0 of 6 rounds stale" "End of the report"
! grep ze-emulator: cze-report.txt || fail "the emulator complained"

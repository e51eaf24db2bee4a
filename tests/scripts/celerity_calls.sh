#!/usr/bin/env bash
# Counts the copy commands per step of the 2D stencil at 4096 x 4096, on Celerity's generic backend and on ours.
# shellcheck source=tests/scripts/common.sh
source "$(dirname "$0")/common.sh"

programs=$1
commands() {
  ZE_EMULATOR_COUNTS=1 "$programs" stencil2d 4096 "$1" 2d >"$scratch/log" 2>&1 || fail "$(cat "$scratch/log")"
  ! grep -E 'MISUSE|LEAK' "$scratch/log" >&2 || fail "the emulator complained"
  awk '$3 ~ /AppendMemoryCopy|AppendLaunchKernel/ { sum += $4 } END { print sum }' "$scratch/log"
}
# Two runs differ by four steps. Each step launches the stencil once on each of the four devices.
per_step() {
  local short long
  short=$(commands 2) && long=$(commands 6) && echo $(((long - short) / 4 - 4))
}
ours=$(per_step)
generic=$(CZE_BACKEND=off per_step)
# Without a loader our library cannot start.
expect "$(CZE_LOADER=libze_absent.so "$programs" stencil2d 8 1 2>&1)" "so the generic backend is used" libze_absent.so "falling back to generic"
! CZE_LOADER=libze_absent.so CZE_BACKEND=require "$programs" stencil2d 8 1 >"$scratch/log" 2>&1 || fail "it ran without the backend"
expect "$(cat "$scratch/log")" CZE_BACKEND=require libze_absent.so
echo "copy commands per step: generic $generic, ours $ours"
((ours > 0 && generic >= 100 * ours)) || fail "that is not 100 times fewer"

#!/usr/bin/env bash
# Counts the copy commands per step of celerity_stencil at 4096 x 4096, on Celerity's generic backend and on ours.
# shellcheck source=tests/scripts/common.sh
source "$(dirname "$0")/common.sh"

stencil=$1
commands() {
  ZE_EMULATOR_COUNTS=1 "$stencil" 4096 "$1" >"$scratch/log" 2>&1 || fail "$(cat "$scratch/log")"
  ! grep -E 'MISUSE|LEAK' "$scratch/log" >&2 || fail "the emulator complained"
  awk '$3 ~ /AppendMemoryCopy|AppendLaunchKernel/ { sum += $4 } END { print sum }' "$scratch/log"
}
# Two runs differ by four steps. Each step launches the stencil once on each of the four devices.
per_step() {
  local short long
  short=$(commands 2) && long=$(commands 6) && echo $(((long - short) / 4 - 4))
}
ours=$(per_step)
# Without a loader our library cannot start, so this also shows that Celerity falls back and says why.
generic=$(CZE_LOADER=libze_absent.so per_step)
expect "$(cat "$scratch/log")" "so the generic backend is used" libze_absent.so
echo "copy commands per step: generic $generic, ours $ours"
((ours > 0 && generic >= 100 * ours)) || fail "that is not 100 times fewer"

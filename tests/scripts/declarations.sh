#!/usr/bin/env bash
# Checks level-zero-sys and the emulator's tables against Intel's headers.
# shellcheck source=tests/scripts/common.sh
source "$(dirname "$0")/common.sh"

cargo=$1 target=$2 cc=$3 header=$4
check() {
  "$cargo" run --quiet --locked --manifest-path "$(dirname "$0")/../../Cargo.toml" --target-dir "$target" \
    --example "$1" -- "$2" >"$scratch/$1.c"
  (($(grep -c _Static_assert "$scratch/$1.c") > 50)) || fail "$1 checks next to nothing"
  "$cc" -fsyntax-only "$scratch/$1.c"
}
check abi_check "$header"
check ddi_check "$(dirname "$header")/ze_ddi.h"

#!/usr/bin/env bash
# The shared library exports the pinned functions and no more, has its SONAME, and does not link the loader.
# shellcheck source=tests/scripts/common.sh
source "$(dirname "$0")/common.sh"

library=$1 soname=$2 pins=$3
diff <(nm -D --defined-only "$library" | awk '{ print $3 }' | sort) <(sed -n 's/^FUNCTION(\s*\(cze_[a-z_]*\).*/\1/p' "$pins" | sort)
dynamic=$(LC_ALL=C readelf -d "$library")
expect "$dynamic" "soname: [$soname]"
[[ $dynamic != *libze_* ]] || fail "it links the loader"

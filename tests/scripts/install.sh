#!/usr/bin/env bash
# Installs the build, in which the emulator comes only on request.
# shellcheck source=tests/scripts/common.sh
source "$(dirname "$0")/common.sh"

cmake=$1 build=$2 prefix=$3
rm -rf "$prefix"
"$cmake" --install "$build" --prefix "$prefix"
[[ -z $(find "$prefix" -name '*emulator*.so') ]] || fail "the emulator was installed unasked"
"$cmake" --install "$build" --prefix "$prefix" --component emulator
for file in bin/cze include/celerity_ze{.h,.hpp,_sycl.hpp} lib/libcelerity_ze.{so,a} lib/celerity-ze/libze_emulator.so \
  lib/cmake/CelerityZE/CelerityZEConfigVersion.cmake share/celerity-ze/celerity/{integrate.cmake,integrate/add.cmake,sycl_level_zero_backend.cc} \
  share/celerity-ze/sycl_order.cc; do
  [[ -e $prefix/$file ]] || fail "$file is missing"
done
checkout=$(cd "$(dirname "$0")/../.." && pwd)
! grep -rIlF -e "\"$build" -e "=$build" -e "\"$checkout/" -e "=$checkout/" "$prefix/lib" || fail "these name the build or the checkout"

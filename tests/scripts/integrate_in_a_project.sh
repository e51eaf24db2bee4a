#!/usr/bin/env bash
# Configures a project that adds a stand-in for Celerity and this library, in either order.
# shellcheck source=tests/scripts/common.sh
source "$(dirname "$0")/common.sh"
# shellcheck source=tests/scripts/stand_in.sh
source "$(dirname "$0")/stand_in.sh"

cmake=$1 library=$2
make_stand_in "$scratch/celerity"
cat >"$scratch/celerity/CMakeLists.txt" <<'LISTS'
cmake_minimum_required(VERSION 3.13)
project(stand_in LANGUAGES CXX)
set(CELERITY_SYCL_IMPL "${SYCL}")
function(add_sycl_to_target)
endfunction()
add_subdirectory(src/backend)
LISTS
"$cmake" -P "$library/celerity/integrate.cmake" "$scratch/celerity"
cat >"$scratch/CMakeLists.txt" <<LISTS
cmake_minimum_required(VERSION 3.20)
project(both LANGUAGES CXX)
include(FetchContent)
FetchContent_Declare(ours SOURCE_DIR "$library")
FetchContent_Declare(theirs SOURCE_DIR "$scratch/celerity")
FetchContent_MakeAvailable(\${ORDER})
LISTS

configure() {
  rm -rf "$scratch/build"
  "$cmake" -S "$scratch" -B "$scratch/build" -DCMAKE_EXPORT_COMPILE_COMMANDS=ON -DCMAKE_DISABLE_FIND_PACKAGE_CelerityZE=ON -DSYCL=DPC++ "$@" 2>&1 | tr -s ' \n' ' '
}
for order in 'ours;theirs' 'theirs;ours'; do
  expect "$(configure "-DORDER=$order")" "Level Zero backend enabled" "Generating done"
  expect "$(cat "$scratch/build/compile_commands.json")" LEVEL_ZERO_ENABLED=1 "$library/celerity/sycl_level_zero_backend.cc" "$library/include"
done
expect "$(configure -DORDER=theirs)" "Level Zero backend disabled" "Generating done"
for lack in '-DORDER=theirs' '-DORDER=ours;theirs -DSYCL=AdaptiveCpp'; do
  read -ra options <<<"$lack"
  ! output=$(configure "${options[@]}" -DCELERITY_ENABLE_LEVEL_ZERO_BACKEND=ON) || fail "it went on: $output"
  expect "$output" "needs DPC++"
done

#!/usr/bin/env bash
# Runs integrate.cmake on a stand-in for Celerity, which has nothing but the identifiers that the script looks for.
# shellcheck source=tests/scripts/common.sh
source "$(dirname "$0")/common.sh"

cmake=$1 script=$2 tree="$scratch/a checkout"

make_tree() {
  rm -rf "$tree" "$scratch/before"
  mkdir -p "$tree"/{include/backend,src/backend,cmake}
  printf 'enum class sycl_backend_type {\n  first,\n  second,\n};\n' >"$tree/include/backend/sycl_backend.h"
  printf 'struct printer<sycl_backend_type> {\n  case first: a[0];\n};\n' >"$tree/include/print_utils_internal.h"
  {
    echo '#include "stand_in.h"'
    printf 'list e::%s_backends() {\n  return backends;\n}\n' compatible available
    printf 'answer %s(t) {\n  case first: ;\n}\n' e::is_specialized e::get_priority make_sycl_backend
  } >"$tree/src/backend/sycl_backend.cc"
  printf 'make(celerity_backends)\nadd_sycl_to_target()\n' >"$tree/src/backend/CMakeLists.txt"
  printf 'use(CMakeFindDependencyMacro)\nknow(CELERITY_INSTALL_LOCATION)\n' >"$tree/cmake/celerity-config.cmake.in"
}
remember() { cp -r "$tree" "$scratch/before"; }
integrate() { "$cmake" -P "$script" "$tree" "$@" 2>&1 | tr -s ' \n' ' '; }
refused() {
  local output
  remember
  ! output=$(integrate) || fail "it should have refused: $output"
  expect "$output" "$@" "Nothing was changed"
  diff -r "$scratch/before" "$tree"
}

for line_end in '' '\r'; do
  make_tree
  find "$tree" -type f -exec sed -i "s/\$/$line_end/" {} +
  remember
  integrate
  expect "$(cat "$tree"/src/backend/* "$tree"/include/*.h "$tree"/include/backend/* "$tree"/cmake/*)" \
    'second, level_zero' '"Level Zero"' ext_oneapi_level_zero 'return true' 'return 1' 'make_sycl_level_zero_backend(' \
    'option(CELERITY_ENABLE_LEVEL_ZERO_BACKEND' 'find_dependency(CelerityZE' '@CelerityZE_DIR@'
  changed=$(diff -r "$scratch/before" "$tree" | grep -c '^[<>]' || true)
  ((changed > 20 && changed < 50)) || fail "$changed lines changed"
  expect "$(integrate)" "Nothing to change"
  integrate undo
  diff -r "$scratch/before" "$tree"
done

make_tree
sed -i 's/get_priority/get_rank/' "$tree/src/backend/sycl_backend.cc"
refused get_priority src/backend/sycl_backend.cc

# The place that it wants is in the next function, and must not be taken.
make_tree
sed -i '0,/return backends/s//return {}/' "$tree/src/backend/sycl_backend.cc"
refused compatible_backends

make_tree
rm "$tree/include/print_utils_internal.h"
refused include/print_utils_internal.h

for backend in oneapi_backend sycl_level_zero_backend; do
  make_tree
  echo "class $backend;" >"$tree/src/backend/old.cc"
  refused Remove "src/backend/old.cc: $backend"
done

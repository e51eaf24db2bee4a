#!/usr/bin/env bash
# A fork runs clang-format after integrate.cmake. `undo` must then give the earlier code, or refuse and change nothing.
# shellcheck source=tests/scripts/common.sh
source "$(dirname "$0")/common.sh"
# shellcheck source=tests/scripts/stand_in.sh
source "$(dirname "$0")/stand_in.sh"

cmake=$1 script=$2 clang_format=$3 tree=$scratch/checkout
sources=("$tree"/{include/backend/sycl_backend.h,include/print_utils_internal.h,src/backend/sycl_backend.cc})
code() { cat "${sources[@]}" | tr -d ' \t\n'; }
format() { "$clang_format" -i --style="{BasedOnStyle: $1, ColumnLimit: $2, SortIncludes: false}" "${sources[@]}"; }
integrate() { "$cmake" -P "$script" "$tree" "$@" 2>&1 | tr -s ' \n' ' '; }
make_fork() {
  make_stand_in "$tree"
  sed -i '0,/  return backends;/s//  if(is(ext_oneapi_level_zero)) add_to_the_list_of_backends(backends, first, second, sycl_backend_type::level_zero);\n&/' \
    "$tree/src/backend/sycl_backend.cc"
}

refusals=0
for style in LLVM Google Microsoft; do
  for columns in 60 80 120; do
    make_fork
    before=$(code)
    integrate replace >/dev/null
    format "$style" "$columns"
    integrate undo >/dev/null || fail "undo refused after $style at $columns columns"
    [[ $(code) == "$before" ]] || fail "after $style at $columns columns, undo left: $(cat "${sources[@]}")"

    # Earlier releases did not keep clang-format off their lines.
    integrate replace >/dev/null
    sed -i '/clang-format o/d' "${sources[@]}"
    format "$style" "$columns"
    formatted=$(code)
    if output=$(integrate undo); then
      [[ $(code) == "$before" ]] || fail "with no shield, after $style at $columns columns, undo left: $(cat "${sources[@]}")"
    else
      expect "$output" reformatted "Nothing was changed"
      [[ $(code) == "$formatted" ]] || fail "it refused, and changed a file"
      refusals=$((refusals + 1))
    fi
  done
done
((refusals > 0)) || fail "clang-format split no line, so the refusal was not tried"

#!/usr/bin/env bash
# Runs integrate.cmake on stand-ins for Celerity and for its forks.
# shellcheck source=tests/scripts/common.sh
source "$(dirname "$0")/common.sh"
# shellcheck source=tests/scripts/stand_in.sh
source "$(dirname "$0")/stand_in.sh"

cmake=$1 script=$2 tree="$scratch/a [checkout"
backends=$tree/src/backend

# make_fork NAME: a stand-in with a backend of its own, partly guarded.
make_fork() {
  make_stand_in "$tree"
  echo "struct $1 {};" | tee "$backends/$1.cc" "$backends/$1 spare.cc" >"$tree/include/backend/$1.h"
  sed -i 's/  second,/  second, level_zero/' "$tree/include/backend/sycl_backend.h"
  printf 'class %s\n    : base {\n  struct inner {};\n};\nint kept_after_class;\n' "$1" >>"$tree/include/backend/sycl_backend.h"
  sed -i -e "1a #ifdef HAS_LEVEL_ZERO\n#include <level_zero/ze_api.h>\n#else\nint kept_otherwise;\n#endif\n#include \"backend/$1.h\"" \
    -e 's/  return backends;/  if(is(ext_oneapi_level_zero))\n    add(sycl_backend_type::level_zero);\n&/' \
    -e "s/  case first: ;/  case backend_type::level_zero: {\n    switch(t) { case 1: ; }\n    return make_$1(\"}\");\n  }\n&/" \
    "$backends/sycl_backend.cc"
  sed -i "s/sycl_backend.cc)/$1.cc &/" "$backends/CMakeLists.txt"
  printf 'option(WITH_LEVEL_ZERO\n  "old (fast)" ON)\nif(WITH_LEVEL_ZERO)\n  if(x)\n  endif()\n  link(ze_loader)\nendif()\nkept_in_lists()' \
    >>"$backends/CMakeLists.txt"
  chmod +x "$backends/sycl_backend.cc"
}
remember() { rm -rf "$scratch/before" && cp -a "$tree" "$scratch/before"; }
unchanged() { diff -r "$scratch/before" "$tree" && diff <(cd "$scratch/before" && find . -executable | sort) <(cd "$tree" && find . -executable | sort); }
integrate() { "$cmake" -P "$script" "$tree" "$@" 2>&1 | tr -s ' \n' ' '; }
# refused ACTION PART...
refused() {
  local action=$1 output
  shift
  remember
  ! output=$(integrate ${action:+"$action"}) || fail "it should have refused: $output"
  expect "$output" "$@" "Nothing was changed"
  unchanged
}
live_code() { cat "$backends"/{sycl_backend.cc,CMakeLists.txt} "$tree"/include/*.h "$tree/include/backend/sycl_backend.h" "$tree"/cmake/* | grep -v 'removed by'; }

# Line ends: LF, CRLF, and both.
for line_ends in '' 's/$/\r/' '1~2s/$/\r/'; do
  make_stand_in "$tree"
  find "$tree" -type f -exec sed -i "$line_ends" {} +
  remember
  integrate
  expect "$(live_code)" 'second, level_zero' '"Level Zero"' level_zero_backend_accepts 'return true' 'return 1' \
    'make_sycl_level_zero_backend(' 'option(CELERITY_ENABLE_LEVEL_ZERO_BACKEND' 'find_dependency(CelerityZE' '@CelerityZE_DIR@'
  (($(diff -r "$scratch/before" "$tree" | grep -c '^<') == 1)) || fail "more than the enum's line was changed"
  expect "$(integrate)" "Nothing to change"
  integrate undo
  unchanged

  for backend in oneapi_backend sycl_level_zero_backend; do
    make_fork "$backend"
    find "$tree" -type f -exec sed -i "$line_ends" {} +
    refused '' "giving \`replace\`" "src/backend/$backend.cc: $backend"
    expect "$(integrate replace)" "Renamed src/backend/$backend.cc" "Renamed include/backend/$backend.h" "Changed src/backend/CMakeLists.txt, and"
    expect "$(live_code)" kept_after_class kept_otherwise kept_in_lists level_zero_backend_accepts 'STATIC  sycl_backend.cc)'
    ! live_code | grep -v 'added by' | grep -E "$backend|ze_|LEVEL_ZERO|::level_zero|inner|switch|#e" || fail "that is left"
    (($(live_code | grep -c 'case first') == 4 && $(grep -c level_zero <(live_code | grep second)) == 1)) || fail "too much is gone"
    expect "$(integrate replace)" "Nothing to change"
    expect "$(integrate)" "Nothing to change"
    integrate undo
    unchanged
  done
done

make_fork oneapi_backend
echo 'oneapi_backend also_here;' >"$tree/src/runtime.cc"
echo 'add_library(runtime src/runtime.cc)' >"$tree/CMakeLists.txt"
refused replace "by hand" src/runtime.cc

# Taking these lines out would change what the rest means.
for shared in 'if(is(ext_oneapi_level_zero)) { a(); }\nelse { b(); }' 'if(is(ext_oneapi_level_zero)) {\n} else { b(); }' \
  'if(b)\nbackends.push_back(sycl_backend_type::level_zero);' 'case first:\ncase sycl_backend_type::level_zero: return 0;'; do
  make_stand_in "$tree"
  sed -i "0,/  return backends;/s//$shared\n&/" "$backends/sycl_backend.cc"
  refused replace src/backend/sycl_backend.cc "by hand"
done
for shared in 'if(WITH_LEVEL_ZERO)\nelse()\n  set(more generic.cc)\nendif()' 'target_compile_definitions(a PUBLIC CUDA=1 BACKEND_LEVEL_ZERO_ENABLED=1)'; do
  make_stand_in "$tree"
  echo -e "$shared" >>"$backends/CMakeLists.txt"
  refused replace src/backend/CMakeLists.txt "by hand"
done

make_stand_in "$tree"
sed -i 's/get_priority/get_rank/' "$backends/sycl_backend.cc"
refused '' get_priority src/backend/sycl_backend.cc

# The place that it wants is in the next function, and must not be taken.
make_stand_in "$tree"
sed -i '0,/return backends/s//return {}/' "$backends/sycl_backend.cc"
refused '' compatible_backends

make_stand_in "$tree"
rm "$tree/include/print_utils_internal.h"
refused replace include/print_utils_internal.h

make_stand_in "$tree"
sed -i /enqueue_device_work/d "$tree/include/backend/sycl_backend.h"
refused '' enqueue_device_work

# A disk that fills up after the first files.
make_fork oneapi_backend
for signal in '' -; do
  (
    # shellcheck disable=SC2064
    trap "$signal" XFSZ
    ulimit -f 2
    refused replace
  )
done

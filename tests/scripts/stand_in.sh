# shellcheck shell=bash
# A stand-in for Celerity, which has nothing but the identifiers that integrate.cmake looks for.

make_stand_in() {
  local tree=$1
  rm -rf "$tree"
  mkdir -p "$tree"/{include/backend,src/backend,cmake}
  printf 'enum class sycl_backend_type {\n  first,\n  second,\n};\n' >"$tree/include/backend/sycl_backend.h"
  printf 'int %s;\n' enqueue_device_work sycl_event sycl_generic_backend device_kernel_launcher region_layout configuration \
    delayed_async_event per_device_submission_threads \
    >>"$tree/include/backend/sycl_backend.h"
  echo 'int hydrate;' >"$tree/include/closure_hydrator.h"
  echo 'int copy_peers;' >"$tree/include/system_info.h"
  echo '#define CELERITY_DETAIL_TRACY_ZONE_SCOPED_V' >"$tree/include/tracy.h"
  echo '#define CELERITY_LOG' >"$tree/include/log.h"
  printf 'struct printer<sycl_backend_type> {\n  case first: a[0] = "\\[é";\n};\n' >"$tree/include/print_utils_internal.h"
  {
    echo '#include "stand_in.h"'
    printf 'list e::%s_backends() {\n  return backends;\n}\n' compatible available
    printf 'answer %s(t) {\n  case first: ;\n}\n' e::is_specialized e::get_priority make_sycl_backend
  } >"$tree/src/backend/sycl_backend.cc"
  printf 'add_library(celerity_backends STATIC sycl_backend.cc)\nadd_sycl_to_target()\n' >"$tree/src/backend/CMakeLists.txt"
  printf 'use(CMakeFindDependencyMacro)\nknow(CELERITY_INSTALL_LOCATION)\n' >"$tree/cmake/celerity-config.cmake.in"
}

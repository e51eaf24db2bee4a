# Builds against the headers and the runtime in SYCL_RUNTIME, which are of another oneAPI release than the compiler.

set(headers "${SYCL_RUNTIME}/include")
add_compile_options(-Wno-deprecated-declarations "SHELL:-isystem ${headers}" "SHELL:-isystem ${headers}/sycl")
add_link_options(-nolibsycl "LINKER:-rpath-link,${SYCL_RUNTIME}/lib")
link_libraries("${SYCL_RUNTIME}/lib/libsycl.so")

if(EXISTS "${SYCL_RUNTIME}/lib/libsycl.so.8")
  # The compiler looks for these where releases after 2025.0 have them.
  foreach(name ops types vars)
    file(CONFIGURE OUTPUT "moved/sycl/__spirv/spirv_${name}.hpp" CONTENT "#include <CL/__spirv/spirv_${name}.hpp>\n")
  endforeach()
  add_compile_options("SHELL:-isystem ${PROJECT_BINARY_DIR}/moved")
  include_directories(SYSTEM BEFORE "${headers}/sycl/stl_wrappers")
else()
  add_library(image_table OBJECT image_table.cc)
  link_libraries(image_table)
  add_link_options(LINKER:--wrap=__sycl_register_lib,--wrap=__sycl_unregister_lib)
endif()

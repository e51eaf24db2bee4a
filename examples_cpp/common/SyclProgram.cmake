# Configure with -DCMAKE_CXX_COMPILER=icpx.
find_package(CelerityZE REQUIRED)

function(add_sycl_program name)
  add_executable(${name} ${ARGN})
  target_compile_features(${name} PRIVATE cxx_std_17)
  # icpx would otherwise reorder arithmetic, and the results are compared with the CPU's.
  target_compile_options(${name} PRIVATE -fsycl -fp-model=precise)
  target_link_options(${name} PRIVATE -fsycl)
  target_include_directories(${name} PRIVATE "${CMAKE_CURRENT_FUNCTION_LIST_DIR}")
  target_link_libraries(${name} PRIVATE CelerityZE::celerity_ze)
endfunction()

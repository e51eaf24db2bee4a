# The tests that need DPC++. They are a project of their own, since a project has one C++ compiler.
cmake_minimum_required(VERSION 3.20)
project(sycl_tests LANGUAGES CXX)

include(../../examples_cpp/common/SyclProgram.cmake)
link_libraries(${CMAKE_DL_LIBS})

if(SYCL_RUNTIME)
  include(OtherRuntime.cmake)
  add_sycl_program(sycl_bridge sycl_bridge.cc)
  add_sycl_program(streams streams.cc)
  return()
endif()

function(add_sanitized_program name source sanitizer)
  add_sycl_program(${name} ${source})
  target_compile_options(${name} PRIVATE -Wall -Wextra -Wpedantic -Werror "SHELL:-Xarch_host -fsanitize=${sanitizer}")
  target_link_options(${name} PRIVATE "SHELL:-Xarch_host -fsanitize=${sanitizer}")
endfunction()

add_sanitized_program(sycl_bridge sycl_bridge.cc address)
add_sanitized_program(streams streams.cc address)
add_sanitized_program(streams_under_tsan streams.cc thread)
add_sycl_program(stencil_commands stencil_commands.cc)
add_sycl_program(card_kernels card_kernels.cc)
add_sycl_program(docs_sycl "${DOCS_SOURCE}")

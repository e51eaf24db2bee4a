# The tests that need DPC++. They are a project of their own, since a project has one C++ compiler.
cmake_minimum_required(VERSION 3.20)
project(sycl_bridge LANGUAGES CXX)

include(../../examples_cpp/common/SyclProgram.cmake)
add_sycl_program(sycl_bridge sycl_bridge.cc)
target_compile_options(sycl_bridge PRIVATE -Wall -Wextra -Wpedantic -Werror "SHELL:-Xarch_host -fsanitize=address")
target_link_options(sycl_bridge PRIVATE "SHELL:-Xarch_host -fsanitize=address")
target_link_libraries(sycl_bridge PRIVATE ${CMAKE_DL_LIBS})

add_sycl_program(sycl_counts sycl_counts.cc)
target_link_libraries(sycl_counts PRIVATE ${CMAKE_DL_LIBS})

add_sycl_program(docs_sycl "${DOCS_SOURCE}")

cmake_minimum_required(VERSION 3.20)
project(celerity_stencil LANGUAGES CXX)

# A Celerity that has the Level Zero backend brings celerity-ze with it.
find_package(Celerity 0.7.0 REQUIRED)

add_executable(celerity_stencil celerity_stencil.cc)
target_include_directories(celerity_stencil PRIVATE ../common)
add_celerity_to_target(TARGET celerity_stencil SOURCES celerity_stencil.cc)

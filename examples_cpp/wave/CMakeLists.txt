cmake_minimum_required(VERSION 3.20)
project(wave LANGUAGES CXX)

include(../common/SyclProgram.cmake)
add_sycl_program(wave wave.cc)

find_package(PNG REQUIRED)
target_link_libraries(wave PRIVATE PNG::PNG)

# Celerity programs that only tests run.
cmake_minimum_required(VERSION 3.20)
project(celerity_tests LANGUAGES CXX)

include(../../examples_cpp/common/CelerityProgram.cmake)
add_celerity_program(random_programs random_programs.cc)
add_celerity_program(losses losses.cc)

cmake_minimum_required(VERSION 3.20)
project(celerity_stencil LANGUAGES CXX)

include(../common/CelerityProgram.cmake)
add_celerity_program(celerity_stencil celerity_stencil.cc ../celerity_programs/stencil.cc)

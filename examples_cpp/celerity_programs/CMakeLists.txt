cmake_minimum_required(VERSION 3.20)
project(celerity_programs LANGUAGES CXX)

include(../common/CelerityProgram.cmake)
add_celerity_program(celerity_programs main.cc fdtd.cc ghosts.cc gram_schmidt.cc growing.cc jacobi.cc load.cc nbody.cc
  stencil.cc transpose.cc)

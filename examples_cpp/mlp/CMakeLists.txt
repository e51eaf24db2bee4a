cmake_minimum_required(VERSION 3.20)
project(mlp LANGUAGES CXX)

include(../common/SyclProgram.cmake)
add_sycl_program(mlp mlp.cc)

cmake_minimum_required(VERSION 3.20)
project(sycl_order LANGUAGES CXX)

include(../common/SyclProgram.cmake)
add_sycl_program(sycl_order sycl_order.cc)

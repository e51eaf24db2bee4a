cmake_minimum_required(VERSION 3.20)
project(halo_exchange LANGUAGES CXX)

find_package(CelerityZE REQUIRED)

add_executable(halo_exchange halo_exchange.cc)
target_compile_features(halo_exchange PRIVATE cxx_std_17)
target_link_libraries(halo_exchange PRIVATE CelerityZE::celerity_ze)

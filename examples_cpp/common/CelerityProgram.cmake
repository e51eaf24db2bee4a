# A Celerity that has the Level Zero backend brings celerity-ze with it.
find_package(Celerity REQUIRED)

# A fork may have all that the stencil uses and still call itself 0.6.0.
get_target_property(header_folders Celerity::celerity_runtime INTERFACE_INCLUDE_DIRECTORIES)
find_file(range_mappers range_mapper.h PATHS ${header_folders} NO_DEFAULT_PATH REQUIRED)
file(STRINGS "${range_mappers}" shapes REGEX neighborhood_shape)
if(shapes STREQUAL "")
  message(FATAL_ERROR "This Celerity has no neighborhood_shape, which v0.7.0 has.")
endif()

function(add_celerity_program name)
  add_executable(${name} ${ARGN})
  target_include_directories(${name} PRIVATE "${CMAKE_CURRENT_FUNCTION_LIST_DIR}")
  add_celerity_to_target(TARGET ${name} SOURCES ${ARGN})
endfunction()

# Adds our backend to the texts in memory.

function(missed file place)
  message(FATAL_ERROR "Cannot find ${place} in ${${file}}. This script knows Celerity v0.7.0 and later, and forks near it.")
endfunction()

# Inserts marked `lines` before the first line that holds `anchor`, within the definition that starts at `scope`.
function(insert_before file scope anchor lines)
  set(text "${${file}_text}")
  string(FIND "${text}" "${scope}" start)
  if(start EQUAL -1)
    missed(${file} "`${scope}`")
  endif()
  string(SUBSTRING "${text}" ${start} -1 body)
  string(FIND "${body}" "\n}" length)
  string(SUBSTRING "${body}" 0 ${length} body)
  string(FIND "${body}" "${anchor}" offset)
  if(offset EQUAL -1)
    missed(${file} "`${anchor}` after `${scope}`")
  endif()

  math(EXPR offset "${start} + ${offset}")
  string(SUBSTRING "${text}" 0 ${offset} head)
  string(FIND "${head}" "\n" line_start REVERSE)
  math(EXPR line_start "${line_start} + 1")
  if(line_start LESS_EQUAL start AND NOT scope STREQUAL anchor)
    missed(${file} "`${anchor}` on a line of its own after `${scope}`")
  endif()
  # A byte order mark stays first.
  string(ASCII 239 187 191 byte_order_mark)
  if(line_start EQUAL 0 AND text MATCHES "^${byte_order_mark}")
    string(FIND "${text}" "\n" line_start)
    math(EXPR line_start "${line_start} + 1")
  endif()
  string(SUBSTRING "${text}" 0 ${line_start} head)
  string(SUBSTRING "${text}" ${line_start} -1 tail)
  set(line_end "\n")
  if(tail MATCHES "^[^\n]*\r\n")
    set(line_end "\r\n")
  endif()
  comment_sign(${file} comment)
  encode("${lines}" lines)
  string(REPLACE "\n" " ${comment} ${mark}${line_end}" lines "${lines}\n")
  shield_from_formatting(${file} "${lines}" "${line_end}" lines)
  set(${file}_text "${head}${lines}${tail}" PARENT_SCOPE)
endfunction()

# The version number of a fork says little, so look for what the adapter uses.
function(refuse_other_interfaces)
  foreach(need
      backend/sycl_backend.h:enqueue_device_work backend/sycl_backend.h:sycl_event backend/sycl_backend.h:sycl_generic_backend
      backend/sycl_backend.h:device_kernel_launcher backend/sycl_backend.h:region_layout backend/sycl_backend.h:configuration
      backend/sycl_backend.h:delayed_async_event backend/sycl_backend.h:per_device_submission_threads
      closure_hydrator.h:hydrate system_info.h:copy_peers tracy.h:CELERITY_DETAIL_TRACY_ZONE_SCOPED_V log.h:CELERITY_LOG)
    string(REGEX MATCH "(.*):(.*)" need "${need}")
    set(header "include/${CMAKE_MATCH_1}")
    set(name "${CMAKE_MATCH_2}")
    set(uses "")
    if(EXISTS "${checkout}/${header}")
      file(STRINGS "${checkout}/${header}" uses REGEX "${name}")
    endif()
    if(uses STREQUAL "")
      missed(header "`${name}`, which the backend needs,")
    endif()
  endforeach()
endfunction()

function(add_backend)
  if(NOT enumerator_header_text MATCHES "enum[^${semicolon}{]* sycl_backend_type[^${semicolon}{]*{[^}]*}")
    missed(enumerator_header "the definition of `sycl_backend_type`")
  endif()
  set(enum "${CMAKE_MATCH_0}")
  if(NOT enum MATCHES "[{, \t\n]level_zero[}, \t\r\n]")
    string(REGEX REPLACE "([A-Za-z0-9_])(,?[ \t\r\n]*})$" "\\1, level_zero /* ${mark} */\\2" longer "${enum}")
    if(longer STREQUAL enum OR longer MATCHES "//[^\n]*${mark}")
      missed(enumerator_header "the last value of `sycl_backend_type`, with no comment after it,")
    endif()
    string(REPLACE "${enum}" "${longer}" enumerator_header_text "${enumerator_header_text}")
  endif()

  set(value "sycl_backend_type::level_zero")
  set(if_enabled "#if CELERITY_DETAIL_BACKEND_LEVEL_ZERO_ENABLED")
  insert_before(printer_header "sycl_backend_type>" "case " "\t\t\tcase celerity::detail::${value}: return \"Level Zero\";")
  insert_before(enumerator_source "#include" "#include" "${if_enabled}\n#include \"sycl_level_zero_backend.h\"\n#endif")
  insert_before(enumerator_source "::compatible_backends" "return backends" "${if_enabled}
\tif(level_zero_backend_accepts(device)) { backends.push_back(${value}); }
#endif")
  insert_before(enumerator_source "::available_backends" "return backends" "${if_enabled}
\tbackends.push_back(${value});
#endif")
  insert_before(enumerator_source "::is_specialized" "case " "\tcase ${value}: return true;")
  insert_before(enumerator_source "::get_priority" "case " "\tcase ${value}: return 1;")
  insert_before(enumerator_source " make_sycl_backend" "case " "\tcase ${value}:
${if_enabled}
\t\treturn make_sycl_level_zero_backend(devices, config);
#else
\t\tutils::panic(\"Celerity was built with CELERITY_ENABLE_LEVEL_ZERO_BACKEND off\");
#endif")

  # A project that holds Celerity may add celerity-ze after it, so there the choice waits until that project is whole.
  insert_before(backend_lists "celerity_backends" "add_sycl_to_target" [=[
function(celerity_add_level_zero_backend sycl)
  if(NOT TARGET CelerityZE::celerity_ze)
    find_package(CelerityZE QUIET)
  endif()
  set(possible OFF)
  if(TARGET CelerityZE::celerity_ze AND sycl STREQUAL "DPC++")
    set(possible ON)
  endif()
  option(CELERITY_ENABLE_LEVEL_ZERO_BACKEND "Copy through celerity-ze on Intel GPUs" ${possible})
  if(NOT CELERITY_ENABLE_LEVEL_ZERO_BACKEND)
    message(STATUS "Level Zero backend disabled; with DPC++ and celerity-ze, -DCELERITY_ENABLE_LEVEL_ZERO_BACKEND=ON enables it")
  elseif(NOT possible)
    message(FATAL_ERROR "CELERITY_ENABLE_LEVEL_ZERO_BACKEND needs DPC++ (this is ${sycl}), and celerity-ze in CMAKE_PREFIX_PATH or in this project")
  else()
    target_sources(celerity_backends PRIVATE "${CelerityZE_ADAPTER_DIR}/sycl_level_zero_backend.cc")
    target_include_directories(celerity_backends PRIVATE "${CelerityZE_ADAPTER_DIR}")
    target_link_libraries(celerity_backends PRIVATE CelerityZE::celerity_ze)
    message(STATUS "Level Zero backend enabled (celerity-ze in ${CelerityZE_ADAPTER_DIR})")
  endif()
  target_compile_definitions(celerity_backends PUBLIC CELERITY_DETAIL_BACKEND_LEVEL_ZERO_ENABLED=$<BOOL:${CELERITY_ENABLE_LEVEL_ZERO_BACKEND}>)
endfunction()
if(TARGET CelerityZE::celerity_ze OR CMAKE_SOURCE_DIR STREQUAL PROJECT_SOURCE_DIR)
  celerity_add_level_zero_backend("${CELERITY_SYCL_IMPL}")
else()
  cmake_language(EVAL CODE "cmake_language(DEFER DIRECTORY [[${CMAKE_SOURCE_DIR}]] CALL celerity_add_level_zero_backend [[${CELERITY_SYCL_IMPL}]])")
endif()]=])
  insert_before(package_config "CMakeFindDependencyMacro" "CELERITY_INSTALL_LOCATION" [[
if(@CELERITY_ENABLE_LEVEL_ZERO_BACKEND@)
  find_dependency(CelerityZE REQUIRED HINTS "@CelerityZE_DIR@")
else()
  find_package(CelerityZE QUIET)
endif()]])

  foreach(file IN LISTS edited_files)
    set(${file}_text "${${file}_text}" PARENT_SCOPE)
  endforeach()
endfunction()

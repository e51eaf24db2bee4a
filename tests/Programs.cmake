# The ways in which a test is built and run.

set(prefix "${CMAKE_CURRENT_BINARY_DIR}/prefix")
set(projects "${CMAKE_CURRENT_BINARY_DIR}/projects")

# Strict C99 or C++17, which also shows that the headers are.
function(add_program name source)
  add_executable(${name} "${source}")
  set_target_properties(${name} PROPERTIES C_STANDARD 99 C_EXTENSIONS OFF CXX_STANDARD 17 CXX_EXTENSIONS OFF
    NO_SYSTEM_FROM_IMPORTED ON)
  target_compile_options(${name} PRIVATE -Wall -Wextra -Wpedantic -Werror)
  target_link_libraries(${name} PRIVATE CelerityZE::celerity_ze ${CMAKE_DL_LIBS})
endfunction()

function(add_script_test name script)
  add_test(NAME ${name} COMMAND "${CMAKE_CURRENT_SOURCE_DIR}/scripts/${script}" ${ARGN})
endfunction()

# `./dev test` leaves these tests out, unless it is given `--all`.
function(mark_slow)
  set_property(TEST ${ARGN} APPEND PROPERTY LABELS slow)
endfunction()

function(add_rust_test name)
  add_test(NAME ${name} COMMAND "${CELERITY_ZE_CARGO}" test --workspace --locked --target-dir "${CELERITY_ZE_CARGO_DIR}" ${ARGN}
    WORKING_DIRECTORY "${PROJECT_SOURCE_DIR}")
  set_tests_properties(${name} PROPERTIES ENVIRONMENT "${rust_environment}" PROCESSORS 2 TIMEOUT 3000)
endfunction()

# A fault or a dropped access on the card fails the test.
function(add_card_test card name)
  cmake_parse_arguments(PARSE_ARGV 2 test "" PROJECT "COMMAND;ENVIRONMENT")
  add_test(NAME card/${card}/${name} COMMAND "${sim_card}" ${card} ${test_COMMAND})
  set(environment "SIM_CARD_PACKAGES=${SIM_CARD_PACKAGES}" "LD_LIBRARY_PATH=${library_path}" ONEAPI_DEVICE_SELECTOR=level_zero:gpu)
  set_tests_properties(card/${card}/${name} PROPERTIES ENVIRONMENT "${environment};${test_ENVIRONMENT}"
    FAIL_REGULAR_EXPRESSION "sim-card: (FAULT|DROPPED)" FIXTURES_REQUIRED "${test_PROJECT}" LABELS card TIMEOUT 900)
endfunction()

# Any report from the emulator fails the test.
function(add_emulator_test name)
  cmake_parse_arguments(PARSE_ARGV 1 test MAY_LEAK PROJECT "COMMAND;ENVIRONMENT")
  add_test(NAME ${name} COMMAND ${test_COMMAND})
  set(reports "ze-emulator: (MISUSE|LEAK)")
  if(test_MAY_LEAK)
    set(reports "ze-emulator: MISUSE")
  endif()
  set_tests_properties(${name} PROPERTIES ENVIRONMENT "${emulator_environment};${test_ENVIRONMENT}"
    FAIL_REGULAR_EXPRESSION "${reports}" FIXTURES_REQUIRED "${test_PROJECT}" TIMEOUT 900)
endfunction()

# A test that builds a separate project against the installed package. Further arguments go to its configuration.
function(add_project name source compiler)
  add_test(NAME build/${name} COMMAND "${CMAKE_CTEST_COMMAND}"
    --build-and-test "${PROJECT_SOURCE_DIR}/${source}" "${projects}/${name}" --build-noclean
    --build-generator "${CMAKE_GENERATOR}" --build-makeprogram "${CMAKE_MAKE_PROGRAM}"
    --build-options "-DCMAKE_CXX_COMPILER=${compiler}" "-DCelerityZE_ROOT=${prefix}" -DCMAKE_BUILD_TYPE=Release ${ARGN})
  set_tests_properties(build/${name} PROPERTIES FIXTURES_REQUIRED installed FIXTURES_SETUP ${name})
endfunction()

# Writes a page's code block of this language and number to a file, and sets `out` to its path.
function(extract_code page language number out)
  set(path "${PROJECT_SOURCE_DIR}/docs/${page}")
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS "${path}")
  file(READ "${path}" text)
  foreach(skipped RANGE ${number})
    if(NOT text MATCHES "```${language}\n([^`]*)```(.*)")
      message(FATAL_ERROR "${page} has no ${language} block number ${number}.")
    endif()
    set(text "${CMAKE_MATCH_2}")
  endforeach()
  set(${out} "${CMAKE_CURRENT_BINARY_DIR}/docs/${page}.${number}.${language}")
  file(GENERATE OUTPUT "${${out}}" CONTENT "${CMAKE_MATCH_1}")
  set(${out} "${${out}}" PARENT_SCOPE)
endfunction()

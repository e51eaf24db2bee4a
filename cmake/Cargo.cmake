# Runs cargo, and lays what it builds out under the names that it is installed with.

find_program(CELERITY_ZE_CARGO cargo HINTS "$ENV{CARGO_HOME}/bin" "$ENV{HOME}/.cargo/bin" DOC "Rust's build tool")
if(NOT CELERITY_ZE_CARGO)
  message(FATAL_ERROR "celerity-ze needs Rust 1.88 or later. Put cargo on the PATH, or set CELERITY_ZE_CARGO.")
endif()
set(CELERITY_ZE_CARGO_DIR "${PROJECT_BINARY_DIR}/cargo" CACHE PATH "Where cargo builds")

# The Rust code is optimised whatever the build type: it is a dependency of the code that one debugs.
set(cargo_output "${CELERITY_ZE_CARGO_DIR}/release")
set(staged "${PROJECT_BINARY_DIR}/staged")
set(soname "libcelerity_ze.so.${PROJECT_VERSION_MAJOR}")

set(cargo_build "${CELERITY_ZE_CARGO}" build --release --locked --target-dir "${CELERITY_ZE_CARGO_DIR}")
set(packages -p celerity-ze)
set(card_command "")
set(artifacts "libcelerity_ze.so=${soname}" "libcelerity_ze.a=libcelerity_ze.a")
if(CELERITY_ZE_BUILD_EMULATOR)
  list(APPEND packages -p ze-emulator)
  list(APPEND artifacts "libze_emulator.so=libze_emulator.so")
endif()
if(CELERITY_ZE_BUILD_TOOL)
  list(APPEND packages -p cze)
  list(APPEND artifacts "cze=cze")
endif()
if(CELERITY_ZE_BUILD_SIM_CARD)
  # Built with the others, it would change their dependencies' features, and so have them all compiled again.
  set(card_command COMMAND ${cargo_build} -p sim-card)
  list(APPEND artifacts "sim-card=sim-card" "libsim_card.so=libsim_card.so")
endif()

set(stage_commands "")
set(staged_files "")
foreach(artifact IN LISTS artifacts)
  string(REGEX MATCH "(.*)=(.*)" artifact "${artifact}")
  list(APPEND staged_files "${staged}/${CMAKE_MATCH_2}")
  list(APPEND stage_commands
    COMMAND "${CMAKE_COMMAND}" -E copy_if_different "${cargo_output}/${CMAKE_MATCH_1}" "${staged}/${CMAKE_MATCH_2}")
endforeach()
file(MAKE_DIRECTORY "${staged}")

# It always runs: only cargo knows what is out of date.
add_custom_target(celerity_ze_cargo ALL
  COMMAND ${cargo_build} ${packages}
  ${card_command}
  ${stage_commands}
  BYPRODUCTS ${staged_files}
  WORKING_DIRECTORY "${PROJECT_SOURCE_DIR}"
  USES_TERMINAL VERBATIM)

include("${CMAKE_CURRENT_LIST_DIR}/Targets.cmake")
_celerity_ze_add_targets("${staged}" "${PROJECT_SOURCE_DIR}/include" "${soname}" celerity_ze_cargo)
set(CelerityZE_ADAPTER_DIR "${PROJECT_SOURCE_DIR}/celerity" CACHE INTERNAL "")

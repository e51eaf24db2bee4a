# Tests with a Celerity that was built elsewhere, with this backend. They have the label `celerity`.

set(CELERITY_ALL_TESTS "" CACHE FILEPATH "Celerity's all_tests, already built with the Level Zero backend")
# Its threads would otherwise each want a core. The library just built takes the place of the one that it was linked to.
set(celerity_environment CELERITY_THREAD_PINNING=false "LD_PRELOAD=${soname}" "LD_LIBRARY_PATH=${staged}:${library_path}")

function(add_celerity_test name)
  add_emulator_test(celerity/${name} ENVIRONMENT ${celerity_environment} ${ARGN})
  set_tests_properties(celerity/${name} PROPERTIES LABELS celerity RUN_SERIAL ON)
endfunction()

if(CELERITY_ALL_TESTS)
  set(all_tests COMMAND "${CELERITY_ALL_TESTS}" "~[affinity]")
  foreach(mode IN LISTS dpcpp_modes)
    add_celerity_test(all_tests/${mode} ENVIRONMENT ${mode_${mode}} ${all_tests})
  endforeach()
  foreach(seed RANGE 2 11)
    math(EXPR index "${seed} % 3")
    list(GET dpcpp_modes ${index} mode)
    add_celerity_test(all_tests/seed-${seed} ENVIRONMENT ${mode_${mode}} ZE_EMULATOR_SEED=${seed} ${all_tests})
  endforeach()
  add_celerity_test(backend_is_used COMMAND "${CMAKE_CURRENT_SOURCE_DIR}/scripts/celerity_uses_us.sh" "${CELERITY_ALL_TESTS}")
endif()

set(CELERITY_PREFIX "" CACHE STRING "The prefixes of such a Celerity, installed, and of its dependencies")
if(CELERITY_PREFIX AND DPCPP)
  string(REPLACE ";" ":" search_path "${CELERITY_PREFIX}")
  add_project(celerity_programs examples_cpp/celerity_programs "${DPCPP}")
  add_project(celerity_tests tests/celerity "${DPCPP}")
  set_tests_properties(build/celerity_programs build/celerity_tests PROPERTIES LABELS celerity
    ENVIRONMENT "CMAKE_PREFIX_PATH=${search_path}")
  set(programs "${projects}/celerity_programs/celerity_programs")
  set(random_programs "${projects}/celerity_tests/random_programs")
  set(scripts "${CMAKE_CURRENT_SOURCE_DIR}/scripts")

  foreach(mode IN LISTS dpcpp_modes)
    set(on_four PROJECT celerity_programs ENVIRONMENT ${mode_${mode}} ZE_EMULATOR_DEVICES=4)
    # Many steps, since faults in how DPC++ recycles its events take hundreds of alternations to show.
    add_celerity_test(stencil/${mode} ${on_four} COMMAND "${programs}" stencil2d 64 1000 2d)
    add_celerity_test(lost_device/${mode} ${on_four} COMMAND "${scripts}/celerity_loses_device.sh" "${programs}")
  endforeach()
  add_celerity_test(stencil/calls PROJECT celerity_programs ENVIRONMENT ZE_EMULATOR_DEVICES=4
    COMMAND "${scripts}/celerity_calls.sh" "${programs}")
  add_celerity_test(faults PROJECT celerity_programs COMMAND "${scripts}/celerity_faults.sh" "${programs}")
  add_celerity_test(losses PROJECT celerity_tests ENVIRONMENT ZE_EMULATOR_PEERS=0
    COMMAND "${scripts}/celerity_losses.sh" "${staged}/cze" "${projects}/celerity_tests/losses")

  foreach(peers 0 1)
    add_celerity_test(random/peers=${peers} PROJECT celerity_tests ENVIRONMENT ZE_EMULATOR_DEVICES=4 ZE_EMULATOR_PEERS=${peers}
      COMMAND "${random_programs}" 0 200)
  endforeach()
  if(SIM_CARD_PACKAGES)
    foreach(card a770 b580 pvc)
      add_card_test(${card} celerity/random PROJECT celerity_tests COMMAND "${random_programs}" 0 20
        ENVIRONMENT CELERITY_THREAD_PINNING=false SIM_CARD_PEERS=off SIM_CARD_COUNT=4)
      set_tests_properties(card/${card}/celerity/random PROPERTIES LABELS celerity)
    endforeach()
  endif()

  set(commands "jacobi2d 64 8 2d 2 4" "jacobi3d 16 8 2d" "nbody 64 4" "growing 64 12" "transpose 64 4" "stencil3d 16 4 2d"
    "ghosts 16 4" "fdtd 64 8" "gramschmidt 32 8" "load 8 1")
  list(TRANSFORM commands PREPEND "'${programs}' ")
  add_celerity_test(programs PROJECT celerity_programs ENVIRONMENT ZE_EMULATOR_DEVICES=4
    COMMAND "${staged}/cze" compare --runs 1 --devices 2,4 ${commands})
else()
  file(APPEND "${left_out_file}" "Not asked for: the Celerity examples need -DCELERITY_PREFIX (see docs/contributing/testing.md).\n")
endif()
if(NOT CELERITY_ALL_TESTS)
  file(APPEND "${left_out_file}" "Not asked for: Celerity's own tests need -DCELERITY_ALL_TESTS (see docs/contributing/testing.md).\n")
endif()

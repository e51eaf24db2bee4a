# The bridge and the streams on Intel's driver, under each oneAPI runtime and in each of its modes. All are slow tests.

set(modes_2025.0.1 batched immediate)
set(modes_2025.0.5 batched immediate)
set(modes_2026.2.1 ${dpcpp_modes} v2_batched)
set(mode_v2_batched ${mode_v2} UR_L0_V2_FORCE_BATCHED=1)

# Further arguments are variables.
function(add_order_tests card name project)
  set(programs "${projects}/${project}")
  set(common PROJECT ${project} ENVIRONMENT ${sanitizer_under_sycl} ${ARGN})
  add_card_test(${card} ${name}/sycl_bridge ${common} COMMAND "${programs}/sycl_bridge")
  foreach(peers on off)
    add_card_test(${card} ${name}/streams/peers=${peers} ${common} SIM_CARD_PEERS=${peers} COMMAND "${programs}/streams" 2)
    mark_slow(card/${card}/${name}/streams/peers=${peers})
  endforeach()
  mark_slow(card/${card}/${name}/sycl_bridge)
endfunction()

foreach(card a770 b580 pvc)
  foreach(mode IN LISTS dpcpp_modes)
    add_order_tests(${card} ${mode} sycl ${mode_${mode}})
  endforeach()
endforeach()
# Its timers fail for a copy that the driver makes on the CPU.
add_card_test(b580 streams/profiling PROJECT sycl COMMAND "${projects}/sycl/streams" 1 profiling
  ENVIRONMENT ${sanitizer_under_sycl} CZE_STATS=1)
mark_slow(card/b580/streams/profiling)

if(NOT IS_DIRECTORY "${SYCL_RUNTIMES}")
  return()
endif()

# Both 2025.0 runtimes run the same programs, since the headers say nothing of the runtime that is loaded.
add_project(sycl-2025.0 tests/cpp "${SYCL_RUNTIMES}/compiler-2025.1/bin/icpx" "-DSYCL_RUNTIME=${SYCL_RUNTIMES}/2025.0.1")
add_project(sycl-2026.2 tests/cpp "${DPCPP}" "-DSYCL_RUNTIME=${SYCL_RUNTIMES}/2026.2.1")
mark_slow(build/sycl-2025.0 build/sycl-2026.2)
foreach(release 2025.0.1 2025.0.5 2026.2.1)
  string(REGEX MATCH "^[0-9]+\\.[0-9]+" series ${release})
  foreach(card a770 b580)
    foreach(mode IN LISTS modes_${release})
      add_order_tests(${card} ${release}/${mode} sycl-${series} ${mode_${mode}}
        "LD_LIBRARY_PATH=${SYCL_RUNTIMES}/${release}/lib:${library_path}")
    endforeach()
  endforeach()
endforeach()

# Every test. `./dev test` finds the optional tools and passes them in.

enable_language(CXX)
include(Tools.cmake)
include(Programs.cmake)

add_rust_test(rust -- --skip card:: --skip slow_)
add_rust_test(rust/slow --tests -- slow_)
mark_slow(rust/slow)

# The declarations

if(SIM_CARD_PACKAGES)
  add_script_test(level_zero_declarations declarations.sh "${CELERITY_ZE_CARGO}" "${CELERITY_ZE_CARGO_DIR}"
    "${CMAKE_C_COMPILER}" "${SIM_CARD_PACKAGES}/root/usr/include/level_zero/ze_api.h")
  mark_slow(level_zero_declarations)
endif()
add_program(abi_pin c/abi_pin.c)
set_target_properties(abi_pin PROPERTIES C_STANDARD 11)
add_test(NAME abi_pin COMMAND abi_pin)
add_script_test(exported_symbols exported_symbols.sh "${staged}/${soname}" "${soname}" "${CMAKE_CURRENT_SOURCE_DIR}/c/abi_pin.c")

# C and C++. The sanitizers would blame the OpenCL runtime's own leaks on us, so they run without the kernel.

add_program(every_function c/every_function.c)
target_compile_definitions(every_function PRIVATE EXPECTED_VERSION="${PROJECT_VERSION}")
add_emulator_test(c_abi COMMAND every_function)

find_package(Threads REQUIRED)
add_program(lifetimes c/lifetimes.c)
target_link_libraries(lifetimes PRIVATE Threads::Threads)
foreach(case every_order fork atexit_before_teardown atexit_registered_first library_destructor after_teardown)
  add_emulator_test(lifetimes_${case} COMMAND lifetimes ${case})
endforeach()
foreach(case stuck never_destroyed exit_during_a_build)
  add_emulator_test(lifetimes_${case} MAY_LEAK COMMAND lifetimes ${case})
endforeach()

add_program(habits c/habits.c)
target_link_libraries(habits PRIVATE Threads::Threads)
foreach(case cancel fork signal)
  add_emulator_test(habits_${case} COMMAND habits ${case})
endforeach()
add_emulator_test(habits_exit MAY_LEAK COMMAND habits exit)

if(VALGRIND)
  set(valgrind "${VALGRIND}" --quiet --error-exitcode=1 --leak-check=full --show-leak-kinds=definite
    --errors-for-leak-kinds=definite --fair-sched=yes "--suppressions=${CMAKE_CURRENT_SOURCE_DIR}/c/valgrind.supp")
  add_emulator_test(valgrind_c_abi COMMAND ${valgrind} $<TARGET_FILE:every_function> ENVIRONMENT CZE_STRATEGY=region)
  add_emulator_test(valgrind_lifetimes COMMAND ${valgrind} $<TARGET_FILE:lifetimes> every_order ENVIRONMENT CZE_STRATEGY=region)
endif()

add_program(wrappers cpp/wrappers.cc)
if(HAVE_ADDRESS_SANITIZER)
  target_compile_options(wrappers PRIVATE -fsanitize=address -g)
  target_link_options(wrappers PRIVATE -fsanitize=address)
endif()
add_emulator_test(cpp_wrappers COMMAND wrappers ENVIRONMENT CZE_STRATEGY=region)

foreach(language c cpp)
  extract_code(api.md ${language} 0 code)
  add_program(docs_${language} "${code}")
  add_emulator_test(docs_${language} COMMAND docs_${language})
endforeach()

# Separate projects, built against the installed package

add_script_test(install install.sh "${CMAKE_COMMAND}" "${PROJECT_BINARY_DIR}" "${prefix}")
set_tests_properties(install PROPERTIES FIXTURES_SETUP installed)

add_project(halo_exchange examples_cpp/halo_exchange "${CMAKE_CXX_COMPILER}")
foreach(machine ZE_EMULATOR_DEVICES=2 ZE_EMULATOR_DEVICES=1 ZE_EMULATOR_PEERS=0 ZE_EMULATOR_PROFILE=old-driver)
  add_emulator_test(halo_exchange/${machine} PROJECT halo_exchange COMMAND "${projects}/halo_exchange/halo_exchange"
    ENVIRONMENT ${machine})
endforeach()

if(DPCPP)
  extract_code(api.md cpp 1 sycl_code)
  add_project(sycl tests/cpp "${DPCPP}" "-DDOCS_SOURCE=${sycl_code}")
  add_project(sycl_order examples_cpp/sycl_order "${DPCPP}")
  add_project(mlp examples_cpp/mlp "${DPCPP}")
  add_emulator_test(docs_sycl PROJECT sycl COMMAND "${projects}/sycl/docs_sycl")
  foreach(mode IN LISTS dpcpp_modes)
    set(bridge PROJECT sycl ENVIRONMENT ${mode_${mode}} ${sanitizer_under_sycl} COMMAND "${projects}/sycl/sycl_bridge")
    add_emulator_test(sycl_bridge/${mode} ${bridge})
    add_emulator_test(sycl_bridge/${mode}/without-first-half ${bridge} without-first-half)
    add_emulator_test(sycl_bridge/${mode}/without-second-half ${bridge} without-second-half)
    add_emulator_test(sycl_bridge/${mode}/failed-copy ${bridge} failed-copy)
    foreach(peers 0 1)
      add_emulator_test(streams/${mode}/peers=${peers} PROJECT sycl COMMAND "${projects}/sycl/streams"
        ENVIRONMENT ${mode_${mode}} ${sanitizer_under_sycl} ZE_EMULATOR_PEERS=${peers})
    endforeach()
    add_emulator_test(mlp/${mode} PROJECT mlp COMMAND "${projects}/mlp/mlp" 64 40 ENVIRONMENT ${mode_${mode}})
    mark_slow(sycl_bridge/${mode}/without-first-half sycl_bridge/${mode}/without-second-half mlp/${mode})
  endforeach()
  add_emulator_test(streams/thread-sanitizer PROJECT sycl COMMAND "${projects}/sycl/streams_under_tsan"
    ENVIRONMENT ZE_EMULATOR_PEERS=0 TSAN_OPTIONS=ignore_noninstrumented_modules=1)
  add_emulator_test(sycl_order/unflushed PROJECT sycl_order COMMAND "${projects}/sycl_order/sycl_order"
    ENVIRONMENT ${mode_immediate} UR_L0_USE_DRIVER_INORDER_LISTS=1 ZE_EMULATOR_PROFILE=arc-a770-26.01)
  add_emulator_test(sycl_bridge/old-driver PROJECT sycl COMMAND "${projects}/sycl/sycl_bridge"
    ENVIRONMENT ZE_EMULATOR_PROFILE=old-driver ${sanitizer_under_sycl})
  add_emulator_test(sycl_order/unordered PROJECT sycl_order COMMAND "${projects}/sycl_order/sycl_order" unordered)
  set_tests_properties(sycl_order/unordered PROPERTIES PASS_REGULAR_EXPRESSION "the order broke")
  add_emulator_test(report PROJECT installed COMMAND "${CMAKE_CURRENT_SOURCE_DIR}/scripts/report.sh" "${prefix}" "${DPCPP}")
  mark_slow(build/mlp report sycl_bridge/old-driver sycl_bridge/immediate sycl_bridge/v2)
endif()
if(DPCPP AND PNG_FOUND)
  add_project(wave examples_cpp/wave "${DPCPP}")
  foreach(mode IN LISTS dpcpp_modes)
    add_emulator_test(wave/${mode} PROJECT wave COMMAND "${projects}/wave/wave" 64 60 wave-${mode}.png
      ENVIRONMENT ${mode_${mode}} ZE_EMULATOR_DEVICES=4)
    mark_slow(wave/${mode})
  endforeach()
  add_emulator_test(wave/no-peers PROJECT wave COMMAND "${projects}/wave/wave" 32 20 ENVIRONMENT ZE_EMULATOR_PEERS=0)
  mark_slow(build/wave wave/no-peers)
endif()

# The kernel

if(KERNEL_COMPILERS)
  add_test(NAME kernel_matches_source
    COMMAND "${PROJECT_SOURCE_DIR}/scripts/compile-kernels.sh" "${KERNEL_COMPILERS}" --check)
endif()

if(SIM_CARD_PACKAGES)
  include(Cards.cmake)
  if(DPCPP)
    include(Runtimes.cmake)
  endif()
endif()

# Packaging

foreach(way IN LISTS packaging_ways)
  add_emulator_test(packaging/${way} ENVIRONMENT CZE_STRATEGY=region "CMAKE=${CMAKE_COMMAND}" "CPACK=${CMAKE_CPACK_COMMAND}"
    "CARGO=${CELERITY_ZE_CARGO}" "CC=${CMAKE_C_COMPILER}" "CXX=${CMAKE_CXX_COMPILER}" "CMAKE_GENERATOR=${CMAKE_GENERATOR}"
    COMMAND "${CMAKE_CURRENT_SOURCE_DIR}/packaging/consume.sh" ${way} "${PROJECT_BINARY_DIR}")
  set_tests_properties(packaging/${way} PROPERTIES RESOURCE_LOCK packages FIXTURES_REQUIRED installed)
  # These compile the library again.
  if(way MATCHES "git|subdirectory|cargo")
    mark_slow(packaging/${way})
  endif()
endforeach()

# Celerity

add_program(job_queue cpp/job_queue.cc)
target_link_libraries(job_queue PRIVATE Threads::Threads)
add_test(NAME job_queue COMMAND job_queue)
set_tests_properties(job_queue PROPERTIES TIMEOUT 60)
add_program(block_cache cpp/block_cache.cc)
add_test(NAME block_cache COMMAND block_cache)

add_script_test(integrate integrate.sh "${CMAKE_COMMAND}" "${PROJECT_SOURCE_DIR}/celerity/integrate.cmake")
if(KERNEL_COMPILERS)
  add_script_test(integrate_and_format integrate_and_format.sh "${CMAKE_COMMAND}" "${PROJECT_SOURCE_DIR}/celerity/integrate.cmake"
    "${KERNEL_COMPILERS}/clang-format")
endif()
add_script_test(integrate_in_a_project integrate_in_a_project.sh "${CMAKE_COMMAND}" "${PROJECT_SOURCE_DIR}")
include(Celerity.cmake)

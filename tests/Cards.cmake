# The tests on Intel's real driver, over each simulated card. They have the label `card`.

foreach(card a770 b580 pvc)
  add_rust_test(card/${card}/rust --test library -- card::)
  set_property(TEST card/${card}/rust APPEND PROPERTY ENVIRONMENT TEST_CARD=${card})
  set_property(TEST card/${card}/rust PROPERTY LABELS card)
  add_card_test(${card} selftest COMMAND "${staged}/cze" selftest)
  add_card_test(${card} halo_exchange PROJECT halo_exchange COMMAND "${projects}/halo_exchange/halo_exchange")
  if(DPCPP)
    foreach(mode IN LISTS dpcpp_modes)
      add_card_test(${card} sycl_bridge/${mode} PROJECT sycl COMMAND "${projects}/sycl/sycl_bridge"
        ENVIRONMENT ${mode_${mode}} ASAN_OPTIONS=detect_leaks=0)
    endforeach()
  endif()
endforeach()

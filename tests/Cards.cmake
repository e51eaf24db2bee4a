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
        ENVIRONMENT ${mode_${mode}} ${sanitizer_under_sycl})
    endforeach()
  endif()
endforeach()

if(DPCPP)
  set(counts PROJECT sycl COMMAND "${projects}/sycl/sycl_counts" ENVIRONMENT SIM_CARD_PEERS=off)
  add_card_test(a770 sycl_counts/batched ${counts} ${mode_batched} NEOReadDebugKeys=1 OverrideDriverVersion=17002962)
  add_card_test(a770 sycl_counts/immediate ${counts} ${mode_immediate})
  add_card_test(b580 sycl_counts/v2 ${counts} ${mode_v2})
  foreach(mode IN LISTS dpcpp_modes)
    add_card_test(a770 sycl_order/${mode} PROJECT sycl_order COMMAND "${projects}/sycl_order/sycl_order"
      ENVIRONMENT SIM_CARD_COUNT=1 ${mode_${mode}})
  endforeach()
endif()

# The tests on Intel's real driver, over each simulated card. They have the label `card`.
# The quick ones are the A770's, and the demo on each other card.

foreach(card a770 b580 pvc)
  add_rust_test(card/${card}/rust --test library -- card:: --skip slow_)
  set_property(TEST card/${card}/rust APPEND PROPERTY ENVIRONMENT TEST_CARD=${card})
  set_property(TEST card/${card}/rust PROPERTY LABELS card)
  add_card_test(${card} selftest COMMAND "${staged}/cze" selftest)
  add_card_test(${card} halo_exchange PROJECT halo_exchange COMMAND "${projects}/halo_exchange/halo_exchange")
  mark_slow(card/${card}/selftest)
  if(DPCPP)
    add_card_test(${card} kernels PROJECT sycl COMMAND "${projects}/sycl/card_kernels")
    mark_slow(card/${card}/kernels)
  endif()
endforeach()
mark_slow(card/b580/rust card/pvc/rust)

if(DPCPP)
  set(counts PROJECT sycl COMMAND "${projects}/sycl/stencil_commands" ENVIRONMENT SIM_CARD_PEERS=off)
  add_card_test(a770 stencil_commands/batched ${counts} ${mode_batched} NEOReadDebugKeys=1 OverrideDriverVersion=17002962)
  add_card_test(a770 stencil_commands/immediate ${counts} ${mode_immediate})
  add_card_test(b580 stencil_commands/v2 ${counts} ${mode_v2})
  # Its events are counter-based, as those of v2 are.
  set(mode_driver_lists ${mode_immediate} UR_L0_USE_DRIVER_INORDER_LISTS=1)
  foreach(mode IN LISTS dpcpp_modes ITEMS driver_lists)
    add_card_test(a770 sycl_order/${mode} PROJECT sycl_order COMMAND "${projects}/sycl_order/sycl_order"
      ENVIRONMENT ${mode_${mode}})
  endforeach()
  add_card_test(a770 sycl_order/v2/copy-engine PROJECT sycl_order COMMAND "${projects}/sycl_order/sycl_order"
    ENVIRONMENT ${mode_v2} CZE_ENGINE=copy)
  mark_slow(card/a770/sycl_order/batched card/a770/sycl_order/immediate card/a770/sycl_order/driver_lists
    card/a770/sycl_order/v2/copy-engine)
endif()

# The install rules. Every path in the installed files is relative, so the tree can be moved.

include(CMakePackageConfigHelpers)

set(package_dir "${CMAKE_INSTALL_LIBDIR}/cmake/CelerityZE")
set(adapter_dir "${CMAKE_INSTALL_DATADIR}/celerity-ze/celerity")
# Off the library path, and under a name that no loader looks for.
set(emulator_dir "${CMAKE_INSTALL_LIBDIR}/celerity-ze")
set(generated "${PROJECT_BINARY_DIR}/package")

configure_package_config_file(cmake/CelerityZEConfig.cmake.in "${generated}/CelerityZEConfig.cmake"
  INSTALL_DESTINATION "${package_dir}"
  PATH_VARS CMAKE_INSTALL_LIBDIR CMAKE_INSTALL_INCLUDEDIR adapter_dir emulator_dir
  NO_SET_AND_CHECK_MACRO NO_CHECK_REQUIRED_COMPONENTS_MACRO)
write_basic_package_version_file("${generated}/CelerityZEConfigVersion.cmake" COMPATIBILITY SameMajorVersion)

file(RELATIVE_PATH pkgconfig_to_headers "${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig" "${CMAKE_INSTALL_FULL_INCLUDEDIR}")
configure_file(cmake/celerity-ze.pc.in "${generated}/celerity-ze.pc" @ONLY)
file(CREATE_LINK "${soname}" "${generated}/libcelerity_ze.so" SYMBOLIC)

set(CMAKE_INSTALL_DEFAULT_COMPONENT_NAME library)
install(PROGRAMS "${staged}/${soname}" DESTINATION "${CMAKE_INSTALL_LIBDIR}")
install(FILES "${generated}/libcelerity_ze.so" "${staged}/libcelerity_ze.a" DESTINATION "${CMAKE_INSTALL_LIBDIR}")
install(DIRECTORY include/ DESTINATION "${CMAKE_INSTALL_INCLUDEDIR}")
install(DIRECTORY celerity/ DESTINATION "${adapter_dir}")
install(FILES examples_cpp/sycl_order/sycl_order.cc DESTINATION "${CMAKE_INSTALL_DATADIR}/celerity-ze")
install(FILES "${generated}/CelerityZEConfig.cmake" "${generated}/CelerityZEConfigVersion.cmake" cmake/Targets.cmake
  DESTINATION "${package_dir}")
install(FILES "${generated}/celerity-ze.pc" DESTINATION "${CMAKE_INSTALL_LIBDIR}/pkgconfig")
install(FILES LICENSE README.md CHANGELOG.md DESTINATION "${CMAKE_INSTALL_DATADIR}/doc/celerity-ze")
install(DIRECTORY docs DESTINATION "${CMAKE_INSTALL_DATADIR}/doc/celerity-ze")
if(CELERITY_ZE_BUILD_TOOL)
  install(PROGRAMS "${staged}/cze" DESTINATION "${CMAKE_INSTALL_BINDIR}")
endif()
if(CELERITY_ZE_BUILD_EMULATOR)
  install(PROGRAMS "${staged}/libze_emulator.so" DESTINATION "${emulator_dir}" COMPONENT emulator EXCLUDE_FROM_ALL)
endif()

# A tarball and a .deb of the library, and one of each of the emulator.

set(CPACK_PACKAGE_NAME celerity-ze)
set(CPACK_PACKAGE_CONTACT "The celerity-ze contributors")
set(CPACK_PACKAGE_DIRECTORY "${PROJECT_BINARY_DIR}/packages")
set(CPACK_GENERATOR TGZ DEB)
set(CPACK_COMPONENTS_ALL library)
if(CELERITY_ZE_BUILD_EMULATOR)
  list(APPEND CPACK_COMPONENTS_ALL emulator)
endif()

set(archive_suffix "${PROJECT_VERSION}-linux-${CMAKE_SYSTEM_PROCESSOR}")
set(CPACK_ARCHIVE_COMPONENT_INSTALL ON)
# Both tarballs unpack into the folder of this name. A .deb must have no such folder.
set(CPACK_PROJECT_CONFIG_FILE "${PROJECT_BINARY_DIR}/CPackPerGenerator.cmake")
file(WRITE "${CPACK_PROJECT_CONFIG_FILE}" [[string(COMPARE NOTEQUAL "${CPACK_GENERATOR}" DEB CPACK_COMPONENT_INCLUDE_TOPLEVEL_DIRECTORY)]])
set(CPACK_PACKAGE_FILE_NAME "celerity-ze-${archive_suffix}")
set(CPACK_ARCHIVE_LIBRARY_FILE_NAME "celerity-ze-${archive_suffix}")
set(CPACK_ARCHIVE_EMULATOR_FILE_NAME "celerity-ze-emulator-${archive_suffix}")

set(CPACK_DEB_COMPONENT_INSTALL ON)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION libs)
set(CPACK_DEBIAN_LIBRARY_PACKAGE_NAME celerity-ze)
set(CPACK_DEBIAN_EMULATOR_PACKAGE_NAME celerity-ze-emulator)
# The binaries need the glibc that they were built against.
execute_process(COMMAND getconf GNU_LIBC_VERSION OUTPUT_VARIABLE glibc ERROR_QUIET)
string(REGEX MATCH "[0-9]+\\.[0-9]+" glibc "${glibc} 2.17")
set(CPACK_DEBIAN_PACKAGE_DEPENDS "libc6 (>= ${glibc}), libgcc-s1")
set(CPACK_DEBIAN_PACKAGE_RECOMMENDS libze1)
# This makes CPack add the scripts that run ldconfig.
set(CPACK_DEBIAN_LIBRARY_PACKAGE_GENERATE_SHLIBS ON)

include(CPack)

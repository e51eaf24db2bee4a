# Defines the imported targets, in the same way for an installed package and for a build in another project's tree.
#
# `after` is the target that builds the files, if any.
function(_celerity_ze_add_targets libraries headers soname_file after)
  if(TARGET CelerityZE::celerity_ze)
    return()
  endif()
  set(scope "")
  if(after)
    set(scope GLOBAL)
  endif()

  add_library(CelerityZE::celerity_ze SHARED IMPORTED ${scope})
  set_target_properties(CelerityZE::celerity_ze PROPERTIES
    IMPORTED_LOCATION "${libraries}/${soname_file}"
    IMPORTED_SONAME "${soname_file}"
    INTERFACE_INCLUDE_DIRECTORIES "${headers}"
    # For the C++ headers, where the C library is older than 2.34.
    INTERFACE_LINK_LIBRARIES "pthread;dl")

  add_library(CelerityZE::celerity_ze_static STATIC IMPORTED ${scope})
  set_target_properties(CelerityZE::celerity_ze_static PROPERTIES
    IMPORTED_LOCATION "${libraries}/libcelerity_ze.a"
    INTERFACE_INCLUDE_DIRECTORIES "${headers}"
    INTERFACE_LINK_LIBRARIES "pthread;dl;m;rt;util")

  if(after)
    add_dependencies(CelerityZE::celerity_ze ${after})
    add_dependencies(CelerityZE::celerity_ze_static ${after})
  endif()
endfunction()

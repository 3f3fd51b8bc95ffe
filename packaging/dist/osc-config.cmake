# find_package(osc) gives osc::osc, osc::oscrun and, if the package has the drop-in, osc::mpi.
if(TARGET osc::osc)
  return()
endif()
get_filename_component(_osc_prefix "${CMAKE_CURRENT_LIST_DIR}/../../.." ABSOLUTE)
file(GLOB _osc_abseil "${_osc_prefix}/lib/libabsl_*")

add_library(osc::osc SHARED IMPORTED)
set_target_properties(osc::osc PROPERTIES
  IMPORTED_LOCATION "${_osc_prefix}/lib/libosc.so.@VERSION@"
  IMPORTED_SONAME "libosc.so.@ABI@"
  INTERFACE_COMPILE_FEATURES cxx_std_20
  INTERFACE_INCLUDE_DIRECTORIES "${_osc_prefix}/include/osc"
  INTERFACE_LINK_LIBRARIES "-Wl,--push-state,--as-needed;${_osc_abseil};-Wl,--pop-state;-pthread")

add_executable(osc::oscrun IMPORTED)
set_target_properties(osc::oscrun PROPERTIES IMPORTED_LOCATION "${_osc_prefix}/bin/oscrun")

if(EXISTS "${_osc_prefix}/lib/libosc_mpi.so")
  add_library(osc::mpi SHARED IMPORTED)
  set_target_properties(osc::mpi PROPERTIES
    IMPORTED_LOCATION "${_osc_prefix}/lib/libosc_mpi.so"
    IMPORTED_SONAME libosc_mpi.so
    INTERFACE_INCLUDE_DIRECTORIES "${_osc_prefix}/include/osc")
endif()

unset(_osc_abseil)
unset(_osc_prefix)

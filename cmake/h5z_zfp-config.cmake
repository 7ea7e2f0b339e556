# h5zfp, as the package H5Z_ZFP. It defines the target h5z_zfp::h5z_zfp, which brings HDF5 with it.
#
# Reads H5Z_ZFP_USE_STATIC_LIBS: link libh5zzfp.a, not libh5zzfp.so. HDF5_USE_STATIC_LIBRARIES follows it unless set.
# Sets  H5Z_ZFP_INCLUDE_DIR, H5Z_ZFP_LIBRARY, H5Z_ZFP_WITH_OPENMP and H5Z_ZFP_PLUGIN_DIR (for HDF5_PLUGIN_PATH).

# A second search would drop the components that the project has asked for.
if(NOT HDF5_LIBRARIES)
  if(NOT DEFINED HDF5_USE_STATIC_LIBRARIES)
    set(HDF5_USE_STATIC_LIBRARIES ${H5Z_ZFP_USE_STATIC_LIBS})
  endif()
  include(CMakeFindDependencyMacro)
  find_dependency(HDF5 MODULE COMPONENTS C)
endif()

get_filename_component(_h5z_zfp_prefix "${CMAKE_CURRENT_LIST_DIR}/../../.." ABSOLUTE)
set(H5Z_ZFP_INCLUDE_DIR "${_h5z_zfp_prefix}/include")
set(H5Z_ZFP_PLUGIN_DIR "${_h5z_zfp_prefix}/plugin")
set(H5Z_ZFP_WITH_OPENMP OFF)

if(H5Z_ZFP_USE_STATIC_LIBS)
  set(_h5z_zfp_kind STATIC)
  set(H5Z_ZFP_LIBRARY "${_h5z_zfp_prefix}/lib/libh5zzfp.a")
  set(_h5z_zfp_shim "")
else()
  set(_h5z_zfp_kind SHARED)
  set(H5Z_ZFP_LIBRARY "${H5Z_ZFP_PLUGIN_DIR}/libh5zzfp.so")
  # The shim calls the library, which --as-needed would drop if it came only before the shim.
  set(_h5z_zfp_shim "${_h5z_zfp_prefix}/lib/libh5zzfp_shim.a" "${H5Z_ZFP_LIBRARY}")
endif()

if(NOT TARGET h5z_zfp::h5z_zfp)
  add_library(h5z_zfp::h5z_zfp ${_h5z_zfp_kind} IMPORTED)
  set_property(TARGET h5z_zfp::h5z_zfp PROPERTY IMPORTED_LOCATION "${H5Z_ZFP_LIBRARY}")
  set_property(TARGET h5z_zfp::h5z_zfp
               PROPERTY INTERFACE_INCLUDE_DIRECTORIES "${H5Z_ZFP_INCLUDE_DIR}" ${HDF5_INCLUDE_DIRS})
  set_property(TARGET h5z_zfp::h5z_zfp
               PROPERTY INTERFACE_LINK_LIBRARIES ${_h5z_zfp_shim} ${HDF5_LIBRARIES} pthread dl m)
endif()

unset(_h5z_zfp_kind)
unset(_h5z_zfp_prefix)
unset(_h5z_zfp_shim)

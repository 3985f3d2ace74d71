# A program links one of these.
set(TANDEM_MPI "AUTO" CACHE STRING "Build for clusters: ON, OFF, or AUTO if Open MPI is found")
add_library(tandem_transport_absent OBJECT EXCLUDE_FROM_ALL absent.cpp)
target_link_libraries(tandem_transport_absent PUBLIC tandem_cluster)

# By pkg-config, since CMake's own module would need the C language enabled.
if(TANDEM_MPI)
  pkg_check_modules(openmpi QUIET IMPORTED_TARGET ompi-c>=4)
endif()
if(TANDEM_MPI AND openmpi_FOUND)
  add_library(tandem_transport OBJECT open_mpi.cpp)
  target_compile_definitions(tandem_transport PRIVATE OMPI_SKIP_MPICXX)
  target_link_libraries(tandem_transport PUBLIC tandem_cluster PkgConfig::openmpi)
elseif(TANDEM_MPI AND NOT TANDEM_MPI STREQUAL "AUTO")
  message(FATAL_ERROR "TANDEM_MPI is ${TANDEM_MPI}, and pkg-config finds no Open MPI of version 4 or later")
else()
  add_library(tandem_transport ALIAS tandem_transport_absent)
endif()

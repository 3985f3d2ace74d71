# What runs under Wine: the unit tests of base, and a stand-in for NVIDIA's driver. GoogleTest is Debian's source package.
set(google /usr/src/googletest)
add_library(gmock STATIC ${google}/googletest/src/gtest-all.cc ${google}/googlemock/src/gmock-all.cc)
target_include_directories(gmock SYSTEM PRIVATE ${google}/googletest ${google}/googlemock
                           PUBLIC ${google}/googletest/include ${google}/googlemock/include)
target_compile_options(gmock PUBLIC -O0 PRIVATE -w)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS ../unit/base/*.cpp *_test.cpp)
add_executable(base_test ${sources} ../unit/support/main.cpp)
target_include_directories(base_test PRIVATE ../unit)
target_link_libraries(base_test PRIVATE gmock tandem_image PkgConfig::hwloc PkgConfig::jpeg PkgConfig::webp)

if(TANDEM_HAS_CUDA)
  file(GLOB sources CONFIGURE_DEPENDS ../ptx/driver/*.cpp ../ptx/interpreter/*.cpp)
  add_library(nvcuda MODULE ${sources} ${PROJECT_SOURCE_DIR}/src/base/error.cpp)
  set_target_properties(nvcuda PROPERTIES PREFIX "" CXX_VISIBILITY_PRESET default)
  target_include_directories(nvcuda PRIVATE ${PROJECT_SOURCE_DIR}/src . .. ../unit)
  target_link_libraries(nvcuda PRIVATE fmt::fmt)
  target_compile_options(nvcuda PRIVATE -O1 -mavx2 -mfma -fno-trapping-math -Wno-psabi)
endif()

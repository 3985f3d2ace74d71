# The kernels' unit tests for 64-bit Arm, cross-compiled from the few sources that they need, so that no Arm package is.
cmake_minimum_required(VERSION 3.22)
set(CMAKE_SYSTEM_NAME Linux)
set(CMAKE_SYSTEM_PROCESSOR aarch64)
set(CMAKE_CXX_COMPILER aarch64-linux-gnu-g++)
project(tandem_arm LANGUAGES CXX)

get_filename_component(root ../.. ABSOLUTE)
include(${root}/cmake/Toolchain.cmake)
set(gtest /usr/src/googletest/googletest)
add_compile_definitions(FMT_HEADER_ONLY)
add_compile_options(-idirafter /usr/include -isystem ${gtest}/include)
include_directories(${root}/src ${root}/tests/unit)

file(GLOB sources CONFIGURE_DEPENDS ${root}/src/quant/*.cpp ${root}/tests/unit/cpu/*.cpp)
foreach(name base/control_groups base/error base/log base/memory base/text ops/kv_codec cpu/isa cpu/kv_pages
        cpu/kv_side cpu/layout cpu/products cpu/self_test)
  list(APPEND sources ${root}/src/${name}.cpp)
endforeach()
add_executable(tandem_cpu ${sources} ${gtest}/src/gtest-all.cc ${gtest}/src/gtest_main.cc)
target_include_directories(tandem_cpu SYSTEM PRIVATE ${gtest})
target_compile_options(tandem_cpu PRIVATE -O0)
# The tests call little of products.cpp, and the linker drops the rest with its need for threads.
set_source_files_properties(${root}/src/cpu/products.cpp PROPERTIES COMPILE_OPTIONS -ffunction-sections)
target_link_options(tandem_cpu PRIVATE -Wl,--gc-sections)
set_target_properties(tandem_cpu PROPERTIES OUTPUT_NAME cpu_test)
add_subdirectory(${root}/src/cpu/kernels kernels)

find_package(GTest 1.11 REQUIRED CONFIG)
find_package(Boost 1.74 REQUIRED CONFIG COMPONENTS context)

# A runtime for the CUDA back end, which runs the kernels' own source on the CPU.
file(GLOB sources CONFIGURE_DEPENDS simulator/*.cpp)
add_library(gpu_simulator OBJECT ${sources} ${PROJECT_SOURCE_DIR}/src/compute/cuda/kernels/table.cpp)
target_include_directories(gpu_simulator PUBLIC ${CMAKE_CURRENT_SOURCE_DIR})
target_link_libraries(gpu_simulator PUBLIC tandem_cuda Boost::context)
tandem_always_optimise(gpu_simulator)
tandem_program(tandem_simulated gpu_simulator)

tandem_kernels(wide SIMD wide LANES 16 DOTS AMX BASE portable)
target_include_directories(tandem_kernels_wide PRIVATE .)
set_target_properties(tandem_kernels_wide PROPERTIES UNITY_BUILD ON)

add_library(test_support INTERFACE)
target_include_directories(test_support INTERFACE ${CMAKE_CURRENT_SOURCE_DIR})
target_link_libraries(test_support INTERFACE GTest::gmock)
# The tests' own code needs no speed, and compiles several times faster unoptimised.
target_compile_options(test_support INTERFACE -O0)
add_library(test_main OBJECT support/main.cpp)
target_link_libraries(test_main PUBLIC test_support)

# Makes the program NAME_test from the tests under a folder of that name, as one unity source, and links the given libraries.
add_custom_target(unit_tests)
function(tandem_tests folder)
  cmake_path(GET folder FILENAME name)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${folder}/*.cpp)
  add_executable(${name}_test ${sources})
  target_link_libraries(${name}_test PRIVATE test_main ${ARGN})
  add_dependencies(unit_tests ${name}_test)
  add_test(NAME ${name} COMMAND ${name}_test --gtest_brief=1)
endfunction()

tandem_tests(base tandem_image PkgConfig::hwloc PkgConfig::jpeg PkgConfig::webp)
tandem_tests(weights tandem_hub)
tandem_tests(text tandem_chat)
tandem_tests(compute/cpu tandem_cpu tandem_kernels_wide)
tandem_tests(compute/cuda tandem_checks tandem_cpu tandem_exec tandem_model tandem_kernels_wide gpu_simulator)
tandem_tests(model tandem_model)
tandem_tests(runtime tandem_checks tandem_cluster tandem_cpu tandem_kernels_wide gpu_simulator)
tandem_tests(engine tandem_engine tandem_cpu)
target_sources(engine_test PRIVATE runtime/exec/oracle.cpp)
tandem_tests(session tandem_session tandem_cuda_absent tandem_transport_absent)
tandem_tests(app OpenSSL::Crypto tandem_config tandem_http)
target_sources(app_test PRIVATE ${PROJECT_SOURCE_DIR}/src/app/server/openai/response_store.cpp)

# Apart from the others, which are not optimised.
add_executable(toolchain_test toolchain_test.cpp)
target_link_libraries(toolchain_test PRIVATE GTest::gtest_main)
add_dependencies(unit_tests toolchain_test)
add_test(NAME toolchain COMMAND toolchain_test --gtest_brief=1)

# The longest start first. The simulator's tests take longer than all others together, so they run in two halves.
add_test(NAME cuda_second_half COMMAND cuda_test --gtest_brief=1)
set_tests_properties(cuda PROPERTIES COST 2000 ENVIRONMENT "GTEST_TOTAL_SHARDS=2;GTEST_SHARD_INDEX=0")
set_tests_properties(cuda_second_half PROPERTIES COST 2000 ENVIRONMENT "GTEST_TOTAL_SHARDS=2;GTEST_SHARD_INDEX=1")
set_tests_properties(text PROPERTIES COST 1000)

add_test(NAME empty_filter COMMAND base_test --gtest_filter=*:NoSuchTest)
set_tests_properties(empty_filter PROPERTIES PASS_REGULAR_EXPRESSION "NoSuchTest matches no test")

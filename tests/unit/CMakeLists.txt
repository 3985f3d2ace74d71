find_package(GTest 1.11 REQUIRED CONFIG)
find_package(Boost 1.74 REQUIRED CONFIG COMPONENTS context)

# A runtime for the CUDA back end, which runs the kernels' own source on the CPU.
file(GLOB sources CONFIGURE_DEPENDS simulator/*.cpp)
add_library(gpu_simulator OBJECT ${sources} ${PROJECT_SOURCE_DIR}/src/cuda/kernels/table.cpp)
target_include_directories(gpu_simulator PUBLIC ${CMAKE_CURRENT_SOURCE_DIR})
target_link_libraries(gpu_simulator PUBLIC tandem_cuda Boost::context)
tandem_program(tandem_simulated gpu_simulator)

# The tests' own code needs no speed, and compiles several times faster unoptimised and with GoogleTest read once.
add_compile_options(-O0)

add_library(test_support INTERFACE)
target_include_directories(test_support INTERFACE ${CMAKE_CURRENT_SOURCE_DIR})
target_link_libraries(test_support INTERFACE GTest::gmock GTest::gtest_main nlohmann_json::nlohmann_json)

# One program for each folder, which tests the library of the same name.
add_custom_target(unit_tests)
file(GLOB folders CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} *)
foreach(folder IN LISTS folders)
  file(GLOB sources CONFIGURE_DEPENDS ${folder}/*.cpp)
  if(sources AND TARGET tandem_${folder})
    add_executable(${folder}_test ${sources})
    target_link_libraries(${folder}_test PRIVATE tandem_${folder} test_support)
    add_dependencies(unit_tests ${folder}_test)
    add_test(NAME ${folder} COMMAND ${folder}_test --gtest_brief=1)
  endif()
endforeach()

# These run whole models.
target_link_libraries(exec_test PRIVATE tandem_cpu tandem_model)
target_link_libraries(cuda_test PRIVATE tandem_cpu tandem_doctor tandem_exec tandem_model gpu_simulator)
target_link_libraries(engine_test PRIVATE tandem_cpu tandem_model)

tandem_kernels(wide SIMD wide LANES 16 DOTS BASE portable)
target_include_directories(tandem_kernels_wide PRIVATE .)
target_sources(cpu_test PRIVATE $<TARGET_OBJECTS:tandem_kernels_wide>)
target_sources(exec_test PRIVATE $<TARGET_OBJECTS:tandem_kernels_wide>)

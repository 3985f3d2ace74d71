# LIBRARY/NAME_fuzzer.cpp becomes the program NAME_fuzzer, linked with tandem_LIBRARY, and a brief test with a fixed seed.
add_custom_target(fuzzers)
set(corpus ${CMAKE_CURRENT_BINARY_DIR}/corpus)
add_test(NAME fuzz_clean COMMAND ${CMAKE_COMMAND} -E rm -rf ${corpus})
set_tests_properties(fuzz_clean PROPERTIES FIXTURES_SETUP empty_corpus)

file(GLOB sources CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} */*_fuzzer.cpp)
foreach(source IN LISTS sources)
  cmake_path(GET source PARENT_PATH library)
  cmake_path(GET source STEM program)
  add_executable(${program} ${source})
  target_include_directories(${program} PRIVATE ${CMAKE_CURRENT_SOURCE_DIR} ${PROJECT_SOURCE_DIR}/tests/unit)
  target_link_libraries(${program} PRIVATE tandem_${library})
  target_link_options(${program} PRIVATE -fsanitize=fuzzer)
  add_dependencies(fuzzers ${program})
  # Coverage counters would slow the kernels' tests, so only the libraries that are fuzzed have them.
  set_property(TARGET ${program} tandem_base tandem_${library} APPEND PROPERTY COMPILE_OPTIONS -fsanitize=fuzzer-no-link)

  string(REPLACE _fuzzer "" name ${program})
  add_test(NAME fuzz_${name} COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/run ${CMAKE_CURRENT_BINARY_DIR} ${name} ${corpus}/${name}
                                     -seed=1 -runs=3000 -reload=0)
  set_tests_properties(fuzz_${name} PROPERTIES FIXTURES_REQUIRED empty_corpus)
endforeach()

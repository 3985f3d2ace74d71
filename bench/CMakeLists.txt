find_package(benchmark 1.6 REQUIRED)

add_executable(kernel_bench kernel_bench.cpp)
target_include_directories(kernel_bench PRIVATE ${PROJECT_SOURCE_DIR}/tests/unit)
target_link_libraries(kernel_bench PRIVATE tandem_cpu benchmark::benchmark)

add_executable(grammar_bench grammar_bench.cpp)
target_link_libraries(grammar_bench PRIVATE tandem_grammar tandem_tokenizer)

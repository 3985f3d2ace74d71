# Makes the target tandem_NAME from the sources that lie directly in the given folders of src/.
#   tandem_library(NAME FOLDERS folders... [LINK PUBLIC libraries... PRIVATE libraries...])
function(tandem_library name)
  cmake_parse_arguments(PARSE_ARGV 1 library "" "" "FOLDERS;LINK")
  list(TRANSFORM library_FOLDERS REPLACE ".+" "${PROJECT_SOURCE_DIR}/src/\\0/*.cpp" OUTPUT_VARIABLE patterns)
  file(GLOB sources CONFIGURE_DEPENDS ${patterns})
  add_library(tandem_${name} STATIC ${sources})
  target_include_directories(tandem_${name} PUBLIC ${PROJECT_SOURCE_DIR}/src)
  target_link_libraries(tandem_${name} ${library_LINK})
endfunction()

# Optimises a target in the checking builds too, where its tests would otherwise take longer than compiling it.
function(tandem_always_optimise target)
  target_compile_options(${target} PRIVATE $<$<CONFIG:Debug>:-O1>)
endfunction()

# The program, on one of the runtimes for compute/cuda/gpu.h. Its main() comes from tandem_cli.
function(tandem_program name runtime)
  add_executable(${name})
  target_link_libraries(${name} PRIVATE tandem_cli ${runtime} tandem_transport)
  set_target_properties(${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
endfunction()

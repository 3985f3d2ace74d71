# tandem_library(FOLDER [PUBLIC libraries...] [PRIVATE libraries...]) makes src/FOLDER/*.cpp the target tandem_FOLDER.
function(tandem_library folder)
  file(GLOB sources CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/src/${folder}/*.cpp)
  add_library(tandem_${folder} STATIC ${sources})
  target_include_directories(tandem_${folder} PUBLIC ${PROJECT_SOURCE_DIR}/src)
  target_link_libraries(tandem_${folder} ${ARGN})
endfunction()

# The program, on one of the runtimes for cuda/gpu.h. Its main() comes from tandem_cli.
function(tandem_program name runtime)
  add_executable(${name})
  target_link_libraries(${name} PRIVATE tandem_cli ${runtime} tandem_wire)
  set_target_properties(${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
endfunction()

set(commit unknown)
if(EXISTS ${PROJECT_SOURCE_DIR}/.git)
  execute_process(COMMAND git rev-parse --absolute-git-dir --short=12 HEAD WORKING_DIRECTORY ${PROJECT_SOURCE_DIR}
                  OUTPUT_VARIABLE answer ERROR_QUIET)
endif()
if(answer MATCHES "^([^\n]+)\n([0-9a-f]+)")
  set(commit ${CMAKE_MATCH_2})
  if(EXISTS ${CMAKE_MATCH_1}/logs/HEAD)
    set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${CMAKE_MATCH_1}/logs/HEAD)
  endif()
endif()

tandem_library(version FOLDERS base/version LINK PRIVATE tandem_base)
target_compile_definitions(tandem_version PRIVATE TANDEM_VERSION="${PROJECT_VERSION}" TANDEM_COMMIT="${commit}")

# tandem_library(FOLDER [PUBLIC libraries...] [PRIVATE libraries...]) makes src/FOLDER/*.cpp the target tandem_FOLDER.
function(tandem_library folder)
  file(GLOB sources CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/src/${folder}/*.cpp)
  add_library(tandem_${folder} STATIC ${sources})
  target_include_directories(tandem_${folder} PUBLIC ${PROJECT_SOURCE_DIR}/src)
  target_link_libraries(tandem_${folder} ${ARGN})
endfunction()

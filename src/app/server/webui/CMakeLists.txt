# The files of page/ become the rows of a table in assets.cpp. The rows are written while configuring, so that
# clang-tidy and editors find them without a build.
set(type_of.html "text/html; charset=utf-8")
set(type_of.css "text/css; charset=utf-8")
set(type_of.js "text/javascript; charset=utf-8")
set(type_of.svg "image/svg+xml")

file(GLOB page_files CONFIGURE_DEPENDS page/*.html page/*.css page/*.js page/*.svg)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${page_files})

set(rows "")
foreach(path IN LISTS page_files)
  cmake_path(GET path FILENAME name)
  cmake_path(GET path EXTENSION LAST_ONLY extension)
  file(READ ${path} digits HEX)
  string(REGEX REPLACE "(..)" "\\\\x\\1" escaped "${digits}")
  string(APPEND rows "{\"/${name}\", {\"${type_of${extension}}\", \"${escaped}\"sv}},\n")
endforeach()
file(CONFIGURE OUTPUT page_files.inc CONTENT "@rows@" @ONLY)

tandem_library(webui FOLDERS app/server/webui LINK PRIVATE tandem_base)
target_include_directories(tandem_webui PRIVATE ${CMAKE_CURRENT_BINARY_DIR})

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
endif()

# The program and the shared library are linked from the same objects. Hidden symbols keep calls among them direct.
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)

# Headers take most of a source's compile time, so each target is compiled as one unity source.
option(CMAKE_UNITY_BUILD "Compile each target's sources together" ON)
set(CMAKE_UNITY_BUILD_BATCH_SIZE 0)

find_program(CCACHE ccache)
if(CCACHE)
  # The base directory lets checkouts in different folders share one cache.
  get_filename_component(checkout ${CMAKE_CURRENT_LIST_DIR} DIRECTORY)
  set(CMAKE_CXX_COMPILER_LAUNCHER ${CMAKE_COMMAND} -E env CCACHE_BASEDIR=${checkout} CCACHE_NOHASHDIR=1 ${CCACHE})
endif()

# Contraction would fuse a multiply and an add in one code path and not in another, and so break bit-identical results.
add_compile_options(-ffp-contract=off -fno-math-errno)
add_compile_options($<$<CONFIG:Release>:-fmacro-prefix-map=${CMAKE_SOURCE_DIR}/=>) # No message names the checkout.
add_compile_options(-Wall -Wextra -Wshadow -Wno-missing-field-initializers)
if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU")
  # g++ 12 may address a loop's store from a null base, then take the store for unreachable and delete the function's calls.
  add_compile_options(-fno-delete-null-pointer-checks)
  add_compile_options(-Wno-subobject-linkage) # It takes the files of a unity source for headers.
  if(CMAKE_CXX_COMPILER_VERSION VERSION_LESS 13)
    add_compile_options(-Wno-restrict) # GCC 12 raises it falsely on std::string's operator+.
  else()
    add_compile_options(-Wno-dangling-reference) # It takes a JSON cursor for the owner of the document.
  endif()
endif()

# Another compiler may find new warnings, which must not stop a user's build.
if(TANDEM_WERROR STREQUAL "AUTO")
  set(compiler "${CMAKE_CXX_COMPILER_ID} ${CMAKE_CXX_COMPILER_VERSION} ${CMAKE_SYSTEM_PROCESSOR}")
  string(COMPARE EQUAL "${compiler}" "GNU 12.2.0 x86_64" TANDEM_WERROR)
endif()
if(TANDEM_WERROR)
  add_compile_options(-Werror)
endif()
if(TANDEM_SANITIZE)
  add_compile_options(-fsanitize=${TANDEM_SANITIZE} -fno-sanitize-recover=all -fno-omit-frame-pointer)
  add_compile_definitions(_GLIBCXX_ASSERTIONS)
  add_link_options(-fsanitize=${TANDEM_SANITIZE})
endif()

if(NOT WIN32)
  set(posix base/os/posix)
endif()
tandem_library(base FOLDERS base base/os ${posix}
               LINK PUBLIC fmt::fmt nlohmann_json::nlohmann_json Threads::Threads
               PRIVATE ${CMAKE_DL_LIBS} Iconv::Iconv spdlog::spdlog OpenSSL::Crypto PkgConfig::hwloc
               PkgConfig::pcre2 PkgConfig::icu PkgConfig::yaml)
if(WIN32)
  # Apart, so that the macros of windows.h reach less, and clang-tidy can check just these.
  tandem_library(windows FOLDERS base/os/windows LINK PUBLIC tandem_base crypt32 ntdll)
  target_link_libraries(tandem_base PUBLIC tandem_windows)
  # For runtime_fixes.cpp.
  target_link_options(tandem_windows INTERFACE -Wl,--wrap=__gthr_win32_create,--wrap=_ZNSt6chrono3_V212steady_clock3nowEv)
endif()
tandem_library(image FOLDERS base/image LINK PUBLIC tandem_base PRIVATE PkgConfig::jpeg PkgConfig::png PkgConfig::webp)
target_compile_options(tandem_image PRIVATE $<$<CONFIG:Release>:-O3>) # Resizing relies on the vectoriser.
tandem_always_optimise(tandem_image)
add_subdirectory(version)
add_subdirectory(os/editor)

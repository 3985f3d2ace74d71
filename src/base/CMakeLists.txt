tandem_library(base FOLDERS base base/os LINK PUBLIC fmt::fmt nlohmann_json::nlohmann_json Threads::Threads
               PRIVATE Iconv::Iconv spdlog::spdlog OpenSSL::Crypto PkgConfig::hwloc PkgConfig::utf8proc PkgConfig::yaml)
add_subdirectory(version)

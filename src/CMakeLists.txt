# Each library depends only on those above it.
tandem_library(base PUBLIC fmt::fmt Threads::Threads PRIVATE spdlog::spdlog PkgConfig::hwloc)
tandem_library(quant PUBLIC tandem_base)
target_compile_options(tandem_quant PRIVATE $<$<CONFIG:Release>:-O3>) # The decoders rely on the vectoriser.
tandem_library(formats PUBLIC tandem_quant PRIVATE nlohmann_json::nlohmann_json)
tandem_library(tokenizer PUBLIC tandem_formats PRIVATE PkgConfig::utf8proc)
tandem_library(sampling PUBLIC tandem_base)
tandem_library(convert PUBLIC tandem_formats PRIVATE nlohmann_json::nlohmann_json)
tandem_library(hub PUBLIC tandem_convert PRIVATE CURL::libcurl OpenSSL::Crypto nlohmann_json::nlohmann_json)
tandem_library(http PUBLIC tandem_base PRIVATE Boost::headers)
tandem_library(ops PUBLIC tandem_formats)
tandem_library(cpu PUBLIC tandem_ops)
target_compile_options(tandem_cpu PRIVATE $<$<CONFIG:Release>:-O3>) # to vectorise the plain loops between kernels
add_subdirectory(cpu/kernels)

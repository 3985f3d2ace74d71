tandem_library(quant FOLDERS weights/quant LINK PUBLIC tandem_base)
target_compile_options(tandem_quant PRIVATE $<$<CONFIG:Release>:-O3>) # The decoders rely on the vectoriser.
tandem_always_optimise(tandem_quant)
tandem_library(formats FOLDERS weights/formats LINK PUBLIC tandem_quant)
tandem_library(convert FOLDERS weights/convert LINK PUBLIC tandem_formats)
tandem_library(hub FOLDERS weights/hub LINK PUBLIC tandem_convert PRIVATE CURL::libcurl)

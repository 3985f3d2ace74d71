tandem_library(ops FOLDERS compute/ops LINK PUBLIC tandem_formats)
tandem_library(cpu FOLDERS compute/cpu LINK PUBLIC tandem_ops)
target_compile_options(tandem_cpu PRIVATE $<$<CONFIG:Release>:-O3>) # to vectorise the plain loops between kernels
target_compile_options(tandem_cpu PRIVATE $<$<CXX_COMPILER_ID:GNU>:-Wno-stringop-overflow>) # false, in fmt 9 at -O3
tandem_always_optimise(tandem_cpu)
add_subdirectory(cpu/kernels)
tandem_library(cuda FOLDERS compute/cuda LINK PUBLIC tandem_ops)
add_subdirectory(cuda/runtime)
tandem_library(checks FOLDERS compute/checks LINK PUBLIC tandem_ops)

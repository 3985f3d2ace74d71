# A program links one of these, or the tests' simulator.
add_library(tandem_cuda_absent OBJECT EXCLUDE_FROM_ALL absent.cpp)
target_link_libraries(tandem_cuda_absent PUBLIC tandem_cuda)
if(NOT TANDEM_HAS_CUDA)
  add_library(tandem_cuda_runtime ALIAS tandem_cuda_absent)
  return()
endif()

tandem_cuda_object(${PROJECT_SOURCE_DIR}/src/compute/cuda/kernels/table.cpp ${CMAKE_CURRENT_BINARY_DIR}/table.o)
add_library(tandem_cuda_kernels STATIC ${CMAKE_CURRENT_BINARY_DIR}/table.o)
set_target_properties(tandem_cuda_kernels PROPERTIES LINKER_LANGUAGE CXX)
target_link_libraries(tandem_cuda_kernels PUBLIC CUDA::cudart_static)
add_library(tandem_cuda_runtime OBJECT driver.cpp)
target_link_libraries(tandem_cuda_runtime PUBLIC tandem_cuda tandem_cuda_kernels)

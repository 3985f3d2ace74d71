file(GLOB sources CONFIGURE_DEPENDS *.cpp)

# Compiles the kernels for one instruction set, with the given flags, into tandem_cpu.
function(tandem_kernels isa)
  string(TOUPPER ${isa} upper)
  add_library(tandem_kernels_${isa} OBJECT ${sources})
  target_include_directories(tandem_kernels_${isa} PRIVATE ${PROJECT_SOURCE_DIR}/src)
  target_compile_definitions(tandem_kernels_${isa} PRIVATE TANDEM_ISA=${isa} TANDEM_ISA_NAME="${isa}" TANDEM_ISA_${upper})
  # Vectors never cross a library's boundary, so how they would be passed does not matter.
  target_compile_options(tandem_kernels_${isa} PRIVATE -Wno-psabi ${ARGN})
  target_sources(tandem_cpu PRIVATE $<TARGET_OBJECTS:tandem_kernels_${isa}>)
endfunction()

tandem_kernels(portable)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  tandem_kernels(avx2 -mavx2 -mfma -mf16c)
endif()

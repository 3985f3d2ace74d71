// The runtime of a build without CUDA.

#include "base/error.h"
#include "compute/cuda/gpu.h"

namespace tandem::cuda {

std::string runtime_name() { return ""; }

Survey survey_gpus() { return {.absence = "this build has no CUDA back end"}; }

std::unique_ptr<Gpu> open_gpu(size_t ordinal) { fail("there is no CUDA{}: {}", ordinal, survey_gpus().absence); }

}  // namespace tandem::cuda

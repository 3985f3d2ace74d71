#pragma once

#include <span>

#include "compute/cuda/launches.h"

namespace tandem::cuda {

struct Kernel {
  const char* name;
  const void* entry;
  uint32_t most_threads;
  uint32_t shared_bytes;
};

/// Every kernel, in the order of Launch's alternatives.
std::span<const Kernel> all_kernels();

inline const void* arguments_of(const Launch& launch) {
  return std::visit([](const auto& arguments) -> const void* { return &arguments; }, launch);
}

}  // namespace tandem::cuda

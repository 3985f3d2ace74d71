#pragma once

#include <cstdint>
#include <random>
#include <stdexcept>

#include "compute/cuda/kernels/table.h"

/// Runs a kernel's threads as fibers. Each runs until it must meet others, and each warp until it must meet the block,
/// in a random order. So threads are as far apart as CUDA allows, and a missing barrier shows.
namespace tandem::simulator {

/// What would be undefined on a GPU.
class KernelFault : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

using Entry = void (*)(const void* arguments, void* shared);

/// Only one may run at a time.
void run_kernel(const cuda::Kernel& kernel, const void* arguments, cuda::Grid grid, std::mt19937& random);

// For kernels.

struct Place {
  uint32_t thread, threads, x, y, z;
};

inline Place place;

void meet_block();
void meet_warp();
uint64_t exchange_bits(uint64_t bits, uint32_t mask);
/// Counts an operation that all of a warp's lanes must do together.
void note_collective();

}  // namespace tandem::simulator

#pragma once

#include <vector>

#include "compute/cpu/attention.h"
#include "compute/cpu/experts.h"
#include "compute/cpu/products.h"
#include "compute/cpu/recurrence.h"

namespace tandem::cpu {

/// All scratch memory of a program, and the parts that use it.
struct Workspace {
  Workspace(const ops::Program& program, const ops::Capacity& capacity, const Kernels& kernels, ThreadPool& threads,
            Arena& arena);

  std::vector<Buffer> buffers;
  std::byte* embedding_rows = nullptr;  ///< One undecoded row for each thread.
  Products products;
  Mixture mixture;
  Attention attention;
  Recurrence recurrence;
};

}  // namespace tandem::cpu

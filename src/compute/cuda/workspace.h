#pragma once

#include "compute/cuda/attention.h"
#include "compute/cuda/products.h"
#include "compute/cuda/recurrence.h"

namespace tandem::cuda {

/// All scratch memory and tables of a program, and the parts that use them.
struct Workspace {
  Workspace(const ops::Program& program, const ops::Capacity& capacity, Constants& constants, Arena& arena);

  Matrices matrices;
  Products products;
  Attention attention;
  Recurrence recurrence;
  RowInfo* rows;
  uint32_t* selected;
  std::vector<Buffer> buffers;
  uint64_t logits_bytes;
};

}  // namespace tandem::cuda

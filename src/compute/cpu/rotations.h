#pragma once

#include <span>

#include "base/thread_pool.h"
#include "compute/cpu/buffer.h"
#include "compute/ops/batch.h"
#include "compute/ops/program.h"

namespace tandem::cpu {

/// One RoPE's cosines and sines at a batch's rotary positions, computed once for all layers and heads that use it.
class Rotations {
 public:
  Rotations(const ops::Rope& rope, size_t max_rows, Arena& arena);

  void prepare(std::span<const ops::RowPlace> places, ThreadPool& threads);
  void rotate(size_t row, float* head) const;

 private:
  const ops::Rope& rope_;
  Buffer cosines_, sines_;
};

}  // namespace tandem::cpu

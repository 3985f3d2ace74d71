#pragma once

#include <vector>

#include "base/thread_pool.h"
#include "compute/cuda/constants.h"

namespace tandem::cuda {

/// A program's matrices as kernels see them. Offloaded ones lie in slots, each of which holds one expert of any layer.
class Matrices {
 public:
  Matrices(const ops::Program& program, Constants& constants);

  /// The GPU memory that a matrix takes: 0 if it is offloaded.
  static uint64_t resident_bytes(const ops::Matrix& matrix);
  uint64_t table_bytes() const { return table_ != nullptr ? resident_bytes(*table_) : 0; }
  uint64_t slot_bytes() const { return slot_bytes_; }

  void load(Gpu& gpu, std::byte* slots, ThreadPool& threads);

  const Weights& operator[](ops::MatrixId id) const { return weights_[id]; }
  const Weights& embeddings() const { return weights_.back(); }

 private:
  const ops::Program& program_;
  const ops::Matrix* table_ = nullptr;
  std::vector<Weights> weights_;  ///< The embedding table's entry is last.
  std::vector<uint64_t> slot_offsets_;
  uint64_t slot_bytes_ = 0;
};

}  // namespace tandem::cuda

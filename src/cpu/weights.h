#pragma once

#include <vector>

#include "base/memory.h"
#include "base/sizes.h"
#include "base/thread_pool.h"
#include "cpu/layout.h"
#include "ops/program.h"

namespace tandem::cpu {

/// A matrix as panels: packed once into memory, or else packed from the file's mapping at each use. Both give the
/// kernels the same bytes.
class PackedMatrix {
 public:
  /// `resident` is null for a matrix that stays in the file.
  PackedMatrix(const ops::Matrix& source, std::byte* resident);

  static uint64_t panel_bytes(const ops::Matrix& matrix) { return kPanelRows * matrix.row_bytes(); }
  static uint64_t resident_bytes(const ops::Matrix& matrix);

  quant::Type type() const { return source_->tensor.type; }
  Encoding encoding() const { return encoding_; }
  size_t rows() const { return source_->rows; }
  size_t columns() const { return source_->columns; }
  size_t panels() const { return panels_; }

  /// `scratch` must hold panel_bytes().
  const std::byte* panel(size_t expert, size_t index, std::byte* scratch) const;

  /// Where a panel's bytes will be read from, for prefetching. `index` may be one too many.
  const std::byte* address(size_t expert, size_t index) const;

  /// Fills the resident memory. It reads, and does not map, so that the weights are never in memory twice.
  void load(ThreadPool& threads) const;

 private:
  const ops::Matrix* source_;
  std::byte* resident_;
  const std::byte* mapping_;
  Encoding encoding_;
  size_t panels_;
  size_t panel_bytes_;
};

/// All of a program's matrices.
class Weights {
 public:
  Weights(const ops::Program& program, const std::vector<bool>& resident, ThreadPool& threads);

  const PackedMatrix& operator[](ops::MatrixId id) const { return matrices_[id]; }

 private:
  Region memory_;
  std::vector<PackedMatrix> matrices_;
};

}  // namespace tandem::cpu

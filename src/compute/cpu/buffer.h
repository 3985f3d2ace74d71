#pragma once

#include "base/arena.h"

namespace tandem::cpu {

/// A vector of floats for each row of a batch, padded to whole panels.
struct Buffer {
  float* data = nullptr;
  size_t width = 0;
  size_t stride = 0;

  /// An odd number of cache lines to a row keeps a column from falling into a few cache sets.
  static Buffer take(Arena& arena, size_t rows, size_t width) {
    const size_t stride = (ceil_div(width, 16) | 1) * 16;
    return {arena.take<float>(rows * stride), width, stride};
  }

  float* row(size_t index) const { return data + index * stride; }
};

}  // namespace tandem::cpu

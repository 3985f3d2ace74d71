#pragma once

#include <cstddef>
#include <cstdint>

#include "base/sizes.h"

namespace tandem::cpu {

/// Hands out aligned pieces of one region. With no region it only adds up their sizes, so the code that lays out
/// scratch memory is also the code that measures it for the memory plan.
class Arena {
 public:
  explicit Arena(std::byte* base = nullptr) : base_(base) {}

  template <class T>
  T* take(uint64_t count) {
    const uint64_t start = used_;
    used_ += round_up(count * sizeof(T), 64);
    return base_ == nullptr ? nullptr : reinterpret_cast<T*>(base_ + start);
  }

  uint64_t used() const { return used_; }

 private:
  std::byte* base_;
  uint64_t used_ = 0;
};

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

#pragma once

#include <cstddef>
#include <cstdint>

#include "base/sizes.h"

namespace tandem {

/// A bump allocator over one region. With no region it only adds up their sizes, so the code that lays out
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

}  // namespace tandem

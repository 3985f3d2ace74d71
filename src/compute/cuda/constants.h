#pragma once

#include <span>
#include <unordered_map>
#include <vector>

#include "base/arena.h"
#include "compute/cuda/gpu.h"

namespace tandem::cuda {

/// Norm weights, biases and other small tables in device memory. With no GPU it only adds up their sizes.
class Constants {
 public:
  Constants() = default;
  Constants(Gpu& gpu, uint64_t bytes) : gpu_(&gpu), arena_(gpu.allocate(Memory::Device, bytes, "norms and tables")) {}

  /// Copies a table to the device. Returns null for an empty table.
  template <class Range>
  const auto* upload(const Range& values) {
    auto* copy = arena_.take<std::ranges::range_value_t<Range>>(values.size());
    if (gpu_ != nullptr) gpu_->copy(Stream::Compute, copy, values.data(), std::span(values).size_bytes());
    return values.empty() ? nullptr : copy;
  }

  /// Uploads a table once, for find() to look up by its host address. The table must outlive this object.
  template <class Range>
  void keep(const Range& values) {
    if (!values.empty() && !copies_.contains(values.data())) copies_[values.data()] = upload(values);
  }

  template <class Range>
  const auto* find(const Range& values) const {
    return static_cast<const std::ranges::range_value_t<Range>*>(values.empty() ? nullptr : copies_.at(values.data()));
  }

  Norm find(const ops::RmsNorm& norm) const { return {find(norm.weights), norm.epsilon}; }

  uint64_t bytes() const { return arena_.used(); }

 private:
  Gpu* gpu_ = nullptr;
  Arena arena_;
  std::unordered_map<const void*, const void*> copies_;
};

}  // namespace tandem::cuda

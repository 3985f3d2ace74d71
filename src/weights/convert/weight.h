#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include "base/thread_pool.h"
#include "weights/formats/gguf_writer.h"
#include "weights/formats/tensor.h"

namespace tandem::convert {

/// Takes `count` consecutive values of a checkpoint's tensor, starting at the value `first`.
using RunSink = std::function<void(const formats::Tensor& source, uint64_t first, uint64_t count)>;

/// A tensor of the output, described as runs of the checkpoint's values. That covers copying, stacking, splitting and
/// reordering, none of which then needs a whole tensor in memory.
struct Weight {
  std::string name;
  std::vector<uint64_t> dims;  ///< Innermost first.
  std::function<void(const RunSink&)> runs;
  bool full_precision = false;          ///< Stored as F32, as every 1-D tensor is.
  float (*transform)(float) = nullptr;  ///< Applied to each value, if set.
};

/// How to write `weight` as `stored`. Values that are not finite, or that the type cannot hold, are an Error.
formats::TensorToWrite encode_weight(Weight weight, quant::Type stored, ThreadPool& threads);

/// Chooses each tensor's type in a file whose matrices are mostly of type `main`. Q4_K stands for llama.cpp's Q4_K_M.
class QuantMix {
 public:
  QuantMix(quant::Type main, std::span<const Weight> weights);

  quant::Type type_of(const Weight& weight) const;

 private:
  quant::Type main_;
  std::vector<std::string> six_bit_tensors_;  ///< The names of those stored as Q6_K.
};

}  // namespace tandem::convert

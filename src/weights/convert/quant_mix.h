#pragma once

#include "weights/convert/weight.h"

namespace tandem::convert {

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

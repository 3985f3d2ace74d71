#pragma once

#include "weights/convert/weight.h"

namespace tandem::convert {

/// Which type each tensor has in a file whose matrices are mostly of one type. Q4_K stands for llama.cpp's Q4_K_M.
class Mixture {
 public:
  Mixture(quant::Type main, std::span<const Weight> weights);

  quant::Type type_of(const Weight& weight) const;

 private:
  quant::Type main_;
  std::vector<std::string> finer_;  ///< The tensors that get six bits.
};

}  // namespace tandem::convert

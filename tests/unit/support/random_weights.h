#pragma once

#include <cmath>
#include <cstring>
#include <vector>

#include "weights/quant/codec.h"
#include "weights/quant/half.h"
#include "weights/quant/random.h"

namespace tandem::test {

using quant::random_floats;
using quant::random_weights;

inline std::vector<float> decoded(quant::Type type, const std::vector<std::byte>& blocks) {
  std::vector<float> values(blocks.size() / quant::info(type).block_bytes * quant::info(type).block_weights);
  quant::decode(type, blocks.data(), values);
  return values;
}

}  // namespace tandem::test

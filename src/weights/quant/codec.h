#pragma once

#include <cstddef>
#include <span>

#include "weights/quant/type.h"

namespace tandem::quant {

/// Decodes `out.size()` weights, a whole number of blocks. `blocks` needs no alignment.
void decode(Type type, const std::byte* blocks, std::span<float> out);

/// Encodes a whole number of blocks as F32, F16, BF16, Q8_0, Q5_0, Q4_K or Q6_K.
void encode(Type type, std::span<const float> values, std::byte* blocks);

}  // namespace tandem::quant

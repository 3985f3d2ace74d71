#pragma once

#include <span>

#include "weights/quant/blocks.h"

/// These search for the scales with the least error. It counts large weights for more, since they matter more.
namespace tandem::quant {

BlockQ4K encode_q4_k(std::span<const float, kSuperBlock> values);
BlockQ6K encode_q6_k(std::span<const float, kSuperBlock> values);

}  // namespace tandem::quant

#pragma once

#include <span>

#include "weights/quant/blocks.h"

/// K-quant encoders. They search for the scales with the least squared error, weighted towards large values.
namespace tandem::quant {

BlockQ4K encode_q4_k(std::span<const float, kSuperBlock> values);
BlockQ6K encode_q6_k(std::span<const float, kSuperBlock> values);

}  // namespace tandem::quant

#pragma once

#include <random>
#include <vector>

#include "weights/quant/type.h"

/// Random inputs for the kernels' self-tests.
namespace tandem::quant {

std::vector<float> random_floats(std::mt19937& random, size_t count, float deviation = 1, float mean = 0);

/// Sets a quantised block's float scales, which random bytes would make huge or NaN.
void set_block_scale(Type type, std::byte* block, float scale);

/// `count` weights of any type, whose root mean square is near `size`. Quantised blocks have random codes.
std::vector<std::byte> random_weights(std::mt19937& random, Type type, size_t count, float size);

}  // namespace tandem::quant

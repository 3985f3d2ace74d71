#pragma once

#include <vector>

#include "model/spec.h"

namespace tandem::model {

/// For each channel of each KV head, a factor to multiply keys by and divide queries by. Scores stay as they were, but
/// suffer less from the rounding of keys, whose error follows the largest channels. It is estimated from the weights
/// alone, which it reads.
std::vector<float> key_balance(const ModelSpec& spec, const Attention& attention, const ops::RmsNorm& input_norm);

}  // namespace tandem::model

#pragma once

#include <vector>

#include "model/spec.h"

namespace tandem::model {

/// For each channel of a head, a factor to multiply keys by and divide queries by. Scores stay as they were, but suffer
/// less from the rounding of keys, whose error follows the largest channels.
///
/// It evens out the heads' norms, in which Qwen3 has a few huge weights, and is empty without them. The lengths of the
/// projections' rows are no substitute: on SmolLM2 they raise the divergence by a third.
std::vector<float> key_balance(const Attention& attention, const ops::Rope& rope);

}  // namespace tandem::model

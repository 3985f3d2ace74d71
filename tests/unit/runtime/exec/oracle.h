#pragma once

#include <vector>

#include "support/tiny_model.h"

namespace tandem::test {

struct OracleRope {
  std::vector<double> frequencies;  ///< Empty: unscaled.
  double magnitude = 1;
};

/// The logits after each token, by the textbook, in double precision. It shares only the block decoders with the
/// engine.
std::vector<std::vector<double>> oracle_logits(const TinyModel& model, const std::vector<Token>& tokens,
                                               OracleRope rope = {}, bool renormalise = true);

}  // namespace tandem::test

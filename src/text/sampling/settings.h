#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <vector>

#include "base/token.h"

namespace tandem::sampling {

struct LogitBias {
  Token token;
  float bias;  ///< Added to the logit. Minus infinity bans the token.
};

/// Sampling parameters, with llama.cpp's names and defaults. A window of 0 turns its penalties off; -1 is all history.
struct Settings {
  float temperature = 0.8F;  ///< 0 or less is greedy.
  int32_t top_k = 40;        ///< 0 or less is off.
  float top_p = 0.95F;
  float min_p = 0.05F;
  float typical_p = 1;
  float repeat_penalty = 1;
  int32_t repeat_last_n = 64;  ///< The window of the repeat, presence and frequency penalties.
  float presence_penalty = 0;
  float frequency_penalty = 0;
  std::vector<LogitBias> logit_bias;
  std::optional<uint64_t> seed;  ///< Empty: random.

  float dry_multiplier = 0;  ///< 0 is off.
  float dry_base = 1.75F;
  int32_t dry_allowed_length = 2;
  int32_t dry_penalty_last_n = -1;
  std::vector<std::vector<Token>> dry_sequence_breakers;  ///< No repetition reaches back across one of these.
};

/// Throws an Error that names the first setting that is out of range.
void validate(const Settings& settings, size_t vocabulary_size);

}  // namespace tandem::sampling

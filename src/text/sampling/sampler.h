#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "base/token.h"
#include "text/sampling/candidates.h"
#include "text/sampling/penalties.h"
#include "text/sampling/settings.h"

namespace tandem::sampling {

/// Chooses tokens, by llama.cpp's steps in its order. Its only state is scratch space, so use one for each thread.
class Sampler {
 public:
  /// Throws an Error if a setting is out of range.
  Sampler(Settings settings, size_t vocabulary_size);

  /// `history` is the prompt and what has been generated. The result depends only on the settings, the seed and the
  /// arguments: the random number is keyed on the length of the history, not on earlier calls, so that speculation and
  /// cache hits cannot change an answer. NaN logits, or a ban on every token, are an Error.
  ///
  /// Each `attempt` at one position has its own random number, for resampling after a constraint rejects a token.
  Token sample(std::span<const float> logits, std::span<const Token> history, uint32_t attempt = 0);

  /// The seed of the settings, or the one drawn in its place.
  uint64_t seed() const { return seed_; }

 private:
  uint64_t seed_;
  Penalties penalties_;
  Candidates candidates_;
};

}  // namespace tandem::sampling

#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "base/token.h"
#include "text/sampling/settings.h"

namespace tandem::sampling {

/// Applies the logit bias, then the repeat, frequency and presence penalties, then DRY. Only a bias of minus infinity
/// bans a token; other results stop at the largest finite float.
class Penalties {
 public:
  /// `settings` must pass validate() before apply() is called.
  Penalties(Settings settings, size_t vocabulary_size);

  /// The adjusted logits, valid until the next call. Takes time linear in the vocabulary and the windows.
  std::span<const float> apply(std::span<const float> logits, std::span<const Token> history);

  const Settings& settings() const { return settings_; }

 private:
  std::span<const Token> recent(std::span<const Token> history, int32_t count) const;
  void penalise_repeats(std::span<const Token> window);
  void penalise_continuations(std::span<const Token> window);
  size_t tokens_since_breaker(std::span<const Token> window) const;

  Settings settings_;
  std::vector<float> adjusted_;
  std::vector<size_t> tally_;  ///< A counter for each token, all zero between uses.
  std::vector<size_t> match_lengths_;
};

}  // namespace tandem::sampling

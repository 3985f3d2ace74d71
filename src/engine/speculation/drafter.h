#pragma once

#include "engine/speculation/draft_state.h"

namespace tandem::speculation {

/// A source that runs weights of its own. Its KV pool has a page for each of the model's, under the same number, so it
/// shares in the prefix cache. What it finds there can only spoil guesses, never an answer.
class Drafter {
 public:
  virtual ~Drafter() = default;

  /// The model has computed as many tokens from `first` on as `hidden` has entries. Those are its states for them, or
  /// null if its program has no tap.
  virtual void follow(DraftState& state, size_t first, std::span<const float* const> hidden) = 0;

  /// The tokens that it must read before it can guess.
  virtual size_t backlog(DraftState& /*state*/) { return 0; }
  virtual void catch_up(DraftState& /*state*/, size_t /*most_tokens*/) {}

  /// Its logits for the token after the subject's and `guesses`. Calls in a step have one guess more each, from none.
  virtual std::span<const float> next(DraftState& state, std::span<const Token> drafted) = 0;
};

}  // namespace tandem::speculation

#pragma once

#include "engine/speculation/draft_state.h"

namespace tandem::speculation {

/// A source of draft tokens that runs its own weights. Its KV pool mirrors the target model's page numbers, so it
/// shares in the prefix cache. Stale KV there can spoil a draft, but never an answer.
class Drafter {
 public:
  virtual ~Drafter() = default;

  /// Reports that the target has computed `hidden.size()` tokens from position `first`. The entries are its hidden
  /// states for them, or null if its program has no hidden-state output.
  virtual void follow(DraftState& state, size_t first, std::span<const float* const> hidden) = 0;

  /// How many tokens the drafter must compute, with catch_up(), before it can draft.
  virtual size_t backlog(DraftState& /*state*/) { return 0; }
  virtual void catch_up(DraftState& /*state*/, size_t /*most_tokens*/) {}

  /// Returns the logits after the sequence and `drafted`. Within a step, `drafted` starts empty and grows by one.
  virtual std::span<const float> next(DraftState& state, std::span<const Token> drafted) = 0;
};

}  // namespace tandem::speculation

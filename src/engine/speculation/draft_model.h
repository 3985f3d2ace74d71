#pragma once

#include "engine/speculation/drafter.h"
#include "runtime/exec/runner.h"

namespace tandem::speculation {

/// Drafts with a smaller model that has the same vocabulary. It prefills prompts alongside the target model, and
/// catches up on generated tokens only when it is next asked to draft.
class DraftModel final : public Drafter {
 public:
  explicit DraftModel(exec::Runner& runner);

  void follow(DraftState& state, size_t first, std::span<const float* const> hidden) override;
  size_t backlog(DraftState& state) override;
  void catch_up(DraftState& state, size_t most_tokens) override;
  std::span<const float> next(DraftState& state, std::span<const Token> drafted) override;

 private:
  /// The prefix for which a page or a checkpoint was computed.
  struct Stamp {
    size_t length = 0;
    Sha256 hash{};

    bool fits(DraftState& state) const { return length < state.tokens.size() && state.prefix_hash(length) == hash; }
  };

  bool is_recurrent() const { return runner_.plan().state_bytes > 0; }
  size_t computed(DraftState& state);
  size_t resume(DraftState& state, size_t in_pages);
  void prefill(DraftState& state, size_t first, size_t end, ops::Logits logits);
  ops::Span& add_span(const DraftState& state, std::span<const Token> tokens, size_t past, ops::Logits logits);

  exec::Runner& runner_;
  std::vector<Stamp> pages_, checkpoints_;
  size_t checkpoints_taken_ = 0;
  ops::Batch batch_;
};

}  // namespace tandem::speculation

#pragma once

#include "engine/speculation/drafter.h"
#include "runtime/exec/runner.h"

namespace tandem::speculation {

/// A smaller model with the same vocabulary. It reads prompts beside the model, and generated tokens only when it is
/// next asked to guess.
class DraftModel final : public Drafter {
 public:
  explicit DraftModel(exec::Runner& runner);

  void follow(Subject& subject, size_t first, std::span<const float* const> hidden) override;
  size_t backlog(Subject& subject) override;
  void catch_up(Subject& subject, size_t most_tokens) override;
  std::span<const float> next(Subject& subject, std::span<const Token> guesses) override;

 private:
  /// The text that a page or a checkpoint is good for.
  struct Stamp {
    size_t length = 0;
    Sha256 hash{};

    bool fits(Subject& subject) const { return length < subject.tokens.size() && subject.prefix_hash(length) == hash; }
  };

  bool is_recurrent() const { return runner_.plan().state_bytes > 0; }
  std::span<std::byte> checkpoint(size_t index);
  size_t known(Subject& subject);
  size_t resume(Subject& subject, size_t in_pages);
  void read(Subject& subject, size_t first, size_t end, ops::Logits logits);
  ops::Span& add_span(const Subject& subject, std::span<const Token> tokens, size_t past, ops::Logits logits);

  exec::Runner& runner_;
  std::vector<Stamp> pages_, checkpoints_;
  size_t checkpoints_taken_ = 0;
  ops::Batch batch_;
};

}  // namespace tandem::speculation

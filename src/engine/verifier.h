#pragma once

#include "engine/scheduler.h"
#include "engine/speculation/speculator.h"
#include "runtime/exec/runner.h"

namespace tandem::engine {

/// Speculation's part in a step. A guess is accepted when the sequence, sampling as it always does from the logits of
/// the row before, chooses that very token. So no answer changes.
class Verifier {
 public:
  using Chunks = std::span<const Scheduler::Chunk>;

  /// It guesses nothing unless the runner was planned with rows for drafts.
  Verifier(exec::Runner& runner, cache::PromptCache& cache, const speculation::Settings& settings,
           speculation::Drafter* drafter);

  void draft(Chunks chunks);
  /// Adds a decoding sequence's tree, and returns false if there is nothing to verify.
  bool add_tree(Sequence& sequence, ops::Batch& batch);

  /// Moves on to the row whose guess the sequence has just chosen, if there is one. `path` starts as the root's row.
  bool accept(Sequence& sequence, std::vector<uint32_t>& path);
  /// Keeps the path, whose span's logits begin at `first_logits`. Returns how many of its rows count as computed.
  size_t keep(Sequence& sequence, ops::Span span, ops::Path path, size_t first_logits);

  /// Call for each share, once the rows of `path` are committed.
  void follow(Sequence& sequence, const ops::Batch& batch, const ops::Span& span, ops::Path path);
  /// `seconds` is what the model took.
  void end_step(Chunks chunks, double seconds);

 private:
  speculation::DraftState& draft_state_of(Sequence& sequence);

  exec::Runner& runner_;
  cache::PromptCache& cache_;
  speculation::Speculator speculator_;
  std::vector<const float*> hidden_;

  // For the step in hand.
  std::vector<Sequence*> decoding_;
  std::vector<speculation::DraftState*> states_;
  std::vector<size_t> lengths_;
  speculation::DraftTree::Node reached_ = 0;
  double keeping_seconds_ = 0;
};

}  // namespace tandem::engine

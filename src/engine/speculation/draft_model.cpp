#include "engine/speculation/draft_model.h"

namespace tandem::speculation {

using ops::kPageTokens;

DraftModel::DraftModel(exec::Runner& runner)
    : runner_(runner), pages_(runner.plan().allocation.pages), checkpoints_(runner.plan().checkpoints) {}

/// How many tokens the draft model has computed. The sequence's last never counts, since its logits are not kept.
size_t DraftModel::computed(DraftState& state) {
  if (state.state_length) return *state.state_length;
  size_t length = 0;
  for (const ops::PageId page : *state.pages) {
    const Stamp& stamp = pages_[page];
    if (stamp.length <= length || stamp.length > length + kPageTokens || !stamp.fits(state)) break;
    length = stamp.length;
    if (length % kPageTokens != 0) break;
  }
  return is_recurrent() ? state.state_length.emplace(resume(state, length)) : length;
}

size_t DraftModel::resume(DraftState& state, size_t in_pages) {
  const auto reach = [&](const Stamp& stamp) {
    return stamp.length <= in_pages && stamp.fits(state) ? stamp.length : 0;
  };
  const auto best = std::ranges::max_element(checkpoints_, {}, reach);
  if (best == checkpoints_.end() || reach(*best) == 0) return 0;
  runner_.executor().write_state(state.state_slot,
                                 runner_.checkpoint(static_cast<size_t>(best - checkpoints_.begin())));
  return best->length;
}

ops::Span& DraftModel::add_span(const DraftState& state, std::span<const Token> tokens, size_t past,
                                ops::Logits logits) {
  batch_.clear();
  ops::Span& span = batch_.add_chain(tokens, past, *state.pages, logits);
  span.state_slot = state.state_slot;
  for (ops::Row& row : batch_.rows) {
    if (static_cast<size_t>(row.token) >= runner_.program().vocabulary_size()) row.token = 0;  // Target's padding.
  }
  return span;
}

void DraftModel::prefill(DraftState& state, size_t first, size_t end, ops::Logits logits) {
  // The next turn's prompt is likely to agree with this one up to the opening of the reply.
  constexpr size_t kOpeningTokens = 8;
  const size_t fork = plan::less_or_zero(state.prompt_tokens, kOpeningTokens) / kPageTokens * kPageTokens;
  while (first < end) {
    const size_t stop = std::min(end, first + runner_.capacity().rows);
    ops::Span& span = add_span(state, std::span(state.tokens).subspan(first, stop - first), first,
                               stop == end ? logits : ops::Logits::None);
    ops::Snapshot snapshot;
    if (first < fork && fork <= stop && !checkpoints_.empty()) {
      const size_t index = checkpoints_taken_++ % checkpoints_.size();
      checkpoints_[index] = {fork, state.prefix_hash(fork)};
      snapshot = {fork - first, runner_.checkpoint(index).data()};
      span.snapshots = {&snapshot, 1};
    }
    runner_.executor().run(batch_);
    for (size_t page = first / kPageTokens; page * kPageTokens < stop; ++page) {
      const size_t length = std::min(stop, (page + 1) * kPageTokens);
      pages_[(*state.pages)[page]] = {length, state.prefix_hash(length)};
    }
    first = stop;
    if (is_recurrent()) state.state_length = stop;
  }
}

/// The draft model lacks what the target took from the disk, and catches up at twice the target's pace.
void DraftModel::follow(DraftState& state, size_t first, std::span<const float* const> hidden) {
  if (first >= state.prompt_tokens) return;
  const size_t start = computed(state);
  prefill(state, start,
          std::min({first + hidden.size(), start + 2 * hidden.size() + kPageTokens, state.tokens.size() - 1}),
          ops::Logits::None);
}

size_t DraftModel::backlog(DraftState& state) { return state.tokens.size() - 1 - computed(state); }

void DraftModel::catch_up(DraftState& state, size_t most_tokens) {
  const size_t start = computed(state);
  prefill(state, start, std::min(start + most_tokens, state.tokens.size() - 1), ops::Logits::None);
}

/// Draft tokens must not change recurrent state, so a recurrent draft model runs all of them again on each call.
std::span<const float> DraftModel::next(DraftState& state, std::span<const Token> drafted) {
  const size_t length = state.tokens.size();
  if (drafted.empty()) {
    prefill(state, computed(state), length, ops::Logits::Last);
  } else {
    const size_t kept = is_recurrent() ? 0 : drafted.size() - 1;
    add_span(state, drafted.subspan(kept), length + kept, ops::Logits::Last).is_draft = true;
    runner_.executor().run(batch_);
  }
  return runner_.executor().logits(0);
}

}  // namespace tandem::speculation

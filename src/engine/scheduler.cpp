#include "engine/scheduler.h"

#include <algorithm>
#include <limits>

namespace tandem::engine {
namespace {

/// A chunk this small costs little more than one row, and keeps a prompt moving on any machine.
constexpr size_t kSmallestChunk = 4;

}  // namespace

std::vector<std::unique_ptr<Sequence>> Scheduler::remove_finished() {
  std::vector<std::unique_ptr<Sequence>> finished;
  const auto remove_from = [&](auto& sequences, bool are_running) {
    for (std::unique_ptr<Sequence>& sequence : sequences) {
      if (!sequence->finished() && sequence->channel()->cancelled()) sequence->finish(Finish::Cancelled);
      if (!sequence->finished()) continue;
      if (are_running) cache_.release(std::move(sequence->cache_state));
      finished.push_back(std::move(sequence));
    }
    std::erase(sequences, nullptr);
  };
  remove_from(running_, true);
  remove_from(waiting_, false);
  return finished;
}

void Scheduler::allocate_running() {
  for (size_t index = 0; index < running_.size();) {
    if (cache_.allocate(*running_[index]->cache_state)) {
      ++index;
    } else {
      preempt_youngest();
    }
  }
}

Sequence& Scheduler::preempt_youngest() {
  cache_.release(std::move(running_.back()->cache_state));
  running_.back()->preempt();
  waiting_.push_front(std::move(running_.back()));
  running_.pop_back();
  return *waiting_.front();
}

/// A sequence with a full context holds the whole pool, so any younger ones only share its pages.
void Scheduler::shift_full_contexts() {
  while (std::ranges::any_of(running_, &Sequence::needs_shift)) {
    if (Sequence& sequence = preempt_youngest(); sequence.needs_shift()) sequence.shift();
  }
}

void Scheduler::admit() {
  while (!waiting_.empty() && running_.size() < sequences_) {
    auto& admitted = waiting_.front()->cache_state = cache_.admit(*waiting_.front());
    if (!admitted) return;
    for (const auto& other : running_) admitted->note_shared_start(*other->cache_state);
    running_.push_back(std::move(waiting_.front()));
    waiting_.pop_front();
  }
}

const std::vector<Scheduler::Chunk>& Scheduler::plan_step(const PrefillBudget& budget) {
  cache_.begin_step();
  shift_full_contexts();
  for (bool settled = false; !settled;) {
    allocate_running();
    admit();
    settled =
        std::ranges::all_of(running_, [&](const auto& sequence) { return cache_.catch_up(*sequence->cache_state); });
  }
  step_.clear();
  for (const auto& sequence : running_) {
    if (sequence->uncomputed() == 1) step_.push_back({sequence.get(), 1});
  }
  add_prompt_chunks(budget);
  for (Chunk& chunk : step_) chunk.rows = cache_.prepare(*chunk.sequence->cache_state, chunk.rows);
  std::erase_if(step_, [](const Chunk& chunk) { return chunk.rows == 0; });
  return step_;
}

/// Whether another sequence in the step is computing this one's next page, which is then better taken from the cache.
bool Scheduler::next_page_is_in_step(const Sequence& sequence) const {
  const size_t end = (sequence.computed() / ops::kPageTokens + 1) * ops::kPageTokens;
  if (!sequence.reuses_prompt() || end >= sequence.tokens().size()) return false;
  return std::ranges::any_of(step_, [&](const Chunk& chunk) {
    const Sequence& other = *chunk.sequence;
    return other.reuses_prompt() && other.computed() < end && other.tokens().size() >= end &&
           other.prefix(end).common_length(sequence.prefix(end)) == end;
  });
}

/// The oldest prompt is sure of half of the step, so it cannot starve. The rest goes to the shortest first, so that a
/// small request does not wait behind a long one.
void Scheduler::add_prompt_chunks(const PrefillBudget& budget) {
  std::vector<Sequence*> prefills;
  for (const auto& sequence : running_) {
    if (sequence->uncomputed() > 1 && !sequence->cache_state->is_loading()) prefills.push_back(sequence.get());
  }
  if (prefills.empty()) return;
  std::ranges::sort(prefills.begin() + 1, prefills.end(), {},
                    [](const Sequence* prefill) { return std::pair(prefill->uncomputed(), prefill->progress().id); });

  size_t rows_left = rows_ - step_.size();
  double macs_left = step_.empty() ? std::numeric_limits<double>::max() / 1e30 : budget.macs_per_step();
  for (const Chunk& chunk : step_) macs_left -= budget.cost(1, chunk.sequence->computed(), true);
  const auto grow = [&](Chunk& chunk, size_t parts, size_t at_least) {
    const size_t past = chunk.sequence->computed() + chunk.rows;
    const size_t affordable = budget.rows_within(macs_left / static_cast<double>(parts), past);
    const size_t rows = std::min({std::max(std::min(affordable, rows_left / parts), at_least), rows_left,
                                  chunk.sequence->uncomputed() - chunk.rows});
    chunk.rows += rows;
    rows_left -= rows;
    macs_left -= budget.cost(rows, past, false);
  };

  const size_t oldest = step_.size();
  for (Sequence* prefill : prefills) {
    const bool is_oldest = prefill == prefills.front();
    if (!is_oldest && next_page_is_in_step(*prefill)) continue;
    grow(step_.emplace_back(Chunk{prefill, 0}), is_oldest ? 2 : 1, is_oldest ? kSmallestChunk : 0);
  }
  grow(step_[oldest], 1, 0);
}

}  // namespace tandem::engine

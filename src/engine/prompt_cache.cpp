#include "engine/prompt_cache.h"

#include <algorithm>

#include "engine/fork_points.h"

namespace tandem::engine {

using ops::kPageTokens;

PromptCache::PromptCache(const CacheStorage& storage)
    : store_(storage.store),
      pages_(storage.plan.allocation.pages - storage.plan.spare_pages, storage.plan.spare_pages,
             [this](ops::PageId page) {
               if (states_) states_->forget(page);
               if (disk_) disk_->withdraw(disk::Kind::Page, page);
             }),
      slots_(pages_, storage.plan.sequences),
      disk_(storage.store != nullptr ? std::make_unique<DiskTier>(storage) : nullptr) {
  if (storage.plan.state_bytes > 0) states_.emplace(storage, pages_, disk_.get());
}

void PromptCache::begin_step() {
  if (disk_) disk_->begin_step();
  if (states_) states_->begin_step();
}

/// The tree's pages for what the sequence has computed. They are not its own if it reuses nothing.
std::vector<ops::PageId> PromptCache::path_of(const Sequence& sequence) const {
  const cache::Lease& lease = sequence.holding().lease;
  const size_t count = sequence.computed() / kPageTokens;
  if (lease.shared < count) return pages_.find(sequence.prefix(sequence.computed()));
  return {lease.pages.begin(), lease.pages.begin() + static_cast<ptrdiff_t>(count)};
}

/// Returns how many tokens the lease then shares. Recurrent state can only be resumed at a checkpoint.
size_t PromptCache::lease_from_memory(Sequence& sequence) {
  cache::Prefix tokens = sequence.reusable();
  if (states_) tokens = tokens.first(states_->last_place(pages_.find(tokens)) * kPageTokens);
  pages_.reuse(sequence.holding().lease, tokens);
  return std::min(tokens.size(), sequence.holding().lease.shared_tokens());
}

bool PromptCache::admit(Sequence& sequence) {
  Holding& holding = sequence.holding();
  const cache::PageCache::Overlap overlap = pages_.overlap(sequence.reusable());
  const auto parked = slots_.resume(sequence.reusable(), holding.lease);
  const size_t tokens = parked ? parked->tokens : lease_from_memory(sequence);
  if (!supply(sequence)) {
    if (parked) slots_.park(parked->slot, sequence.prefix(tokens), holding.lease);
    pages_.release(holding.lease);
    return false;
  }
  holding.state.slot = parked ? parked->slot : slots_.take();
  holding.disk.stamp = disk::Stamp::clock::now();
  sequence.start(overlap);
  if (states_) {
    states_->start(sequence);
    add_fork_point(holding.state.forks, overlap.tokens, cache::Odds::High);
  }
  resume(sequence, tokens, parked.has_value());
  return true;
}

/// For a sequence that has computed nothing, and whose lease has the pages of so many tokens.
void PromptCache::resume(Sequence& sequence, size_t tokens, bool has_state) {
  skip_to(sequence, tokens, Source::Memory);
  if (states_ && tokens > 0 && !has_state) {
    const std::vector<ops::PageId> path = path_of(sequence);
    states_->restore(sequence, path);
    states_->credit(sequence, path);
  }
  if (disk_) look_on_disk(sequence);
}

void PromptCache::look_on_disk(Sequence& sequence) {
  Holding& holding = sequence.holding();
  const size_t in_memory = pages_.find(sequence.reusable()).size();
  const size_t most = std::min(sequence.reusable().size() / kPageTokens, holding.disk.limit);
  size_t place = std::min(most, disk_->count_pages(sequence, in_memory, most));
  sequence.note_match(place * kPageTokens);
  if (states_) {
    add_fork_point(holding.state.forks, place * kPageTokens, cache::Odds::High);
    while (place * kPageTokens > sequence.computed() && !disk_->has_state(sequence, place)) --place;
  }
  holding.disk.load_until = place;
}

void PromptCache::note_shared_start(Sequence& one, Sequence& other) const {
  if (!states_) return;
  const size_t shared = one.reusable().common_length(other.prefix(other.prompt().size()));
  for (Sequence* sequence : {&one, &other}) add_fork_point(sequence->holding().state.forks, shared, cache::Odds::High);
}

bool PromptCache::supply(Sequence& sequence) {
  while (!pages_.reserve(sequence.holding().lease, sequence.tokens().size())) {
    if (!slots_.drop_parked()) return false;
  }
  return true;
}

bool PromptCache::lend(Sequence& sequence, size_t tokens) { return pages_.reserve(sequence.holding().lease, tokens); }

void PromptCache::skip_to(Sequence& sequence, size_t tokens, Source source) {
  sequence.skip_to(tokens, source);
  if (disk_) disk_->save_pages(sequence, path_of(sequence), false);
}

bool PromptCache::catch_up(Sequence& sequence) {
  if (sequence.uncomputed() == 1) return true;
  if (const size_t tokens = lease_from_memory(sequence); tokens > sequence.computed()) {
    skip_to(sequence, tokens, Source::Memory);
    if (states_) states_->restore(sequence, path_of(sequence));
  }
  if (!is_loading(sequence) || load(sequence)) return true;
  sequence.note_disk_failure();
  rewind(sequence);
  return false;
}

bool PromptCache::is_loading(const Sequence& sequence) {
  return sequence.holding().disk.load_until * kPageTokens > sequence.computed();
}

/// Returns false if an entry was missing or damaged.
bool PromptCache::load(Sequence& sequence) {
  cache::Lease& lease = sequence.holding().lease;
  DiskHolding& holding = sequence.holding().disk;
  const cache::Prefix tokens = sequence.prefix(holding.load_until * kPageTokens);
  for (pages_.reuse(lease, tokens); lease.shared < holding.load_until; pages_.reuse(lease, tokens)) {
    if (!disk_->has_time_to_load()) break;
    if (!disk_->load_page(sequence, lease.shared + 1, lease.pages[lease.shared])) {
      holding.limit = lease.shared;
      if (!states_) skip_to(sequence, lease.shared_tokens(), Source::Disk);
      return false;
    }
    pages_.publish(lease, tokens.first(lease.shared_tokens() + kPageTokens));
  }
  if (!states_) skip_to(sequence, lease.shared_tokens(), Source::Disk);
  if (!states_ || lease.shared < holding.load_until) return true;

  const std::span<const std::byte> bytes = disk_->load_state(sequence, holding.load_until);
  if (bytes.empty()) {
    holding.limit = holding.load_until - 1;
    return false;
  }
  skip_to(sequence, tokens.size(), Source::Disk);
  states_->restore(sequence, path_of(sequence), bytes);
  return true;
}

size_t PromptCache::prepare(Sequence& sequence, size_t rows) {
  return states_ ? states_->prepare(sequence, rows) : rows;
}

void PromptCache::commit(Sequence& sequence, size_t rows) {
  const bool fills_a_page = sequence.computed() % kPageTokens + rows >= kPageTokens;
  sequence.advance(rows);
  pages_.shrink(sequence.holding().lease, sequence.tokens().size());
  if (!fills_a_page) return;
  const cache::Prefix computed = sequence.prefix(sequence.computed());
  // Another sequence may have published the same pages meanwhile. They hold the same bits, so one copy will do.
  if (sequence.reuses_prompt()) pages_.reuse(sequence.holding().lease, computed);
  pages_.publish(sequence.holding().lease, computed);
  if (!disk_ && !states_) return;
  const std::vector<ops::PageId> path = path_of(sequence);
  if (disk_) disk_->save_pages(sequence, path, true);
  if (states_) states_->commit(sequence, path);
}

// Computing a KV slot again overwrites it, but recurrent state is left somewhere in the step.
void PromptCache::abandon(Sequence& sequence) {
  pages_.shrink(sequence.holding().lease, sequence.tokens().size());
  if (!states_) return;
  states_->drop_claims(sequence);
  states_->stop(sequence, path_of(sequence));
  if (sequence.finished() || sequence.channel()->cancelled()) return sequence.forget_computed();
  rewind(sequence);
}

size_t PromptCache::tokens_at_risk(const Sequence& sequence) const {
  if (!states_) return 0;
  const StateHolding& holding = sequence.holding().state;
  const size_t secured = sequence.reuses_prompt() ? std::max(holding.lasting, holding.passing) * kPageTokens : 0;
  return sequence.computed() - std::min(secured, sequence.computed());
}

void PromptCache::rewind(Sequence& sequence) {
  Holding& holding = sequence.holding();
  pages_.release(holding.lease);
  sequence.forget_computed();
  holding.state.lasting = holding.state.passing = 0;
  resume(sequence, lease_from_memory(sequence), false);
}

void PromptCache::release(Sequence& sequence) {
  Holding& holding = sequence.holding();
  if (states_) states_->stop(sequence, path_of(sequence));
  // Where there are checkpoints, parking would save less than a page more.
  if (states_ && states_->checkpoints().size() == 0 && sequence.computed() > 0 && !is_loading(sequence)) {
    slots_.park(holding.state.slot, sequence.prefix(sequence.computed()), holding.lease);
  } else {
    slots_.give_back(holding.state.slot);
  }
  pages_.release(holding.lease);
  holding = {};
}

CacheCounts PromptCache::counts() const {
  CacheCounts counts{.pages = pages_.counts(),
                     .checkpoints = states_ ? states_->checkpoints().used() : 0,
                     .disk_bytes = store_ != nullptr ? store_->used_bytes() : 0,
                     .disk_limit = store_ != nullptr ? store_->limit_bytes() : 0};
  counts.pages.leased -= slots_.parked_pages();
  counts.pages.cached += slots_.parked_pages();
  return counts;
}

}  // namespace tandem::engine

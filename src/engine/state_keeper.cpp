#include "engine/state_keeper.h"

#include <algorithm>

#include "engine/fork_points.h"

namespace tandem::engine {

using cache::Odds;
using ops::kPageTokens;
using Path = std::span<const ops::PageId>;
using Slot = cache::Checkpoints::Slot;

StateKeeper::StateKeeper(const CacheStorage& storage, const cache::PageCache& tree, DiskTier* disk)
    : storage_(storage), tree_(tree), disk_(disk), checkpoints_(tree, storage.plan.checkpoints, [this](Slot slot) {
        if (disk_ != nullptr) disk_->withdraw(disk::Kind::State, slot);
      }) {}

std::optional<Slot> StateKeeper::find(Path path, size_t place) const {
  return place == 0 || place > path.size() ? std::nullopt : checkpoints_.find(path[place - 1]);
}

std::span<std::byte> StateKeeper::memory_of(Slot slot) const {
  return {storage_.checkpoints + slot * storage_.plan.state_bytes, storage_.plan.state_bytes};
}

void StateKeeper::start(Sequence& sequence) {
  checkpoints_.tick();
  sequence.holding().state.forks = find_fork_points(sequence.prompt(), sequence.tokenizer());
}

size_t StateKeeper::last_place(Path path) const {
  size_t place = path.size();
  while (place > 0 && !find(path, place)) --place;
  return place;
}

void StateKeeper::restore(Sequence& sequence, Path path) {
  StateHolding& holding = sequence.holding().state;
  const std::optional<Slot> slot = find(path, path.size());
  TANDEM_CHECK(slot.has_value());
  storage_.device.write_state(holding.slot, memory_of(*slot));
  if (!checkpoints_.is_passing(*slot)) holding.lasting = path.size();
}

void StateKeeper::restore(Sequence& sequence, Path path, std::span<const std::byte> state) {
  StateHolding& holding = sequence.holding().state;
  storage_.device.write_state(holding.slot, state);
  if (!find(path, path.size())) {
    if (const std::optional<Slot> slot = checkpoints_.claim(Odds::High, path.size() - holding.lasting)) {
      std::ranges::copy(state, memory_of(*slot).begin());
      checkpoints_.attach(*slot, path.back(), false);
    }
  }
  holding.lasting = path.size();
}

void StateKeeper::renew(Sequence& sequence, Path path, size_t place, Odds odds) {
  const std::optional<Slot> slot = find(path, place);
  if (!slot) return;
  checkpoints_.renew(*slot, odds);
  StateHolding& holding = sequence.holding().state;
  holding.lasting = std::max(holding.lasting, place);
  if (disk_ != nullptr) disk_->save_state(sequence, {.place = place, .odds = odds, .slot = slot}, false);
}

// A long conversation never resumes at the end of its system prompt, but the next one will.
void StateKeeper::credit(Sequence& sequence, Path path) {
  for (const auto& [place, odds] : sequence.holding().state.forks) {
    if (odds != Odds::Low) renew(sequence, path, place, Odds::High);
  }
  renew(sequence, path, path.size(), Odds::High);
}

size_t StateKeeper::prepare(Sequence& sequence, size_t rows) {
  StateHolding& holding = sequence.holding().state;
  const size_t first = sequence.computed() / kPageTokens + 1;
  const size_t last = (sequence.computed() + rows) / kPageTokens;
  if (first > last || !holding.claims.empty()) return rows;
  const std::vector<ops::PageId> path = tree_.find(sequence.prefix(last * kPageTokens));
  std::vector<Claim> wanted;
  for (auto fork = holding.forks.lower_bound(first); fork != holding.forks.upper_bound(last); ++fork) {
    if (find(path, fork->first)) {
      renew(sequence, path, fork->first, fork->second);
    } else {
      wanted.push_back({.place = fork->first, .odds = fork->second});
    }
  }
  if (checkpoints_.size() == 0)
    return disk_ == nullptr || !sequence.saves_to_disk() ? rows : claim_stage(sequence, wanted, rows);
  // For a retry, a pause or the next turn to resume at.
  const auto last_fork = holding.forks.find(last);
  if (last_fork == holding.forks.end() && !find(path, last)) {
    wanted.push_back({.place = last, .odds = Odds::High, .passing = true});
  }
  claim_slots(sequence, std::move(wanted));
  return rows;
}

void StateKeeper::claim_slots(Sequence& sequence, std::vector<Claim> wanted) {
  StateHolding& holding = sequence.holding().state;
  std::ranges::sort(
      wanted, [](const Claim& a, const Claim& b) { return std::tie(b.odds, a.place) < std::tie(a.odds, b.place); });
  for (Claim& claim : wanted) {
    const auto next = std::ranges::upper_bound(holding.claims, claim.place, {}, &Claim::place);
    const size_t before = next == holding.claims.begin() ? holding.lasting : std::prev(next)->place;
    claim.slot = checkpoints_.claim(claim.odds, claim.place - std::min(before, claim.place));
    if (!claim.slot) continue;
    holding.snapshots.insert(holding.snapshots.begin() + (next - holding.claims.begin()),
                             {claim.place * kPageTokens - sequence.computed(), memory_of(*claim.slot).data()});
    holding.claims.insert(next, claim);
  }
}

/// With no slots, checkpoints reach the disk through its one buffer, so a step must stop short of a second.
size_t StateKeeper::claim_stage(Sequence& sequence, const std::vector<Claim>& wanted, size_t rows) {
  StateHolding& holding = sequence.holding().state;
  for (const Claim& claim : wanted) {
    const size_t rows_before = claim.place * kPageTokens - sequence.computed();
    if (std::exchange(is_staging_, true)) return rows_before - 1;
    holding.claims.push_back(claim);
    holding.snapshots.push_back({rows_before, disk_->stage()});
  }
  return rows;
}

void StateKeeper::commit(Sequence& sequence, Path path) {
  StateHolding& holding = sequence.holding().state;
  for (const Claim& claim : holding.claims) {
    // Another sequence may have got there in the same step.
    if (claim.slot && (claim.place > path.size() || find(path, claim.place))) {
      checkpoints_.free(*claim.slot);
      if (!claim.passing) renew(sequence, path, claim.place, claim.odds);
      continue;
    }
    if (claim.slot) {
      const std::optional<Slot> before = find(path, std::exchange(holding.passing, 0));
      if (before && checkpoints_.is_passing(*before)) checkpoints_.free(*before);
      checkpoints_.attach(*claim.slot, path[claim.place - 1], claim.passing);
      (claim.passing ? holding.passing : holding.lasting) = claim.place;
    }
    if (disk_ != nullptr && !claim.passing) disk_->save_state(sequence, claim, true);
  }
  holding.claims.clear();
  holding.snapshots.clear();
}

void StateKeeper::drop_claims(Sequence& sequence) {
  StateHolding& holding = sequence.holding().state;
  for (const Claim& claim : holding.claims) {
    if (claim.slot) checkpoints_.free(*claim.slot);
  }
  holding.claims.clear();
  holding.snapshots.clear();
}

void StateKeeper::stop(Sequence& sequence, Path path) {
  renew(sequence, path, sequence.holding().state.passing, Odds::High);
}

void StateKeeper::forget(ops::PageId page) {
  if (const std::optional<Slot> slot = checkpoints_.find(page)) checkpoints_.free(*slot);
}

}  // namespace tandem::engine

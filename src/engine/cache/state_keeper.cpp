#include "engine/cache/state_keeper.h"

#include <algorithm>
#include <utility>

namespace tandem::cache {

using ops::kPageTokens;
using Slot = Checkpoints::Slot;

StateKeeper::StateKeeper(const CacheStorage& storage, const PageCache& tree, DiskTier* disk)
    : storage_(storage), tree_(tree), disk_(disk), checkpoints_(tree, storage.plan.checkpoints, [this](Slot slot) {
        if (disk_ != nullptr) disk_->withdraw(disk::Kind::State, slot);
      }) {}

std::optional<Slot> StateKeeper::find(Path path, size_t page_index) const {
  return page_index == 0 || page_index > path.size() ? std::nullopt : checkpoints_.find(path[page_index - 1]);
}

std::span<std::byte> StateKeeper::memory_of(Slot slot) const {
  return {storage_.checkpoints + slot * storage_.plan.state_bytes, storage_.plan.state_bytes};
}

StateKeeper::Handle StateKeeper::open(const CachedSequence& sequence, size_t slot, DiskTier::Handle* disk,
                                      ForkPoints forks) {
  checkpoints_.tick();
  return {sequence, slot, disk, std::move(forks)};
}

size_t StateKeeper::last_checkpoint(Path path) const {
  size_t page_index = path.size();
  while (page_index > 0 && !find(path, page_index)) --page_index;
  return page_index;
}

void StateKeeper::restore(Handle& handle, Path path) {
  const std::optional<Slot> slot = find(path, path.size());
  TANDEM_CHECK(slot.has_value());
  storage_.device.write_state(handle.slot_, memory_of(*slot));
  if (!checkpoints_.is_rolling(*slot)) handle.retained_ = path.size();
}

void StateKeeper::restore(Handle& handle, Path path, std::span<const std::byte> state) {
  storage_.device.write_state(handle.slot_, state);
  if (!find(path, path.size())) {
    if (const std::optional<Slot> slot = checkpoints_.allocate(Priority::High, path.size() - handle.retained_)) {
      std::ranges::copy(state, memory_of(*slot).begin());
      checkpoints_.attach(*slot, path.back(), false);
    }
  }
  handle.retained_ = path.size();
}

void StateKeeper::renew(Handle& handle, Path path, size_t page_index, Priority priority) {
  const std::optional<Slot> slot = find(path, page_index);
  if (!slot) return;
  checkpoints_.renew(*slot, priority);
  handle.retained_ = std::max(handle.retained_, page_index);
  if (belongs_on_disk(handle, page_index, priority))
    disk_->save_state(*handle.disk_, page_index, slot, priority, false);
}

bool StateKeeper::belongs_on_disk(const Handle& handle, size_t page_index, Priority priority) const {
  return disk_ != nullptr && (priority != Priority::Low || !handle.memory_only_.contains(page_index));
}

// A state is as large as a hundred pages, so one for each short message would crowd everything else off the disk.
void StateKeeper::thin_out_disk(Handle& handle, size_t resumed) {
  constexpr size_t kWindowPages = 128;  // The first checkpoint in each window but the first is kept.
  constexpr size_t kRecent = 3;         // So are the latest, since most edits are near the end.
  if (disk_ == nullptr || !handle.sequence_.saves_to_disk()) return;
  // Earlier turns have thinned out what lies further back.
  const size_t first = plan::less_or_zero(resumed / kWindowPages, 1) * kWindowPages;
  std::vector<size_t> candidates;
  for (size_t page_index = std::max<size_t>(first, 1); page_index < resumed; ++page_index) {
    if (disk_->has_state(*handle.disk_, page_index)) candidates.push_back(page_index);
  }
  for (auto fork = handle.forks_.upper_bound(resumed); fork != handle.forks_.end(); ++fork)
    candidates.push_back(fork->first);

  std::vector<size_t> spare;
  size_t window = 0;
  for (const size_t page_index : candidates) {
    const auto fork = handle.forks_.find(page_index);
    const bool is_likely = fork != handle.forks_.end() && fork->second != Priority::Low;
    if (window == page_index / kWindowPages && !is_likely) spare.push_back(page_index);
    window = page_index / kWindowPages;
  }
  spare.resize(plan::less_or_zero(spare.size(), kRecent));
  for (const size_t page_index : spare) {
    if (page_index < resumed) {
      disk_->remove_state(*handle.disk_, page_index);
    } else {
      handle.memory_only_.insert(page_index);
    }
  }
}

// A long conversation never resumes at the end of its system prompt, but the next conversation will.
void StateKeeper::note_reuse(Handle& handle, Path path) {
  for (const auto& [page_index, priority] : handle.forks_) {
    if (priority != Priority::Low) renew(handle, path, page_index, Priority::High);
  }
  renew(handle, path, path.size(), Priority::High);
}

size_t StateKeeper::prepare(Handle& handle, size_t rows) {
  const size_t first = handle.sequence_.computed() / kPageTokens + 1;
  const size_t last = (handle.sequence_.computed() + rows) / kPageTokens;
  if (first > last || !handle.pending_.empty()) return rows;
  const std::vector<ops::PageId> path = tree_.find(handle.sequence_.prefix(last * kPageTokens));
  std::vector<Pending> wanted;
  for (auto fork = handle.forks_.lower_bound(first); fork != handle.forks_.upper_bound(last); ++fork) {
    if (find(path, fork->first)) {
      renew(handle, path, fork->first, fork->second);
    } else {
      wanted.push_back({.page_index = fork->first, .priority = fork->second});
    }
  }
  if (checkpoints_.size() == 0)
    return disk_ == nullptr || !handle.sequence_.saves_to_disk() ? rows : allocate_stage(handle, wanted, rows);
  if (!handle.forks_.contains(last) && !find(path, last)) {
    wanted.push_back({.page_index = last, .priority = Priority::High, .is_rolling = true});
  }
  allocate_slots(handle, std::move(wanted));
  return rows;
}

void StateKeeper::allocate_slots(Handle& handle, std::vector<Pending> wanted) {
  std::ranges::sort(wanted, [](const Pending& a, const Pending& b) {
    return std::tie(b.priority, a.page_index) < std::tie(a.priority, b.page_index);
  });
  for (Pending& pending : wanted) {
    const auto next = std::ranges::upper_bound(handle.pending_, pending.page_index, {}, &Pending::page_index);
    const size_t before = next == handle.pending_.begin() ? handle.retained_ : std::prev(next)->page_index;
    pending.slot = checkpoints_.allocate(pending.priority, pending.page_index - std::min(before, pending.page_index));
    if (!pending.slot) continue;
    handle.snapshots_.insert(
        handle.snapshots_.begin() + (next - handle.pending_.begin()),
        {pending.page_index * kPageTokens - handle.sequence_.computed(), memory_of(*pending.slot).data()});
    handle.pending_.insert(next, pending);
  }
}

/// With no slots, checkpoints reach the disk through its one staging buffer, so a step must stop short of a second.
size_t StateKeeper::allocate_stage(Handle& handle, const std::vector<Pending>& wanted, size_t rows) {
  for (const Pending& pending : wanted) {
    if (!belongs_on_disk(handle, pending.page_index, pending.priority)) continue;
    const size_t rows_before = pending.page_index * kPageTokens - handle.sequence_.computed();
    if (std::exchange(is_staging_, true)) return rows_before - 1;
    handle.pending_.push_back(pending);
    handle.snapshots_.push_back({rows_before, disk_->stage()});
  }
  return rows;
}

void StateKeeper::commit(Handle& handle, Path path) {
  for (const Pending& pending : handle.pending_) {
    // Another sequence may have got there in the same step.
    if (pending.slot && (pending.page_index > path.size() || find(path, pending.page_index))) {
      checkpoints_.free(*pending.slot);
      if (!pending.is_rolling) renew(handle, path, pending.page_index, pending.priority);
      continue;
    }
    if (pending.slot) {
      const std::optional<Slot> before = find(path, std::exchange(handle.rolling_, 0));
      if (before && checkpoints_.is_rolling(*before)) checkpoints_.free(*before);
      checkpoints_.attach(*pending.slot, path[pending.page_index - 1], pending.is_rolling);
      (pending.is_rolling ? handle.rolling_ : handle.retained_) = pending.page_index;
    }
    if (!pending.is_rolling && belongs_on_disk(handle, pending.page_index, pending.priority))
      disk_->save_state(*handle.disk_, pending.page_index, pending.slot, pending.priority, true);
  }
  handle.pending_.clear();
  handle.snapshots_.clear();
}

void StateKeeper::stop(Handle& handle, Path path) {
  for (const Pending& pending : std::exchange(handle.pending_, {})) {
    if (pending.slot) checkpoints_.free(*pending.slot);
  }
  handle.snapshots_.clear();
  renew(handle, path, handle.rolling_, Priority::High);
}

void StateKeeper::forget(ops::PageId page) {
  if (const std::optional<Slot> slot = checkpoints_.find(page)) checkpoints_.free(*slot);
}

}  // namespace tandem::cache

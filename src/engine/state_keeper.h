#pragma once

#include <span>

#include "engine/cache/checkpoints.h"
#include "engine/disk_tier.h"
#include "engine/sequence.h"

namespace tandem::engine {

/// Takes checkpoints of running sequences' recurrent state, and puts them back. A `path` is the pages that the tree has
/// for the start of a sequence, and a place is the end of so many pages.
class StateKeeper {
 public:
  StateKeeper(const CacheStorage& storage, const cache::PageCache& tree, DiskTier* disk);

  const cache::Checkpoints& checkpoints() const { return checkpoints_; }

  /// Notes where a sequence that is starting wants checkpoints.
  void start(Sequence& sequence);
  /// The place of the last checkpoint, or 0.
  size_t last_place(std::span<const ops::PageId> path) const;

  /// Gives the sequence the state at the path's end, which has a checkpoint.
  void restore(Sequence& sequence, std::span<const ops::PageId> path);
  /// The same, from a state that the disk gave.
  void restore(Sequence& sequence, std::span<const ops::PageId> path, std::span<const std::byte> state);
  /// Notes that a prompt began with this path, which makes the checkpoints at its likely forks worth keeping.
  void credit(Sequence& sequence, std::span<const ops::PageId> path);

  void begin_step() { is_staging_ = false; }
  /// Claims the checkpoints that the sequence's next rows pass. Returns how many of those rows it should compute.
  size_t prepare(Sequence& sequence, size_t rows);
  /// Puts the filled claims in the tree.
  void commit(Sequence& sequence, std::span<const ops::PageId> path);
  void drop_claims(Sequence& sequence);
  /// Keeps the checkpoint that moved along with the sequence.
  void stop(Sequence& sequence, std::span<const ops::PageId> path);

  void forget(ops::PageId page);

 private:
  using Claim = StateHolding::Claim;

  std::optional<cache::Checkpoints::Slot> find(std::span<const ops::PageId> path, size_t place) const;
  std::span<std::byte> memory_of(cache::Checkpoints::Slot slot) const;
  void renew(Sequence& sequence, std::span<const ops::PageId> path, size_t place, cache::Odds odds);
  void claim_slots(Sequence& sequence, std::vector<Claim> wanted);
  size_t claim_stage(Sequence& sequence, const std::vector<Claim>& wanted, size_t rows);

  CacheStorage storage_;
  const cache::PageCache& tree_;
  DiskTier* disk_;
  cache::Checkpoints checkpoints_;
  bool is_staging_ = false;
};

}  // namespace tandem::engine

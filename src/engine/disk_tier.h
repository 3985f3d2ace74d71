#pragma once

#include <chrono>
#include <span>

#include "engine/cache/disk_writer.h"
#include "engine/sequence.h"
#include "runtime/plan/memory_plan.h"

namespace tandem::engine {

/// What a prompt cache keeps its bytes in. All of it must outlive the cache.
struct CacheStorage {
  const exec::MemoryPlan& plan;
  ops::SequenceMemory& device;
  std::byte* checkpoints = nullptr;
  disk::Store* store = nullptr;
  disk::Namespace shelf;
};

/// Moves pages and checkpoints between memory and a store. A place is the end of so many pages of a sequence.
class DiskTier {
 public:
  explicit DiskTier(const CacheStorage& storage);

  /// Renews the time that loading and waiting for the writer may take from one step.
  void begin_step();
  bool has_time_to_load() const;

  /// How many of the sequence's first `most` pages can be had, given that `in_memory` are.
  size_t count_pages(Sequence& sequence, size_t in_memory, size_t most) const;
  bool has_state(Sequence& sequence, size_t place) const;

  bool load_page(Sequence& sequence, size_t place, ops::PageId page);
  /// Empty on failure, and valid until the next load or stage.
  std::span<const std::byte> load_state(Sequence& sequence, size_t place);

  /// `path` is the sequence's pages in the tree. Those that were just `computed` replace what the store has.
  void save_pages(Sequence& sequence, std::span<const ops::PageId> path, bool computed);
  void save_state(Sequence& sequence, const StateHolding::Claim& checkpoint, bool computed);
  /// Room for one state that has no slot, for save_state to find.
  std::byte* stage();

  /// Call before the memory of a page or a checkpoint is used again.
  void withdraw(disk::Kind kind, size_t number);

 private:
  using Clock = std::chrono::steady_clock;

  disk::Entry entry_at(Sequence& sequence, disk::Kind kind, size_t place) const;
  std::span<const std::byte> copy(disk::Writer::Source source, std::byte* buffer);

  CacheStorage storage_;
  Region buffer_;
  Clock::time_point load_deadline_;
  Clock::duration patience_{};
  disk::Writer writer_;  ///< Last, so that it finishes while the rest still stands.
};

}  // namespace tandem::engine

#pragma once

#include <memory>
#include <optional>

#include "engine/cache/page_cache.h"
#include "engine/cache/state_slots.h"
#include "engine/disk_tier.h"
#include "engine/sequence.h"
#include "engine/state_keeper.h"
#include "engine/status.h"

namespace tandem::engine {

/// Gives sequences their pages and recurrent state, and spares them what memory or the disk has of earlier ones.
class PromptCache {
 public:
  explicit PromptCache(const CacheStorage& storage);
  PromptCache(const PromptCache&) = delete;
  PromptCache& operator=(const PromptCache&) = delete;

  void begin_step();

  /// Starts a sequence, or returns false if there are too few pages for its tokens.
  bool admit(Sequence& sequence);
  /// Lets the one of two running sequences that is behind take over at the end of what they share.
  void note_shared_start(Sequence& one, Sequence& other) const;
  /// Returns false if a running sequence's tokens cannot all have pages.
  bool supply(Sequence& sequence);
  /// The same for guesses beyond them, until the step ends.
  bool lend(Sequence& sequence, size_t tokens);

  /// Skips what the cache has by now. Returns false if the sequence had to go back instead, and needs supplying.
  bool catch_up(Sequence& sequence);
  /// If so, it has more to take from the disk, and must not be computed yet.
  static bool is_loading(const Sequence& sequence);

  /// Call before a step, and again before guesses are kept. Returns how many of the rows to compute.
  size_t prepare(Sequence& sequence, size_t rows);
  /// Call one of these two after it.
  void commit(Sequence& sequence, size_t rows);
  void abandon(Sequence& sequence);
  /// How many computed tokens abandoning a step would cost the sequence.
  size_t tokens_at_risk(const Sequence& sequence) const;

  /// Ends what admit began.
  void release(Sequence& sequence);

  CacheCounts counts() const;

 private:
  std::vector<ops::PageId> path_of(const Sequence& sequence) const;
  size_t lease_from_memory(Sequence& sequence);
  void resume(Sequence& sequence, size_t tokens, bool has_state);
  void look_on_disk(Sequence& sequence);
  bool load(Sequence& sequence);
  void skip_to(Sequence& sequence, size_t tokens, Source source);
  void rewind(Sequence& sequence);

  disk::Store* store_;
  cache::PageCache pages_;
  cache::StateSlots slots_;
  std::unique_ptr<DiskTier> disk_;
  std::optional<StateKeeper> states_;  ///< For a model with recurrent layers.
};

}  // namespace tandem::engine

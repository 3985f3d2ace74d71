#pragma once

#include <functional>
#include <optional>
#include <unordered_map>
#include <vector>

#include "engine/cache/page_cache.h"

namespace tandem::cache {

/// How likely it is that a later prompt resumes at some place.
enum class Priority {
  Low,
  High,
  Certain,  ///< Like High, but it gets a slot whatever that displaces.
};

/// A fixed number of slots for copies of recurrent state, each of which belongs to the end of a page in the tree. This
/// is bookkeeping alone.
///
/// A checkpoint is worth the pages since the one before it, which it saves reading, times its priority, over its age.
class Checkpoints {
 public:
  using Slot = size_t;

  Checkpoints(const PageCache& tree, size_t slots, std::function<void(Slot)> before_freeing = {});

  std::optional<Slot> find(ops::PageId page) const;

  /// A slot to fill, which is the caller's until it is attached or freed. If none is free, the checkpoint of least
  /// worth gives way, provided that the new one is worth as much.
  std::optional<Slot> allocate(Priority priority, size_t pages_saved);
  /// The page must have none. A passing checkpoint is one that its sequence will soon replace.
  void attach(Slot slot, ops::PageId page, bool rolling);
  void free(Slot slot);

  bool is_rolling(Slot slot) const { return entries_[slot].rolling; }
  /// Makes a checkpoint young and lasting, and raises its priority to at least these.
  void renew(Slot slot, Priority priority);
  /// Ages all of them by one request.
  void tick() { ++now_; }

  size_t used() const { return entries_.size() - free_.size(); }
  size_t size() const { return entries_.size(); }

 private:
  struct Entry {
    std::optional<ops::PageId> page;
    Priority priority = Priority::Low;
    uint64_t used_at = 0;
    bool rolling = false;
  };

  /// The nearest checkpoint above the page, if there is one, and how many pages away it or else the start is.
  std::pair<std::optional<Slot>, size_t> previous(ops::PageId page) const;
  bool evict_below(double value);

  const PageCache& tree_;
  std::function<void(Slot)> before_freeing_;
  std::vector<Entry> entries_;
  std::vector<Slot> free_;
  std::unordered_map<ops::PageId, Slot> slots_;
  uint64_t now_ = 0;
};

}  // namespace tandem::cache

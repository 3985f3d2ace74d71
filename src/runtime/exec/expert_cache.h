#pragma once

#include <cstdint>
#include <list>
#include <optional>
#include <vector>

namespace tandem::exec {

/// Tracks which experts a GPU's slots hold, and evicts the least recently used. Keys number the experts of all layers.
class ExpertCache {
 public:
  ExpertCache(size_t slots, size_t keys);

  /// The expert's slot, if it has one and its upload is among the first `arrived`. The expert then counts as used.
  std::optional<size_t> use(size_t key, uint64_t arrived);
  bool holds(size_t key) const { return places_[key] != by_age_.end(); }

  /// Begins a layer's step. The experts that a step uses cannot be evicted until the next begins.
  void begin_step() { ++step_; }

  /// Assigns the expert a slot, which upload number `upload` will fill. Empty if this step uses every slot.
  std::optional<size_t> admit(size_t key, uint64_t upload);

 private:
  struct Entry {
    size_t slot;
    std::optional<size_t> key;
    uint64_t upload = 0;
    uint64_t last_step = 0;
  };

  void touch(std::list<Entry>::iterator entry);

  std::list<Entry> by_age_;  ///< The least recently used first.
  std::vector<std::list<Entry>::iterator> places_;
  uint64_t step_ = 1;
};

}  // namespace tandem::exec

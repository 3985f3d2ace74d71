#pragma once

#include <cstdint>
#include <list>
#include <optional>
#include <vector>

namespace tandem::exec {

/// Which experts a GPU's slots hold. The least recently used gives way. Keys number the experts of all layers.
class ExpertCache {
 public:
  ExpertCache(size_t slots, size_t keys);

  /// The slot, if the expert is there and its upload is among the first `arrived`. It then counts as used.
  std::optional<size_t> use(size_t key, uint64_t arrived);
  bool holds(size_t key) const { return places_[key] != by_age_.end(); }

  /// Begins a layer's step. What it uses cannot be evicted before the next.
  void begin_step() { ++step_; }

  /// The slot to which upload number `upload` is to bring the expert, unless all are in use.
  std::optional<size_t> admit(size_t key, uint64_t upload);

 private:
  struct Entry {
    size_t slot;
    std::optional<size_t> key;
    uint64_t upload = 0;
    uint64_t last_step = 0;
  };

  void touch(std::list<Entry>::iterator entry);

  std::list<Entry> by_age_;  ///< The oldest first.
  std::vector<std::list<Entry>::iterator> places_;
  uint64_t step_ = 1;
};

}  // namespace tandem::exec

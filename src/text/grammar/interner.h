#pragma once

#include <algorithm>
#include <cstdint>
#include <functional>
#include <span>
#include <string_view>
#include <type_traits>
#include <vector>

namespace tandem::grammar {

template <class T>
void sort_unique(std::vector<T>& values) {
  std::sort(values.begin(), values.end());
  values.erase(std::unique(values.begin(), values.end()), values.end());
}

/// Gives each distinct list an id, counting from 0. All lists share one array, so a new one seldom allocates.
template <class T>
class Interner {
  static_assert(std::has_unique_object_representations_v<T>, "lists are hashed and compared as bytes");

 public:
  Interner() { clear(); }

  /// Returns the id of `list`, adding it if it is new. `list` may not point into this table.
  uint32_t intern(std::span<const T> list) {
    const auto hash = static_cast<uint32_t>(std::hash<std::string_view>()(bytes_of(list)));
    size_t slot = hash & (slots_.size() - 1);
    for (; slots_[slot].id != kFree; slot = (slot + 1) & (slots_.size() - 1)) {
      if (slots_[slot].hash == hash && bytes_of((*this)[slots_[slot].id]) == bytes_of(list)) return slots_[slot].id;
    }
    const uint32_t id = size();
    values_.insert(values_.end(), list.begin(), list.end());
    starts_.push_back(values_.size());
    slots_[slot] = {hash, id};
    if (size() > slots_.size() / 2) grow();
    return id;
  }

  uint32_t intern_one(const T& value) { return intern({&value, 1}); }

  /// The list with this id. The span is valid until the next list is added.
  std::span<const T> operator[](size_t id) const {
    return {values_.data() + starts_[id], starts_[id + 1] - starts_[id]};
  }

  uint32_t size() const { return static_cast<uint32_t>(starts_.size() - 1); }
  size_t bytes() const { return values_.size() * sizeof(T) + slots_.size() * sizeof(Slot); }

  void clear() {
    values_.clear();
    starts_.assign(1, 0);
    slots_.assign(64, {});
  }

 private:
  static constexpr uint32_t kFree = UINT32_MAX;

  struct Slot {
    uint32_t hash = 0;
    uint32_t id = kFree;
  };

  static std::string_view bytes_of(std::span<const T> list) {
    return {reinterpret_cast<const char*>(list.data()), list.size_bytes()};
  }

  void grow() {
    std::vector<Slot> larger(slots_.size() * 2);
    for (const Slot& entry : slots_) {
      if (entry.id == kFree) continue;
      size_t slot = entry.hash & (larger.size() - 1);
      while (larger[slot].id != kFree) slot = (slot + 1) & (larger.size() - 1);
      larger[slot] = entry;
    }
    slots_.swap(larger);
  }

  std::vector<T> values_;
  std::vector<size_t> starts_;
  std::vector<Slot> slots_;
};

}  // namespace tandem::grammar

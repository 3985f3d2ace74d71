#pragma once

#include <iterator>
#include <unordered_map>

#include "text/jinja/value.h"

namespace tandem::jinja {

/// A list, tuple or range: evenly spaced elements of a shared vector, or of the integers. Slices copy nothing.
class Sequence {
 public:
  explicit Sequence(Vector<Value> items);
  static Sequence range(int64_t start, int64_t stop, int64_t step);

  size_t size() const { return size_; }
  Value operator[](size_t index) const;
  /// Takes a slice whose bounds have already been resolved as Python does.
  Sequence slice(int64_t start, int64_t stop, int64_t step) const;
  /// Grows the shared vector if `left` reaches its end, so that building a list costs only what is added.
  friend Sequence operator+(const Sequence& left, const Sequence& right);
  /// Whether this is `whole` without some of its first items, as far as can be told without comparing any.
  bool is_tail_of(const Sequence& whole) const {
    return items_ == whole.items_ && step_ == 1 && whole.step_ == 1 && size_ <= whole.size_ && start_ >= whole.start_ &&
           static_cast<uint64_t>(start_) - static_cast<uint64_t>(whole.start_) == whole.size_ - size_;
  }

  int64_t start() const { return start_; }
  int64_t stop() const { return stop_; }
  int64_t step() const { return step_; }

  /// A pair from groupby, whose items are also called `grouper` and `list`.
  bool is_group = false;

 private:
  Sequence() = default;

  Handle items_;
  int64_t start_ = 0;
  int64_t stop_ = 0;
  int64_t step_ = 1;
  size_t size_ = 0;
};

struct Entry {
  Value key;
  Value value;
};

/// A dictionary that keeps the order of insertion.
class Dict {
 public:
  const Vector<Entry>& entries() const { return entries_; }
  /// The value under `key`, or Absent.
  Value find(const Value& key) const;
  void set(const Value& key, Value value);

 private:
  using Index = std::unordered_multimap<size_t, size_t, std::hash<size_t>, std::equal_to<>,
                                        Metered<std::pair<const size_t, size_t>>>;

  size_t position_of(const Value& key) const;

  Vector<Entry> entries_;
  Handle index_;  ///< From hash to position; only for large dictionaries. Copies share it until they grow.
};

inline Value make_dict(Dict dict, Kind kind = Kind::Dict) { return {kind, Handle::make(std::move(dict))}; }

/// The keys(), values() or items() of a dictionary, as `kind` says.
Value view_of(const Value& dict, Kind kind);

/// One pass over anything iterable.
class Cursor {
 public:
  explicit Cursor(Value source);

  /// The next item, or Absent at the end.
  Value next();

  struct Iterator {
    const Value& operator*() const { return item; }
    void operator++() { item = cursor->next(); }
    bool operator==(std::default_sentinel_t /*end*/) const { return item.absent(); }

    Cursor* cursor;
    Value item;
  };
  Iterator begin() { return {this, next()}; }
  static std::default_sentinel_t end() { return {}; }

 private:
  Value source_;
  size_t position_ = 0;
};

Vector<Value> collect(const Value& iterable);
/// The items of `iterable`. It is an Error unless there are exactly `count`.
Vector<Value> unpack(const Value& iterable, size_t count);

}  // namespace tandem::jinja

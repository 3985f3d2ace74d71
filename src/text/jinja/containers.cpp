#include "text/jinja/containers.h"

#include "text/jinja/arithmetic.h"
#include "text/jinja/compare.h"
#include "text/jinja/unicode.h"

namespace tandem::jinja {
namespace {

constexpr size_t kMostUnindexedEntries = 12;

size_t count_steps(int64_t start, int64_t stop, int64_t step) {
  if (step > 0 ? start >= stop : start <= stop) return 0;
  const auto from = static_cast<uint64_t>(start);
  const auto to = static_cast<uint64_t>(stop);
  const auto stride = static_cast<uint64_t>(step);
  return step > 0 ? ceil_div(to - from, stride) : ceil_div(from - to, -stride);
}

}  // namespace

Sequence::Sequence(Vector<Value> items) : size_(items.size()) { items_ = Handle::make(std::move(items)); }

Sequence Sequence::range(int64_t start, int64_t stop, int64_t step) {
  Sequence range;
  range.start_ = start;
  range.stop_ = stop;
  range.step_ = step;
  range.size_ = count_steps(start, stop, step);
  return range;
}

Value Sequence::operator[](size_t index) const {
  // The product may wrap; the sum is in range.
  const uint64_t position = static_cast<uint64_t>(start_) + index * static_cast<uint64_t>(step_);
  return items_ ? items_.as<Vector<Value>>()[position] : Value(static_cast<int64_t>(position));
}

Sequence Sequence::slice(int64_t start, int64_t stop, int64_t step) const {
  Sequence part;
  part.items_ = items_;
  part.size_ = count_steps(start, stop, step);
  part.start_ = sum_of(start_, product_of(start, step_));
  part.stop_ = sum_of(start_, product_of(stop, step_));
  part.step_ = items_ && part.size_ <= 1 ? 1 : product_of(step_, step);
  return part;
}

Sequence operator+(const Sequence& left, const Sequence& right) {
  const bool reaches_end = left.size_ > 0 && left.step_ == 1 &&
                           static_cast<size_t>(left.start_) + left.size_ == left.items_.as<Vector<Value>>().size();
  Sequence sum = reaches_end ? left : Sequence(Vector<Value>());
  const auto append = [&sum](const Sequence& part) {
    Heap::step(part.size_);
    for (size_t i = 0; i < part.size_; ++i) sum.items_.as<Vector<Value>>().push_back(part[i]);
    sum.size_ += part.size_;
  };
  if (!reaches_end) append(left);
  append(right);
  return sum;
}

size_t Dict::position_of(const Value& key) const {
  if (index_) {
    for (auto [at, end] = index_.as<Index>().equal_range(hash_of(key)); at != end; ++at) {
      if (equal(entries_[at->second].key, key)) return at->second;
    }
    return kNowhere;
  }
  if (!is_hashable(key)) key.reject("a key that cannot change");
  for (size_t i = 0; i < entries_.size(); ++i) {
    if (equal(entries_[i].key, key)) return i;
  }
  return kNowhere;
}

Value Dict::find(const Value& key) const {
  const size_t position = position_of(key);
  return position == kNowhere ? Value() : entries_[position].value;
}

void Dict::set(const Value& key, Value value) {
  if (const size_t position = position_of(key); position != kNowhere) {
    entries_[position].value = std::move(value);
    return;
  }
  entries_.push_back({key, std::move(value)});
  if (entries_.size() <= kMostUnindexedEntries) return;
  if (!index_.is_only_reference()) index_ = Handle::make(Index());
  auto& index = index_.as<Index>();
  for (size_t i = index.size(); i < entries_.size(); ++i) index.emplace(hash_of(entries_[i].key), i);
}

Value view_of(const Value& dict, Kind kind) {
  if (!dict.is(Kind::Dict)) dict.reject("a mapping");
  Heap::step(dict.length());
  Vector<Value> items;
  for (const auto& [key, value] : dict.as<Dict>().entries()) {
    items.push_back(kind == Kind::Keys ? key : kind == Kind::Values ? value : Value::tuple({key, value}));
  }
  return Value::sequence(kind, std::move(items));
}

Cursor::Cursor(Value source) : source_(std::move(source)) {
  if (!source_.is_iterable() || source_.is(Kind::Loop)) source_.reject("something to iterate over");
}

Value Cursor::next() {
  const Nesting nesting;
  if (source_.is(Kind::Generator)) return source_.as<Generator>()();
  if (source_.is(Kind::String)) {
    const Text& text = source_.text();
    if (position_ == text.size()) return {};
    const size_t size = character_at(text.bytes(), position_).length;
    Heap::scan(size);
    position_ += size;
    return text.sub(position_ - size, size).with_markup(false);
  }
  if (position_ == source_.length()) return {};
  return source_.is(Kind::Dict) ? source_.as<Dict>().entries()[position_++].key : source_.as<Sequence>()[position_++];
}

Vector<Value> collect(const Value& iterable) {
  Vector<Value> items;
  for (const Value& item : Cursor(iterable)) items.push_back(item);
  return items;
}

Vector<Value> unpack(const Value& iterable, size_t count) {
  Vector<Value> items = collect(iterable);
  if (items.size() != count) fail("expected {} values to unpack, not {}", count, items.size());
  return items;
}

}  // namespace tandem::jinja

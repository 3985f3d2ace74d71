#include "text/jinja/compare.h"

#include <algorithm>
#include <compare>
#include <list>

#include "text/jinja/string_operations.h"

namespace tandem::jinja {
namespace {

size_t common_prefix(const Sequence& left, const Sequence& right) {
  size_t count = 0;
  while (count < std::min(left.size(), right.size()) && equal(left[count], right[count])) ++count;
  return count;
}

bool contains(const Value& container, const Value& item) {
  if (container.is(Kind::String)) return find(container.text().bytes(), item.text().bytes()) != kNowhere;
  if (container.is(Kind::Dict)) return !container.as<Dict>().find(item).absent();
  for (const Value& element : Cursor(container)) {
    if (equal(element, item)) return true;
  }
  return false;
}

bool equal_containers(const Value& left, const Value& right) {
  const Nesting nesting;
  if (left.length() != right.length()) return false;
  if (left.is(Kind::Dict)) {
    return std::ranges::all_of(left.as<Dict>().entries(), [&](const Entry& entry) {
      return equal(entry.value, right.as<Dict>().find(entry.key));
    });
  }
  if (left.is_indexable_sequence()) return common_prefix(left.as<Sequence>(), right.as<Sequence>()) == left.length();
  for (const Value& item : Cursor(left)) {
    if (!contains(right, item)) return false;
  }
  return true;
}

std::partial_ordering order(const Value& left, const Value& right) {
  const Nesting nesting;
  if (left.is_number() && right.is_number()) return left.exact() <=> right.exact();
  if (left.is(Kind::String) && right.is(Kind::String)) {
    Heap::scan(std::min(left.text().size(), right.text().size()));
    return left.text().bytes() <=> right.text().bytes();
  }
  if (left.kind() == right.kind() && (left.is(Kind::List) || left.is(Kind::Tuple))) {
    const auto& first = left.as<Sequence>();
    const auto& second = right.as<Sequence>();
    const size_t same = common_prefix(first, second);
    if (same == first.size() || same == second.size()) return first.size() <=> second.size();
    return order(first[same], second[same]);
  }
  left.require_defined();
  right.require_defined();
  fail("{} and {} cannot be put in order", left.type_name(), right.type_name());
}

}  // namespace

bool equal(const Value& left, const Value& right) {
  Heap::step();
  if (left.is_number() && right.is_number()) return left.exact() == right.exact();
  if (left.kind() != right.kind()) return false;
  if (left.kind() <= Kind::None || left.object() == right.object()) return true;
  if (left.is(Kind::String)) {
    const std::string_view first = left.as<Text>().bytes();
    const std::string_view second = right.as<Text>().bytes();
    if (first.size() == second.size()) Heap::scan(first.size());
    return first == second;
  }
  const bool by_contents = left.is(Kind::Dict) || (left.has_sequence() && !left.is(Kind::Values));
  return by_contents && equal_containers(left, right);
}

bool identical(const Value& left, const Value& right) {
  if (left.kind() != right.kind() || left.is(Kind::Undefined)) return false;
  return left.is_number() ? equal(left, right) : left.object() == right.object();
}

bool compare(Operator op, const Value& left, const Value& right) {
  switch (op) {
    case Operator::Equal: return equal(left, right);
    case Operator::NotEqual: return !equal(left, right);
    case Operator::Less: return std::is_lt(order(left, right));
    case Operator::LessOrEqual: return std::is_lteq(order(left, right));
    case Operator::Greater: return std::is_gt(order(left, right));
    case Operator::GreaterOrEqual: return std::is_gteq(order(left, right));
    default: return contains(right, left) == (op == Operator::In);
  }
}

void sort_by_key(Vector<Entry>& entries, bool descending) {
  // A list's sort stays within bounds even though NaN makes the order inconsistent, and its memory is metered.
  std::list<Entry, Metered<Entry>> sorted(entries.begin(), entries.end());
  sorted.sort([descending](const Entry& left, const Entry& right) {
    return std::is_lt(descending ? order(right.key, left.key) : order(left.key, right.key));
  });
  entries.assign(sorted.begin(), sorted.end());
}

bool is_hashable(const Value& value) {
  if (!value.is(Kind::Tuple)) {
    return !value.is(Kind::List) && !value.is(Kind::Dict) && !value.is(Kind::Keys) && !value.is(Kind::Items);
  }
  const Nesting nesting;
  for (const Value& item : Cursor(value)) {
    if (!is_hashable(item)) return false;
  }
  return true;
}

size_t hash_of(const Value& value) {
  const Nesting nesting;
  if (value.is_number()) return std::hash<double>()(value.real());
  if (value.is(Kind::String)) {
    Heap::scan(value.text().size());
    return std::hash<std::string_view>()(value.text().bytes());
  }
  auto hash = static_cast<size_t>(value.kind());
  if (value.is(Kind::Tuple)) {
    for (const Value& item : Cursor(value)) hash = hash * 1'000'003 + hash_of(item);
  } else if (!is_hashable(value)) {
    value.reject("a key that cannot change");
  }
  return hash;
}

}  // namespace tandem::jinja

#include "text/jinja/access.h"

#include <algorithm>

#include "text/jinja/builtins.h"
#include "text/jinja/compare.h"
#include "text/jinja/loop.h"

namespace tandem::jinja {
namespace {

template <Kind kView>
Value view(const Value& self, Arguments& arguments) {
  arguments.expect_none();
  return view_of(self, kView);
}

Value get(const Value& self, Arguments& arguments) {
  const auto [key, fallback] = arguments.bind(1, "key", "default");
  return self.as<Dict>().find(key).or_else(fallback.or_else(Value::none()));
}

Value copy(const Value& self, Arguments& arguments) {
  arguments.expect_none();
  return self;
}

Value count(const Value& self, Arguments& arguments) {
  const auto [wanted] = arguments.bind(1, "value");
  int64_t found = 0;
  for (const Value& item : Cursor(self)) found += equal(item, wanted) ? 1 : 0;
  return found;
}

Value index(const Value& self, Arguments& arguments) {
  const auto [wanted, start, stop] = arguments.bind(1, "value", "start", "stop");
  size_t position = self.length() - slice(self, start, {}, {}).length();
  for (const Value& item : Cursor(slice(self, start, stop, {}))) {
    if (equal(item, wanted)) return position;
    ++position;
  }
  fail("the value is not in the {}", self.type_name());
}

constexpr NamedBuiltin kDictMethods[] = {
    {"get", get},   {"items", view<Kind::Items>}, {"keys", view<Kind::Keys>}, {"values", view<Kind::Values>},
    {"copy", copy},
};
constexpr NamedBuiltin kSequenceMethods[] = {{"count", count}, {"index", index}};

/// The sandbox makes the methods that would change a dictionary undefined, and they hide keys of the same name.
bool is_forbidden(const Value& object, std::string_view name) {
  constexpr std::string_view kOnDict[] = {"clear", "pop", "popitem", "setdefault", "update"};
  return object.is(Kind::Dict) && std::ranges::find(kOnDict, name) != std::end(kOnDict);
}

Builtin find_method(const Value& object, std::string_view name) {
  if (object.is(Kind::Dict)) return find_in(kDictMethods, name);
  if (object.is(Kind::String)) return find_string_method(name);
  if (object.is(Kind::List) && name == "copy") return copy;
  return object.is_indexable_sequence() ? find_in(kSequenceMethods, name) : nullptr;
}

Value item(const Value& object, const Value& key) {
  if (object.is(Kind::Dict)) return is_hashable(key) ? object.as<Dict>().find(key) : Value();
  if (!key.is_integral() || !(object.is(Kind::String) || object.is_indexable_sequence())) return {};
  const auto length = static_cast<long double>(object.length());
  if (key.exact() >= length || key.exact() < -length) return {};
  const size_t position = key.integer() + (key.integer() < 0 ? object.length() : 0);
  if (!object.is(Kind::String)) return object.as<Sequence>()[position];
  const size_t begin = object.text().offset_of(position);
  return object.text().sub(begin, object.text().offset_of(position + 1) - begin);
}

Text slice_text(const Text& text, int64_t start, int64_t stop, int64_t step) {
  const auto between = [&text](int64_t first, int64_t last) {
    const size_t begin = text.offset_of(first);
    return text.sub(begin, text.offset_of(last) - begin);
  };
  if (step == 1) return between(start, std::max(start, stop));
  const Sequence positions = Sequence::range(start, stop, step);
  TextBuilder out;
  for (size_t i = 0; i < positions.size(); ++i) out << between(positions[i].integer(), positions[i].integer() + 1);
  return out.text(text.markup());
}

}  // namespace

Value attribute(const Value& object, const Value& name) {
  object.require_defined();
  const std::string_view word = name.text().bytes();
  if (object.is(Kind::Namespace)) return object.as<Dict>().find(name);
  if (object.is(Kind::Loop)) return Loop::attribute(object, word);
  if (object.is(Kind::Tuple) && object.as<Sequence>().is_group && (word == "grouper" || word == "list")) {
    return object.as<Sequence>()[word == "list" ? 1 : 0];
  }
  if (is_forbidden(object, word)) return Value::undefined(name);
  const Builtin method = find_method(object, word);
  if (method == nullptr) return {};
  return Value::function([object, method](Arguments& arguments) { return method(object, arguments); });
}

Value attribute_or_item(const Value& object, const Value& name) {
  Value found = attribute(object, name);
  if (found.absent()) found = item(object, name);
  return found.absent() ? Value::undefined(name) : found;
}

Value item_or_attribute(const Value& object, const Value& key) {
  object.require_defined();
  Value found = item(object, key);
  if (found.absent() && key.is(Kind::String)) found = attribute(object, key);
  return found.absent() ? Value::undefined(key) : found;
}

Value slice(const Value& object, const Value& start, const Value& stop, const Value& step) {
  if (!object.is(Kind::String) && !object.is_indexable_sequence()) object.reject("a string or a list to slice");
  const int64_t stride = step.given() ? step.integer() : 1;
  if (stride == 0) fail("the step of a slice cannot be zero");
  const auto length = static_cast<int64_t>(object.length());
  const int64_t lowest = stride > 0 ? 0 : -1;
  const int64_t highest = length + lowest;
  const auto resolve = [&](const Value& bound, int64_t omitted) {
    if (!bound.given()) return omitted;
    return std::clamp(bound.integer() + (bound.integer() < 0 ? length : 0), lowest, highest);
  };
  const int64_t first = resolve(start, stride > 0 ? lowest : highest);
  const int64_t last = resolve(stop, stride > 0 ? highest : lowest);
  if (object.is(Kind::String)) return slice_text(object.text(), first, last, stride);
  return {object.kind(), Handle::make(object.as<Sequence>().slice(first, last, stride))};
}

}  // namespace tandem::jinja

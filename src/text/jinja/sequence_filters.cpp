#include <algorithm>

#include "text/jinja/access.h"
#include "text/jinja/arithmetic.h"
#include "text/jinja/builtins.h"
#include "text/jinja/compare.h"
#include "text/jinja/numbers.h"
#include "text/jinja/print.h"
#include "text/jinja/string_operations.h"
#include "text/jinja/unicode.h"

namespace tandem::jinja {
namespace {

/// Follows an `attribute` argument such as "function.name" or "parts.0" from `item`.
Value follow(Value item, const Value& path, const Value& fallback = {}) {
  if (!path.given()) return item;
  for (Value part :
       path.is(Kind::String) ? split(path.text(), Text::borrow("."), -1, Side::Left) : Vector<Value>{path}) {
    if (part.is(Kind::String) && part.truthy() && std::ranges::all_of(part.text().bytes(), is_ascii_digit)) {
      part = *read_integer(part.text().bytes(), 10);
    }
    item = item_or_attribute(item, part);
    if (item.is(Kind::Undefined) && fallback.given()) item = fallback;
  }
  return item;
}

Value comparable(const Value& value, const Value& case_sensitive) {
  return value.is(Kind::String) && !case_sensitive.truthy() ? recase(value.text(), Casing::Lower) : value;
}

Value sorted_values(Vector<Entry> entries, const Value& reverse) {
  sort_by_key(entries, reverse.truthy());
  Vector<Value> values;
  for (const Entry& entry : entries) values.push_back(entry.value);
  return Value::list(std::move(values));
}

/// A generator of `step(item, arguments)` for each item, leaving out Absent. Like Python's, it does nothing, and so
/// cannot fail, until it is read.
template <class Step>
Value lazily(const Value& items, const Arguments& arguments, Step step) {
  return Value::generator([items, arguments, step, cursor = std::optional<Cursor>()]() mutable -> Value {
    if (!cursor) cursor.emplace(items.truthy() ? items : Value::undefined());
    for (const Value& item : *cursor) {
      Heap::step(arguments.positional.size() + arguments.named.entries().size());
      Arguments copy = arguments;
      if (Value result = step(item, copy); !result.absent()) return result;
    }
    return {};
  });
}

Value generate(const Value& items) {
  return Value::generator([cursor = Cursor(items)]() mutable { return cursor.next(); });
}

Value apply_named(Builtin (*find)(std::string_view), std::string_view what, const Value& item, Arguments& arguments) {
  const Value name = arguments.shift(what);
  const Builtin builtin = find(name.text().bytes());
  if (builtin == nullptr) throw Error(no_such(what, name.text().bytes()));
  const Nesting nesting;
  return builtin(item, arguments);
}

Value map(const Value& self, Arguments& arguments) {
  return lazily(self, arguments, [](const Value& item, Arguments& rest) {
    if (!rest.positional.empty()) return apply_named(find_filter, "filter", item, rest);
    const auto [path, fallback] = rest.bind(1, "attribute", "default");
    return follow(item, path, fallback);
  });
}

template <bool kKeep, bool kByAttribute>
Value select(const Value& self, Arguments& arguments) {
  return lazily(self, arguments, [](const Value& item, Arguments& rest) {
    Value verdict = kByAttribute ? follow(item, rest.shift("attribute")) : item;
    if (!rest.positional.empty()) verdict = apply_named(find_test, "test", verdict, rest);
    return verdict.truthy() == kKeep ? item : Value();
  });
}

Value unique(const Value& self, Arguments& arguments) {
  if (!self.is_iterable()) self.reject("something to iterate over");
  return lazily(self, arguments, [seen = Dict()](const Value& item, Arguments& rest) mutable {
    const auto [case_sensitive, path] = rest.bind(0, "case_sensitive", "attribute");
    const size_t before = seen.entries().size();
    seen.set(comparable(follow(item, path), case_sensitive), true);
    return seen.entries().size() > before ? item : Value();
  });
}

Value items(const Value& self, Arguments& arguments) {
  arguments.expect_none();
  return Value::generator([self, cursor = std::optional<Cursor>()]() mutable {
    if (!cursor) cursor.emplace(self.is(Kind::Undefined) ? self : view_of(self, Kind::Items));
    return cursor->next();
  });
}

Value list(const Value& self, Arguments& arguments) {
  arguments.expect_none();
  return self.is(Kind::List) ? self : Value::list(collect(self));
}

Value backwards(const Value& value) {
  return slice(value.is(Kind::String) || value.is_indexable_sequence() ? value : Value::list(collect(value)), {}, {},
               -1);
}

Value reverse(const Value& self, Arguments& arguments) {
  arguments.expect_none();
  return self.is(Kind::String) || self.is(Kind::Generator) ? backwards(self) : generate(backwards(self));
}

Value first(const Value& self, Arguments& arguments) {
  arguments.expect_none();
  return Cursor(self).next().or_else(Value::undefined());
}

Value last(const Value& self, Arguments& arguments) {
  arguments.expect_none();
  if (!self.has_length()) self.reject("a sequence");
  return self.is(Kind::String) ? item_or_attribute(self, -1) : item_or_attribute(backwards(self), 0);
}

Value join(const Value& self, Arguments& arguments) {
  const auto [between, path] = arguments.bind(0, "d", "attribute");
  const Text separator = to_text(between);
  TextBuilder out;
  Piece before;
  for (const Value& item : Cursor(self)) out << std::exchange(before, separator.piece()) << to_text(follow(item, path));
  return out.text();
}

Value sum(const Value& self, Arguments& arguments) {
  const auto [path, start] = arguments.bind(0, "attribute", "start");
  if (start.is(Kind::String)) fail("strings cannot be summed; use join");
  Value total = start.or_else(0);
  for (const Value& item : Cursor(self)) total = calculate(Operator::Add, total, follow(item, path));
  return total;
}

template <Operator kBetter>
Value extreme(const Value& self, Arguments& arguments) {
  const auto [case_sensitive, path] = arguments.bind(0, "case_sensitive", "attribute");
  Entry best{{}, Value::undefined()};
  for (const Value& item : Cursor(self)) {
    const Value key = comparable(follow(item, path), case_sensitive);
    if (best.key.absent() || compare(kBetter, key, best.key)) best = {key, item};
  }
  return best.value;
}

Value sort(const Value& self, Arguments& arguments) {
  const auto [descending, case_sensitive, attribute] = arguments.bind(0, "reverse", "case_sensitive", "attribute");
  const Vector<Value> paths = attribute.is(Kind::String) ? split(attribute.text(), Text::borrow(","), -1, Side::Left)
                                                         : Vector<Value>{attribute};
  Vector<Entry> entries;
  for (const Value& item : Cursor(self)) {
    Vector<Value> key;
    for (const Value& path : paths) key.push_back(comparable(follow(item, path), case_sensitive));
    entries.push_back({Value::list(std::move(key)), item});
  }
  return sorted_values(std::move(entries), descending);
}

Value dict_sort(const Value& self, Arguments& arguments) {
  const auto [case_sensitive, by, descending] = arguments.bind(0, "case_sensitive", "by", "reverse");
  const std::string_view part = by.absent() ? "key" : by.text().bytes();
  if (part != "key" && part != "value") fail("dictsort sorts by 'key' or by 'value'");
  Vector<Entry> entries;
  for (const Value& pair : Cursor(view_of(self, Kind::Items))) {
    entries.push_back({comparable(pair.as<Sequence>()[part == "key" ? 0 : 1], case_sensitive), pair});
  }
  return sorted_values(std::move(entries), descending);
}

Value group_by(const Value& self, Arguments& arguments) {
  const auto [path, fallback, case_sensitive] = arguments.bind(1, "attribute", "default", "case_sensitive");
  Vector<Entry> entries;
  for (const Value& item : Cursor(self))
    entries.push_back({comparable(follow(item, path, fallback), case_sensitive), item});
  sort_by_key(entries, false);
  Vector<Value> groups;
  for (size_t next = 0; next < entries.size();) {
    const Entry& leader = entries[next++];
    Vector<Value> members{leader.value};
    while (next < entries.size() && equal(entries[next].key, leader.key)) members.push_back(entries[next++].value);
    groups.push_back(Value::tuple({follow(leader.value, path, fallback), Value::list(std::move(members))}));
    groups.back().as<Sequence>().is_group = true;
  }
  return Value::list(std::move(groups));
}

Value batch(const Value& self, Arguments& arguments) {
  const auto bound = arguments.bind(1, "linecount", "fill_with");
  if (bound[0].integer() < 1) fail("a batch needs at least one item");
  return Value::generator([cursor = Cursor(self), size = bound[0].integer(), fill = bound[1]]() mutable -> Value {
    Vector<Value> row;
    for (const Value& item : cursor) {
      row.push_back(item);
      if (std::ssize(row) == size) break;
    }
    if (row.empty()) return {};
    for (; fill.given() && std::ssize(row) < size; Heap::step()) row.push_back(fill);
    return Value::list(std::move(row));
  });
}

Value slice_filter(const Value& self, Arguments& arguments) {
  const auto [slices, fill] = arguments.bind(1, "slices", "fill_with");
  const int64_t count = slices.integer();
  if (count == 0) fail("division by zero");
  const Vector<Value> all = collect(self);
  Vector<Value> columns;
  auto next = all.begin();
  for (int64_t i = 0; i < count; ++i) {
    Heap::step();
    const bool longer = i < std::ssize(all) % count;
    const auto begin = std::exchange(next, next + std::ssize(all) / count + (longer ? 1 : 0));
    Vector<Value> column(begin, next);
    if (fill.given() && !longer) column.push_back(fill);
    columns.push_back(Value::list(std::move(column)));
  }
  return generate(Value::list(std::move(columns)));
}

constexpr NamedBuiltin kSequenceFilters[] = {
    {"map", map},
    {"select", select<true, false>},
    {"reject", select<false, false>},
    {"selectattr", select<true, true>},
    {"rejectattr", select<false, true>},
    {"unique", unique},
    {"items", items},
    {"list", list},
    {"reverse", reverse},
    {"first", first},
    {"last", last},
    {"join", join},
    {"sum", sum},
    {"min", extreme<Operator::Less>},
    {"max", extreme<Operator::Greater>},
    {"sort", sort},
    {"dictsort", dict_sort},
    {"groupby", group_by},
    {"batch", batch},
    {"slice", slice_filter},
};

}  // namespace

Builtin find_sequence_filter(std::string_view name) { return find_in(kSequenceFilters, name); }

}  // namespace tandem::jinja

#pragma once

#include "text/jinja/value.h"

namespace tandem::jinja {

/// `object.name` and `object[key]`. Each falls back on the other, so `schema['items']` is a method if it is not a key.
Value attribute_or_item(const Value& object, const Value& name);
Value item_or_attribute(const Value& object, const Value& key);
/// Python's getattr(), or Absent if there is no such attribute.
Value attribute(const Value& object, const Value& name);

/// `object[start:stop:step]`.
Value slice(const Value& object, const Value& start, const Value& stop, const Value& step);

}  // namespace tandem::jinja

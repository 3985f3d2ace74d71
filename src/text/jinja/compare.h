#pragma once

#include "text/jinja/containers.h"
#include "text/jinja/operator.h"

namespace tandem::jinja {

bool equal(const Value& left, const Value& right);
/// Python's `is`.
bool identical(const Value& left, const Value& right);
/// Applies a comparison operator, from Equal to NotIn.
bool compare(Operator op, const Value& left, const Value& right);

/// Sorts by Entry::key. Equal keys keep their order, whether ascending or descending.
void sort_by_key(Vector<Entry>& entries, bool descending);

bool is_hashable(const Value& value);
/// Python's hash(). An unhashable value is an Error.
size_t hash_of(const Value& value);

}  // namespace tandem::jinja

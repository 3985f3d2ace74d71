#pragma once

#include "text/jinja/containers.h"
#include "text/jinja/operator.h"

namespace tandem::jinja {

bool equal(const Value& left, const Value& right);
/// Python's `is`.
bool identical(const Value& left, const Value& right);
/// For the operators from Equal to NotIn.
bool compare(Operator op, const Value& left, const Value& right);

/// Stable in both directions.
void sort_by_key(Vector<Entry>& entries, bool descending);

bool is_hashable(const Value& value);
/// Fails unless the value is hashable.
size_t hash_of(const Value& value);

}  // namespace tandem::jinja

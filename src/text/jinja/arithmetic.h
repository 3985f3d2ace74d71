#pragma once

#include "text/jinja/operator.h"
#include "text/jinja/value.h"

namespace tandem::jinja {

/// Applies an arithmetic operator, from Add to Concatenate.
Value calculate(Operator op, const Value& left, const Value& right);
Value negate(const Value& number);

/// Checked integer arithmetic: overflow is an Error.
int64_t sum_of(int64_t left, int64_t right);
int64_t product_of(int64_t left, int64_t right);
int64_t whole_part(double real);

}  // namespace tandem::jinja

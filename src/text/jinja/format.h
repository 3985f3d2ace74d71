#pragma once

#include "text/jinja/arguments.h"

namespace tandem::jinja {

/// How to lay out one value in a format string, in the terms of Python's format specifications.
struct Field {
  Text fill = Text::borrow(" ");
  char align = 0;  ///< One of "<>^=", or the type's default.
  char sign = '-';
  bool alternate = false;
  char grouping = 0;
  int64_t width = 0;
  int64_t precision = -1;
  char type = 0;
};

Text format_field(const Value& value, const Field& field);

/// Python's `format % values`.
Text format_with_percent(const Text& format, const Value& values);
/// Python's `format.format(...)`.
Text format_with_braces(const Text& format, const Arguments& arguments);

}  // namespace tandem::jinja

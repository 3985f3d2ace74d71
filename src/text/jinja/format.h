#pragma once

#include "text/jinja/arguments.h"

namespace tandem::jinja {

/// Python's `format % values`.
Text format_with_percent(const Text& format, const Value& values);
/// Python's `format.format(...)`.
Text format_with_braces(const Text& format, const Arguments& arguments);

}  // namespace tandem::jinja

#pragma once

#include <string>

#include "text/jinja/value.h"

namespace tandem::jinja {

/// Python's str(), except that Markup stays Markup.
Text to_text(const Value& value);
/// Python's repr().
Text represent(const Value& value);
std::string represent_float(double real);

/// Escapes for HTML, unless `text` is Markup already. The result is Markup.
Text escape(const Text& text);

/// Writes `text`, with `replacement(code)` in place of each character for which that is not empty. A replacement is
/// literal if the character was.
void write_escaped(TextBuilder& out, const Piece& text, const std::function<std::string(char32_t)>& replacement);

}  // namespace tandem::jinja

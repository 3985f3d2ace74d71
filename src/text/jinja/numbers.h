#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

namespace tandem::jinja {

/// Python's int(text, base), where a base of 0 is read from the prefix. Empty if malformed; overflow is an Error.
std::optional<int64_t> read_integer(std::string_view text, int64_t base);
/// Python's float(text). Empty if malformed.
std::optional<double> read_float(std::string_view text);

}  // namespace tandem::jinja

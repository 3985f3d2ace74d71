#pragma once

#include <string_view>

namespace tandem::http {

/// Compares header names, ignoring the case of ASCII letters.
bool same_name(std::string_view a, std::string_view b);

/// Whether `text` can be a header's name.
bool is_token(std::string_view text);

}  // namespace tandem::http

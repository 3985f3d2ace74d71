#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace tandem::hub {

struct Url {
  std::string text;
  std::string origin;  ///< "https://host:443". Unlike the text, it holds no password or signature.

  bool is_secure() const { return origin.starts_with("https:"); }
};

/// Parses an http or https address, relative to `base` if one is given. Returns nothing for any other text.
std::optional<Url> parse_url(const std::string& text, const Url* base = nullptr);

/// Percent-encodes all but letters, digits and "-._~/".
std::string encode_path(std::string_view path);

/// The target marked rel="next" in the value of a Link header.
std::optional<std::string> next_link(std::string_view header);

}  // namespace tandem::hub

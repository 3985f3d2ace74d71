#pragma once

#include <optional>
#include <string_view>

namespace tandem::webui {

/// A file of the web page. It is built into the program, so the views are always valid.
struct Asset {
  std::string_view content_type, body;
};

/// The file at a URL's path, such as "/" or "/main.js".
std::optional<Asset> find_asset(std::string_view path);

}  // namespace tandem::webui

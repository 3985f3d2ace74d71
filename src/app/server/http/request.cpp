#include "app/server/http/server.h"
#include "app/server/http/syntax.h"

namespace tandem::http {

std::optional<std::string_view> Request::header(std::string_view name) const {
  for (const auto& [key, value] : headers) {
    if (same_name(key, name)) return value;
  }
  return std::nullopt;
}

}  // namespace tandem::http

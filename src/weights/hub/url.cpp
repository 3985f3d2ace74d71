#include "weights/hub/url.h"

#include <memory>

#include <curl/curl.h>
#include <fmt/format.h>

#include "base/text.h"

namespace tandem::hub {
namespace {

std::string part_of(CURLU* url, CURLUPart part, unsigned flags = 0) {
  char* text = nullptr;
  if (curl_url_get(url, part, &text, flags) != CURLUE_OK) return {};
  const std::unique_ptr<char, void (*)(void*)> owner(text, curl_free);
  return text;
}

}  // namespace

std::optional<Url> parse_url(const std::string& text, const Url* base) {
  const std::unique_ptr<CURLU, void (*)(CURLU*)> url(curl_url(), curl_url_cleanup);
  if (base != nullptr && curl_url_set(url.get(), CURLUPART_URL, base->text.c_str(), 0) != CURLUE_OK)
    return std::nullopt;
  if (curl_url_set(url.get(), CURLUPART_URL, text.c_str(), 0) != CURLUE_OK) return std::nullopt;
  const std::string scheme = to_lower(part_of(url.get(), CURLUPART_SCHEME));
  if (scheme != "http" && scheme != "https") return std::nullopt;
  return Url{part_of(url.get(), CURLUPART_URL),
             fmt::format("{}://{}:{}", scheme, to_lower(part_of(url.get(), CURLUPART_HOST)),
                         part_of(url.get(), CURLUPART_PORT, CURLU_DEFAULT_PORT))};
}

std::string encode_path(std::string_view path) {
  constexpr std::string_view kPlain = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789-._~/";
  std::string encoded;
  for (const char letter : path) {
    const bool plain = kPlain.find(letter) != std::string_view::npos;
    encoded += plain ? std::string(1, letter) : fmt::format("%{:02X}", static_cast<uint8_t>(letter));
  }
  return encoded;
}

std::optional<std::string> next_link(std::string_view header) {
  for (const std::string_view link : split(header, '<')) {
    const size_t end = link.find('>');
    if (end == std::string_view::npos) continue;
    std::string parameters = to_lower(link.substr(end));
    std::erase_if(parameters, [](char letter) { return letter == ' ' || letter == '"'; });
    if (parameters.find(";rel=next") != std::string::npos) return std::string(link.substr(0, end));
  }
  return std::nullopt;
}

}  // namespace tandem::hub

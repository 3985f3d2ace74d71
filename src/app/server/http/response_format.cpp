#include "app/server/http/response_format.h"

#include <fmt/format.h>

#include "app/server/http/syntax.h"
#include "base/error.h"

namespace tandem::http {
namespace {

bool status_allows_body(int status) { return status != 204 && status != 304; }

bool belongs_to_transport(std::string_view name) {
  return same_name(name, "Content-Length") || same_name(name, "Transfer-Encoding") || same_name(name, "Connection");
}

void append_header(std::string& out, std::string_view name, std::string_view value) {
  out.append(name).append(": ");
  for (const char c : value) out += static_cast<unsigned char>(c) < 0x20 || c == 0x7f ? ' ' : c;
  out += "\r\n";
}

std::string format_head(const Response& response, const Framing& framing, std::string_view length_header) {
  TANDEM_CHECK(response.status >= 200 && response.status <= 599);
  std::string out = fmt::format("HTTP/1.1 {} {}\r\n", response.status, reason_phrase(response.status));
  if (!response.content_type.empty()) append_header(out, "Content-Type", response.content_type);
  for (const auto& [name, value] : response.headers) {
    if (is_token(name) && !belongs_to_transport(name)) append_header(out, name, value);
  }
  if (status_allows_body(response.status)) out += length_header;
  append_header(out, "Connection", framing.keep_alive ? "keep-alive" : "close");
  out += "\r\n";
  return out;
}

}  // namespace

bool has_body(int status, const Framing& framing) { return status_allows_body(status) && !framing.head_only; }

std::string format_response(const Response& response, const Framing& framing) {
  std::string out = format_head(response, framing, fmt::format("Content-Length: {}\r\n", response.body.size()));
  if (has_body(response.status, framing)) out += response.body;
  return out;
}

std::string format_stream_head(const Response& head, const Framing& framing) {
  return format_head(head, framing, framing.http_1_1 ? "Transfer-Encoding: chunked\r\n" : "");
}

std::string format_chunk(std::string_view bytes, const Framing& framing) {
  // An empty chunk would end the stream.
  if (bytes.empty() || !framing.http_1_1) return std::string(bytes);
  return fmt::format("{:x}\r\n{}\r\n", bytes.size(), bytes);
}

}  // namespace tandem::http

#pragma once

#include <string>
#include <string_view>

#include "app/server/http/request_parser.h"
#include "app/server/http/server.h"

namespace tandem::http {

inline constexpr std::string_view kContinue = "HTTP/1.1 100 Continue\r\n\r\n";
inline constexpr std::string_view kLastChunk = "0\r\n\r\n";

/// Whether a response carries a body: not for HEAD, nor for statuses such as 204.
bool has_body(int status, const Framing& framing);

std::string format_response(const Response& response, const Framing& framing);

/// The status line and headers of a stream: chunked for HTTP/1.1, and ended by closing for HTTP/1.0.
std::string format_stream_head(const Response& head, const Framing& framing);
std::string format_chunk(std::string_view bytes, const Framing& framing);

}  // namespace tandem::http

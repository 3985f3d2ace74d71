#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <stdexcept>
#include <string>
#include <string_view>

#include "app/server/http/server.h"

namespace tandem::http {

/// Thrown for a malformed or oversized request, which is answered with `status` and reaches no handler.
class Refusal : public std::runtime_error {
 public:
  Refusal(int status, const std::string& message) : std::runtime_error(message), status_(status) {}

  int status() const { return status_; }

 private:
  int status_;
};

/// What a request's header says about how to frame the response and treat the connection.
struct Framing {
  bool http_1_1 = true;
  bool keep_alive = false;
  bool head_only = false;
  bool expects_continue = false;
};

/// Parses one request from bytes that arrive in any pieces.
class RequestParser {
 public:
  explicit RequestParser(const Limits& limits);
  ~RequestParser();

  /// Returns how many bytes it used; offer the rest again, with what follows them. Throws Refusal.
  size_t feed(std::string_view input);

  bool has_header() const;
  bool complete() const;
  Framing framing() const;
  uint64_t body_received() const;
  /// The body's size according to Content-Length, or else 0.
  uint64_t body_announced() const;

  /// Moves the request out. Call it once, after complete().
  Request take();

 private:
  class Impl;
  std::unique_ptr<Impl> impl_;
};

/// "Not Found" for 404. Empty for a status that has none.
std::string_view reason_phrase(int status);

}  // namespace tandem::http

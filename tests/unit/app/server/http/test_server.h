#pragma once

#include <atomic>
#include <chrono>
#include <stdexcept>
#include <string>
#include <thread>

#include <fmt/format.h>

#include "app/server/http/server.h"

namespace tandem::test {

/// The patience only turns a hang into a failure.
template <class Condition>
bool eventually(const Condition& condition) {
  const auto end = std::chrono::steady_clock::now() + std::chrono::seconds(20);
  while (!condition()) {
    if (std::chrono::steady_clock::now() > end) return false;
    std::this_thread::sleep_for(std::chrono::milliseconds(2));
  }
  return true;
}

inline std::string get(std::string_view path) { return fmt::format("GET {} HTTP/1.1\r\nHost: test\r\n\r\n", path); }

inline std::string post_head(std::string_view path, size_t length, std::string_view more = "") {
  return fmt::format("POST {} HTTP/1.1\r\nHost: test\r\nContent-Length: {}\r\n{}\r\n", path, length, more);
}

inline std::string post(std::string_view path, const std::string& body) { return post_head(path, body.size()) + body; }

inline constexpr std::string_view kChunkedHead =
    "POST /echo HTTP/1.1\r\nHost: test\r\nTransfer-Encoding: chunked\r\n\r\n";

/// A server with a route for each thing that a handler can do.
class TestServer {
 public:
  explicit TestServer(http::Limits limits = {}) : TestServer(http::ServerOptions{.limits = limits}) {}
  explicit TestServer(http::ServerOptions options)
      : server(std::move(options), [this](http::Exchange& exchange) { route(exchange); }) {}

  uint16_t port() const { return server.port(); }
  bool has_waiting(int count) const {
    return eventually([&] { return waiting == count; });
  }
  bool has_lost(int count) const {
    return eventually([&] { return lost == count; });
  }

  std::atomic<int> waiting = 0;  ///< Handlers that have begun to wait for `released`.
  std::atomic<int> lost = 0;     ///< Handlers that saw their client go.
  std::atomic<bool> released = false;
  http::Server server;

 private:
  bool wait(http::Exchange& exchange) {
    ++waiting;
    eventually([&] { return released || exchange.client_gone(); });
    if (!exchange.client_gone()) return true;
    ++lost;
    return false;
  }

  void route(http::Exchange& exchange) {
    const std::string& path = exchange.request().path;
    if (path == "/echo") {
      exchange.respond({.body = exchange.request().body});
    } else if (path == "/wait") {
      if (wait(exchange)) exchange.respond({.body = "released"});
    } else if (path == "/stream") {
      exchange.begin_stream({.content_type = "text/event-stream"});
      if (exchange.write("one") && exchange.write("") && wait(exchange)) exchange.write("two");
    } else if (path == "/endless") {
      exchange.begin_stream({});
      ++waiting;
      const std::string chunk(65536, 'x');
      while (exchange.write(chunk)) continue;
      if (exchange.client_gone()) ++lost;
    } else if (path == "/throw") {
      throw std::runtime_error("a secret");
    } else if (path == "/throw-int") {
      throw 7;
    } else if (path == "/throw-in-stream") {
      exchange.begin_stream({.body = "one"});
      throw std::runtime_error("a secret");
    } else if (path == "/twice") {
      exchange.respond({.body = "first"});
      exchange.respond({.body = "second"});
    } else if (path == "/bad-status") {
      exchange.respond({.status = 42});
    } else if (path != "/silent") {
      exchange.respond({.content_type = "text/plain", .body = path});
    }
  }
};

}  // namespace tandem::test

#pragma once

#include <chrono>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>

#include "app/server/http/handler_pool.h"
#include "app/server/http/live_exchange.h"
#include "app/server/http/network.h"
#include "app/server/http/request_parser.h"
#include "app/server/http/server.h"

namespace tandem::http {

class Connection;

/// What the connections of one server have in common.
struct SharedState {
  ServerOptions options;
  std::function<void(Exchange&)> handler;
  Network& network;
  HandlerPool& pool;
  /// Called once a connection is closed and its handler has returned.
  std::function<void(const Connection&)> forget;
  uint64_t body_bytes_held = 0;
  bool draining = false;
};

/// One client's requests, in order. Lives on the network's thread.
///
/// It never stops reading, since a disconnect can only be seen behind all that the client sent before it.
class Connection final : public LinkEvents, public std::enable_shared_from_this<Connection> {
 public:
  Connection(SharedState& shared, std::shared_ptr<Link> link);

  void start();
  /// Answers with an error, then closes.
  void refuse(int status, std::string_view message);
  /// Takes no further request.
  void drain();
  /// After drain(): tells the handler that its client is gone, and gives its remaining output a moment to be sent.
  void cut_off();
  void close();

  bool serving() const { return phase_ < Phase::Refusing; }
  /// True after the last response, while the socket stays open only so that the client can read it.
  bool leaving() const { return phase_ == Phase::Refusing || phase_ == Phase::Lingering; }

  void on_bytes(std::string_view bytes) override;
  void on_end() override;
  void on_sent() override;
  void on_deadline() override;
  void on_broken() override { close(); }

 private:
  enum class Phase { Idle, Header, Body, Answering, Refusing, Lingering, Closed };

  std::string_view unread() const { return std::string_view(input_).substr(input_used_); }
  void consume(size_t count);
  void drop_input();
  bool hold_body_bytes(uint64_t body);

  void read_ahead(std::string_view bytes);
  void read_request();
  void parse();
  void start_handler();
  std::function<void()> from_any_thread(void (Connection::*step)());
  void finish_handler();
  void send_output();
  void linger();
  void keep_lingering();

  SharedState& shared_;
  const Limits& limits_;
  std::shared_ptr<Link> link_;
  Phase phase_ = Phase::Idle;

  std::string input_;
  size_t input_used_ = 0;
  bool input_ended_ = false;
  bool input_dropped_ = false;
  uint64_t body_bytes_ = 0;
  uint64_t held_bytes_ = 0;

  std::optional<RequestParser> parser_;
  std::shared_ptr<LiveExchange> exchange_;
  bool handler_running_ = false;
  bool cut_off_ = false;
  std::chrono::steady_clock::time_point linger_end_;
};

}  // namespace tandem::http

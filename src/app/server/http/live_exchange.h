#pragma once

#include <atomic>
#include <condition_variable>
#include <functional>
#include <mutex>
#include <string>

#include "app/server/http/request_parser.h"
#include "app/server/http/server.h"

namespace tandem::http {

/// Where a handler's thread meets the network's thread: one queues bytes, and the other takes them.
class LiveExchange final : public Exchange {
 public:
  /// What becomes of the connection once the output is sent.
  enum class Sequel {
    Keep_Alive,
    Close,
    Reset,  ///< A plain close would make a broken stream look complete.
  };

  /// `wake` is called when output appears where there was none.
  LiveExchange(Request request, Manner manner, std::function<void()> wake);

  const Request& request() const override { return request_; }
  void respond(Response response) override;
  void begin_stream(Response head) override;
  bool write(std::string_view chunk) override;
  bool client_gone() const override { return gone_; }
  bool responded() const override;

  /// Calls the handler, logs what it throws, and frees the request's body.
  void run(const std::function<void(Exchange&)>& handler) noexcept;

  std::string take_output();
  void mark_gone();
  void forbid_keep_alive();
  /// After run(). A stream that was cut short stays without its end.
  void end_stream();
  Sequel sequel() const;

 private:
  enum class Answer { None, Whole, Stream };

  void queue(std::string bytes);

  Request request_;
  std::function<void()> wake_;
  std::atomic<bool> gone_ = false;

  mutable std::mutex mutex_;
  std::condition_variable has_room_;
  Manner manner_;
  Answer answer_ = Answer::None;
  std::string output_;
  bool cut_short_ = false;
};

}  // namespace tandem::http

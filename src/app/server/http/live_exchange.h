#pragma once

#include <atomic>
#include <condition_variable>
#include <functional>
#include <mutex>
#include <string>

#include "app/server/http/request_parser.h"
#include "app/server/http/server.h"

namespace tandem::http {

/// The Exchange of a real connection. The handler's thread queues output, and the network thread takes it.
class LiveExchange final : public Exchange {
 public:
  /// What becomes of the connection once the output is sent.
  enum class Disposition {
    Keep_Alive,
    Close,
    Reset,  ///< A plain close would make a broken stream look complete.
  };

  /// `wake` is called when output appears where there was none.
  LiveExchange(Request request, Framing framing, std::function<void()> wake);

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
  /// Queues the last chunk after run(), unless the stream was cut short.
  void end_stream();
  Disposition disposition() const;

 private:
  enum class Answer { None, Whole, Stream };

  void queue(std::string bytes);

  Request request_;
  std::function<void()> wake_;
  std::atomic<bool> gone_ = false;

  mutable std::mutex mutex_;
  std::condition_variable has_room_;
  Framing framing_;
  Answer answer_ = Answer::None;
  std::string output_;
  bool cut_short_ = false;
};

}  // namespace tandem::http

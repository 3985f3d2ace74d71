#include "app/server/http/live_exchange.h"

#include <utility>

#include "app/server/http/response_format.h"
#include "base/error.h"
#include "base/log.h"
#include "base/text.h"

namespace tandem::http {
namespace {

/// How far a stream may run ahead of the socket before write() blocks.
constexpr size_t kBacklogBytes = 256 * kKiB;

}  // namespace

LiveExchange::LiveExchange(Request request, Framing framing, std::function<void()> wake)
    : request_(std::move(request)), wake_(std::move(wake)), framing_(framing) {}

void LiveExchange::respond(Response response) {
  const std::lock_guard lock(mutex_);
  TANDEM_CHECK(answer_ == Answer::None);
  queue(format_response(response, framing_));
  answer_ = Answer::Whole;
}

void LiveExchange::begin_stream(Response head) {
  const std::lock_guard lock(mutex_);
  TANDEM_CHECK(answer_ == Answer::None);
  const bool with_body = has_body(head.status, framing_);
  if (!framing_.http_1_1) framing_.keep_alive = false;
  queue(format_stream_head(head, framing_) + (with_body ? format_chunk(head.body, framing_) : ""));
  answer_ = with_body ? Answer::Stream : Answer::Whole;
}

bool LiveExchange::write(std::string_view chunk) {
  std::unique_lock lock(mutex_);
  TANDEM_CHECK(answer_ != Answer::None);
  if (answer_ != Answer::Stream) return false;
  has_room_.wait(lock, [this] { return gone_ || output_.size() < kBacklogBytes; });
  if (gone_) return false;
  queue(format_chunk(chunk, framing_));
  return true;
}

bool LiveExchange::responded() const {
  const std::lock_guard lock(mutex_);
  return answer_ != Answer::None;
}

void LiveExchange::run(const std::function<void(Exchange&)>& handler) noexcept {
  const auto report = [this](std::string_view cause) {
    log::error("{} {} failed: {}", quote(request_.method), quote(request_.path), cause);
  };
  bool threw = true;
  try {
    handler(*this);
    threw = false;
    if (!responded() && !gone_) report("its handler gave no answer");
  } catch (const std::exception& error) {
    report(error.what());
  } catch (...) {
    report("unknown exception");
  }
  std::string().swap(request_.body);
  const std::lock_guard lock(mutex_);
  cut_short_ = threw || gone_;
}

std::string LiveExchange::take_output() {
  const std::lock_guard lock(mutex_);
  has_room_.notify_all();
  return std::exchange(output_, {});
}

void LiveExchange::mark_gone() {
  const std::lock_guard lock(mutex_);
  gone_ = true;
  has_room_.notify_all();
}

void LiveExchange::forbid_keep_alive() {
  const std::lock_guard lock(mutex_);
  framing_.keep_alive = false;
}

LiveExchange::Disposition LiveExchange::disposition() const {
  const std::lock_guard lock(mutex_);
  if (answer_ == Answer::Stream && cut_short_) return framing_.http_1_1 ? Disposition::Close : Disposition::Reset;
  return framing_.keep_alive ? Disposition::Keep_Alive : Disposition::Close;
}

void LiveExchange::end_stream() {
  const std::lock_guard lock(mutex_);
  if (answer_ == Answer::Stream && !cut_short_ && framing_.http_1_1) output_ += kLastChunk;
}

void LiveExchange::queue(std::string bytes) {
  if (!output_.empty()) {
    output_ += bytes;
  } else if (!bytes.empty()) {
    wake_();
    output_ = std::move(bytes);
  }
}

}  // namespace tandem::http

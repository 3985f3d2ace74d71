#include "app/server/http/request_parser.h"

#include <algorithm>
#include <limits>

#include <boost/beast/http/parser.hpp>
#include <boost/beast/http/status.hpp>
#include <fmt/format.h>

#include "app/server/http/syntax.h"
#include "base/text.h"

namespace tandem::http {
namespace {

namespace wire = boost::beast::http;
using boost::system::error_code;

/// Unlike Beast's string_body, this allocates for bytes that have come, and not for those merely announced.
struct GrowingBody {
  using value_type = std::string;

  class Reader {
   public:
    template <class Header>
    Reader(Header& /*header*/, std::string& body) : body_(body) {}

    void init(const boost::optional<uint64_t>& /*length*/, error_code& error) { error = {}; }
    size_t put(boost::asio::const_buffer bytes, error_code& error) {
      error = {};
      body_.append(static_cast<const char*>(bytes.data()), bytes.size());
      return bytes.size();
    }
    void finish(error_code& error) { error = {}; }

   private:
    std::string& body_;
  };
  using reader = Reader;
};

std::string_view view(boost::beast::string_view text) { return {text.data(), text.size()}; }

[[noreturn]] void refuse_as_malformed(std::string_view cause) {
  throw Refusal(400, fmt::format("malformed HTTP request: {}", cause));
}

void split_target(std::string_view target, Request& request) {
  const size_t scheme_end = target.find("://");
  const std::string_view scheme = target.substr(0, scheme_end);
  if (scheme_end != std::string_view::npos && (same_name(scheme, "http") || same_name(scheme, "https"))) {
    target.remove_prefix(std::min(target.find_first_of("/?", scheme_end + 3), target.size()));
  } else if (!target.starts_with('/') && target != "*") {
    refuse_as_malformed("the path must start with a slash");
  }
  const size_t mark = target.find('?');
  request.path = target.substr(0, mark);
  if (request.path.empty()) request.path = "/";
  if (mark != std::string_view::npos) request.query = target.substr(mark + 1);
}

}  // namespace

class RequestParser::Impl {
 public:
  explicit Impl(const Limits& limits)
      : header_limit_(limits.header_bytes), body_limit_(std::min(limits.body_bytes, limits.total_body_bytes)) {
    // Beast applies its header limit to each piece and not to their sum, so step() does the counting.
    parser.header_limit(std::numeric_limits<uint32_t>::max());
    parser.body_limit(body_limit_);
  }

  size_t step(std::string_view input) {
    const bool in_header = !parser.is_header_done();
    // Beast asserts that an empty chunked body comes in one piece. No chunked body is shorter than that one.
    constexpr std::string_view kEmptyChunkedBody = "0\r\n\r\n";
    if (!in_header && parser.chunked() && parser.get().body().empty() && input.size() < kEmptyChunkedBody.size()) {
      return 0;
    }

    // The same window bounds a chunk's size line and the trailers.
    const size_t window = in_header ? header_limit_ - header_used_ : header_limit_;
    const size_t used = put(input.substr(0, window));
    if (used == 0 && input.size() >= window) refuse_long_header();
    if (in_header) {
      header_used_ += used;
      if (parser.is_header_done()) read_header();
    }
    return used;
  }

  wire::request_parser<GrowingBody> parser;
  Request request;
  Framing framing;

 private:
  size_t put(std::string_view input) {
    error_code error;
    size_t used = 0;
    try {
      used = parser.put(boost::asio::const_buffer(input.data(), input.size()), error);
    } catch (const std::length_error&) {  // One field of 64 KiB or more.
      refuse_long_header();
    }
    if (error == wire::error::header_limit) refuse_long_header();
    if (error == wire::error::body_limit) {
      throw Refusal(413, fmt::format("the request body is larger than the limit of {}", format_bytes(body_limit_)));
    }
    if (error && error != wire::error::need_more) refuse_as_malformed(error.message());
    return used;
  }

  [[noreturn]] void refuse_long_header() const {
    throw Refusal(431, fmt::format("the request's headers are too long; the limit is {}", format_bytes(header_limit_)));
  }

  void read_header() {
    const auto& message = parser.get();
    request.method = view(message.method_string());
    framing.http_1_1 = message.version() >= 11;
    framing.keep_alive = parser.keep_alive();
    split_target(view(message.target()), request);
    for (const auto& field : message) request.headers.emplace_back(view(field.name_string()), view(field.value()));

    if (message.count(wire::field::host) > 1) refuse_as_malformed("there is more than one Host header");
    // Beast takes an unknown coding to mean no body, and the body would then be read as the next request.
    if (const auto coding = request.header("Transfer-Encoding")) {
      if (!framing.http_1_1 || !same_name(*coding, "chunked") || message.count(wire::field::transfer_encoding) > 1) {
        refuse_as_malformed("the only Transfer-Encoding is chunked, in HTTP/1.1");
      }
    }
    if (const auto expectation = request.header("Expect"); expectation && framing.http_1_1) {
      if (!same_name(*expectation, "100-continue")) throw Refusal(417, "the only expectation met is 100-continue");
      framing.expects_continue = true;
    }
  }

  size_t header_limit_;
  uint64_t body_limit_;
  size_t header_used_ = 0;
};

RequestParser::RequestParser(const Limits& limits) : impl_(std::make_unique<Impl>(limits)) {}
RequestParser::~RequestParser() = default;

size_t RequestParser::feed(std::string_view input) {
  size_t total = 0;
  while (total < input.size() && !complete()) {
    const size_t used = impl_->step(input.substr(total));
    if (used == 0) break;
    total += used;
  }
  return total;
}

bool RequestParser::has_header() const { return impl_->parser.is_header_done(); }
bool RequestParser::complete() const { return impl_->parser.is_done(); }
uint64_t RequestParser::body_received() const { return impl_->parser.get().body().size(); }
uint64_t RequestParser::body_announced() const { return has_header() ? impl_->parser.content_length().value_or(0) : 0; }

Framing RequestParser::framing() const {
  Framing framing = impl_->framing;
  // Known from the first line, so that it also holds for a header that is refused.
  framing.head_only = impl_->parser.get().method() == wire::verb::head;
  return framing;
}

Request RequestParser::take() {
  impl_->request.body = std::move(impl_->parser.get().body());
  return std::move(impl_->request);
}

std::string_view reason_phrase(int status) {
  const wire::status known = wire::int_to_status(static_cast<unsigned>(status));
  return known == wire::status::unknown ? std::string_view() : view(wire::obsolete_reason(known));
}

}  // namespace tandem::http

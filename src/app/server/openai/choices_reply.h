#pragma once

#include "app/server/generate.h"
#include "app/server/report.h"

namespace tandem::server {

/// What the replies of /v1/completions and /v1/chat/completions share: a list of choices in an envelope, and the way
/// that a stream ends.
class ChoicesReply : public Reply {
 public:
  void end() final {
    if (include_usage_) call_.send(with_usage(envelope(Json::array())));
    call_.send_done();
  }

  void fail(const Failure& failure) final { call_.send(failure.body(Dialect::OpenAi)); }

 protected:
  ChoicesReply(const session::Session& session, Call& call, std::string_view id_prefix)
      : session_(session), call_(call), id_(random_id(id_prefix)) {}

  /// The value of the envelope's "object" field.
  virtual const char* object_name() const = 0;
  /// Adds "usage" and "timings".
  virtual Json with_usage(Json body) const = 0;

  Json envelope(Json choices) const {
    return {{"id", id_},
            {"object", object_name()},
            {"created", created_},
            {"model", session_.id()},
            {"system_fingerprint", build_name()},
            {"choices", std::move(choices)}};
  }

  const session::Session& session_;
  Call& call_;

 private:
  const bool include_usage_ = call_.body()["stream_options"]["include_usage"].boolean_or(false);
  const std::string id_;
  const int64_t created_ = unix_time();
};

}  // namespace tandem::server

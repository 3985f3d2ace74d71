#pragma once

#include "app/server/call.h"
#include "app/server/service.h"
#include "engine/request.h"

namespace tandem::server {

/// What every generation route takes alike: sampling, limits and stop strings, over the server's defaults.
class Settings {
 public:
  Settings(const Service& service, Call& call);

  /// A request with no prompt or constraint. Choices differ in their seeds.
  engine::Request request(size_t choice) const;

  /// For an API that has no way to return several.
  void require_one_choice() const;

  /// As llama-server reports them.
  Json describe() const;

  sampling::Settings sampling;
  size_t max_tokens;
  std::vector<std::string> stop_strings;
  std::optional<size_t> top_logprobs;
  std::optional<engine::ContextShift> shift;
  size_t choices = 1;
  bool ignore_eos;
  bool cache_prompt;
  bool timings_per_token;
  bool return_progress;
};

/// The number of likeliest tokens that `field` asks for.
size_t read_top_logprobs(const Field& field);

Json describe_sampling(const sampling::Settings& settings, size_t max_tokens);

}  // namespace tandem::server

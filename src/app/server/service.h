#pragma once

#include "app/server/options.h"
#include "base/stopwatch.h"
#include "engine/engine.h"
#include "text/chat/chat.h"
#include "weights/formats/gguf.h"

namespace tandem::server {

/// What the routes work with. It does not change while they run.
struct Service {
  /// A default that cannot be used is an Error.
  Service(engine::Engine& running, const formats::Gguf& file, Options chosen);

  const tokenizer::Tokenizer& tokenizer() const { return engine.tokenizer(); }

  engine::Engine& engine;
  const formats::Gguf& model;
  Options options;
  chat::Chat chat;
  chat::OutputFormat default_format;
  Stopwatch uptime;
  int64_t started_at;
};

}  // namespace tandem::server

#pragma once

#include <functional>
#include <string_view>

#include "app/config/config.h"
#include "session/session.h"

/// What the two forms of `tandem run`, text completion and chat, share.
namespace tandem::cli {

/// The session's default request, with any escapes in its stop strings read.
engine::Request make_request(const config::Config& config, const session::Session& session);

/// Runs a request, passes each update to `show`, and returns how the request ended. Ctrl-C cancels it.
engine::Progress generate(engine::Engine& engine, engine::Request request,
                          const std::function<void(const engine::Update&)>& show);

/// Writes to stdout. On a terminal, control characters are escaped, so that a model's output cannot drive it.
void show_text(std::string_view text);

void log_statistics(const engine::Progress& progress, const speculation::Settings& speculation);

}  // namespace tandem::cli

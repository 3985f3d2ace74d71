#pragma once

#include <functional>
#include <string_view>

#include "app/cli/load.h"
#include "engine/engine.h"

/// What the two forms of `tandem run` share.
namespace tandem::cli {

engine::Request make_request(const config::Config& config, const LoadedModel& model, std::vector<Token> prompt);

/// Passes the text to `show` as it comes, and returns how the request ended. Ctrl-C cancels it.
engine::Progress generate(engine::Engine& engine, engine::Request request,
                          const std::function<void(std::string_view)>& show);

/// Writes to stdout. On a terminal, control characters are shown and not obeyed.
void show_text(std::string_view text);

void log_statistics(const engine::Progress& progress, const speculation::Settings& speculation);

}  // namespace tandem::cli

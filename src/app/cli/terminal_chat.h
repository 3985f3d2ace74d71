#pragma once

#include <optional>
#include <string>

#include "app/config/config.h"
#include "runtime/cluster/link.h"

namespace tandem::cli {

/// Chats on standard input and output, until the input ends. `first_message` is sent before any is read.
void chat_in_terminal(const config::Config& config, std::optional<std::string> first_message, cluster::Link* link);

}  // namespace tandem::cli

#pragma once

#include <optional>
#include <string>

#include "app/config/config.h"

namespace tandem::cli {

/// The text of -p, -f or --stdin, if one of them is given.
std::optional<std::string> read_prompt(const config::PromptConfig& config);

/// The text of -p, -f or --stdin. Giving none is a UsageError.
std::string require_prompt(const config::PromptConfig& config);

}  // namespace tandem::cli

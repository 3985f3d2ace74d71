#pragma once

#include <functional>

#include "app/config/option.h"

namespace tandem::config {

/// Applies llama.cpp's and LocalAI's variables, except those for an option that `is_given` elsewhere.
void apply_environment(Config& config, Commands command, const std::function<bool(const Option&)>& is_given);

}  // namespace tandem::config

#pragma once

#include <filesystem>
#include <string>
#include <string_view>

#include "app/config/option.h"

/// Flags as files and the environment spell them: the name without its dashes, and a boolean for a switch.
namespace tandem::config {

/// Finds an option by a name such as "ctx_size", "CTX_SIZE", "ngl" or "no_mmap", or else its opposite switch.
const Option* find_named(std::string_view name, Commands commands);

/// Applies a named setting. `a.flag` is what messages call the setting. A relative path is taken from `folder`.
void apply_named(Config& config, std::string_view name, Commands commands, Argument a,
                 const std::filesystem::path& folder = {});

/// Each long flag of the commands, as "ctx_size".
std::vector<std::string> setting_names(Commands commands);

}  // namespace tandem::config

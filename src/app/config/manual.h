#pragma once

#include <span>
#include <string>

#include "app/config/command_line.h"

/// The option table, written out for readers and for the shell.
namespace tandem::config {

/// The command's options, by group.
std::string options_help(Commands command);

std::string flags_as_markdown(std::span<const Syntax> commands);
std::string man_page(std::span<const Syntax> commands, std::string_view version);
std::string bash_completion(std::span<const Syntax> commands);

}  // namespace tandem::config

#pragma once

#include <exception>
#include <optional>
#include <span>
#include <string>

#include "app/config/config.h"
#include "runtime/cluster/link.h"

/// One function for each command. Each returns on success and throws otherwise. `link` is null outside a cluster.
namespace tandem::cli {

void run(const config::Config& config, cluster::Link* link);
void serve(const config::Config& config, cluster::Link* link);
void plan(const config::Config& config, cluster::Link* link);
/// Takes one Config for each combination of the values that the command line lists.
void bench(std::span<const config::Config> configs, cluster::Link* link);
void perplexity(const config::Config& config, cluster::Link* link);
void doctor(const config::Config& config);
void inspect(const config::Config& config);
void tokenize(const config::Config& config);
void pull(const config::Config& config);
void list(const config::Config& config);
void remove(const config::Config& config);
void convert(const config::Config& config);
void ps(const config::Config& config);
void launch(const config::Config& config);

/// Ends the program with the status of another that it ran, and no message.
struct ExitStatus : std::exception {
  explicit ExitStatus(int value) : status(value) {}

  int status;
};

// For the commands that take a text.

/// What becomes of the newline that editors put at the end of a file. A model would continue on a new line after it.
enum class LastNewline { Keep, Drop };

/// The text of -p, -f or --stdin, if one of them is given.
std::optional<std::string> read_prompt(const config::PromptConfig& config,
                                       LastNewline last_newline = LastNewline::Keep);

/// The text of -p, -f or --stdin. Giving none is a UsageError.
std::string require_prompt(const config::PromptConfig& config, LastNewline last_newline = LastNewline::Keep);

}  // namespace tandem::cli

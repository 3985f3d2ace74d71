#pragma once

#include <span>

#include "app/config/config.h"

/// One function for each command. Each returns on success and throws otherwise.
namespace tandem::cli {

void run(const config::Config& config);
void serve(const config::Config& config);
void plan(const config::Config& config);
void examine_machine(const config::Config& config);
void bench(std::span<const config::Config> configs);
void perplexity(const config::Config& config);
void inspect(const config::Config& config);
void tokenize(const config::Config& config);
void pull(const config::Config& config);
void convert(const config::Config& config);

}  // namespace tandem::cli

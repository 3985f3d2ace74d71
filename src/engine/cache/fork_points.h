#pragma once

#include "engine/cache/checkpoints.h"
#include "text/tokenizer/tokenizer.h"

namespace tandem::cache {

/// The page indices at which later prompts may diverge from a sequence, each with the priority of a checkpoint there.
using ForkPoints = std::map<size_t, Priority>;

/// Predicts a prompt's fork points from its control tokens, which works with any chat template and with prompts that
/// clients format themselves.
ForkPoints find_fork_points(std::span<const Token> prompt, const tokenizer::Tokenizer& tokenizer);

/// Adds a fork after `tokens` tokens, rounded down to a page boundary.
void add_fork_point(ForkPoints& forks, size_t tokens, Priority priority);

}  // namespace tandem::cache

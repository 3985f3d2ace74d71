#pragma once

#include <span>

#include "engine/holding.h"
#include "text/tokenizer/tokenizer.h"

namespace tandem::engine {

/// Where later prompts are likely to leave this one, judged by its control tokens, so for any chat template and for
/// prompts that clients format themselves. Each place is the end of the last whole page before the fork.
ForkPoints find_fork_points(std::span<const Token> prompt, const tokenizer::Tokenizer& tokenizer);

/// Notes a fork after `tokens` tokens.
void add_fork_point(ForkPoints& forks, size_t tokens, cache::Odds odds);

}  // namespace tandem::engine

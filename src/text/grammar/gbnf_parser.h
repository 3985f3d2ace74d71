#pragma once

#include <string_view>
#include <vector>

#include "text/grammar/expression.h"

namespace tandem::grammar {

/// Parses a GBNF grammar. The first node is the rule `root`. Every NamedRule has one part, its body.
std::vector<Expression> parse_gbnf(std::string_view text);

}  // namespace tandem::grammar

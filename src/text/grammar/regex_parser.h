#pragma once

#include <string_view>
#include <vector>

#include "text/grammar/budget.h"
#include "text/grammar/expression.h"

namespace tandem::grammar {

/// Parses the part of ECMAScript's syntax that finite automata can match. The last node is the whole pattern.
/// Anything else is an Error whose message is a clause, such as "it uses look-around".
std::vector<Expression> parse_regex(std::string_view pattern, Budget& budget);

}  // namespace tandem::grammar

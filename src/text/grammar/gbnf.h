#pragma once

#include <string_view>

#include "text/grammar/rule.h"

namespace tandem::grammar {

/// Adds the rules of a GBNF grammar to `program`, and returns its root.
const Rule* compile_gbnf(std::string_view text, Program& program);

}  // namespace tandem::grammar

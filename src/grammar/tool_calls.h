#pragma once

#include <span>

#include "grammar/grammar.h"
#include "grammar/rule.h"

namespace tandem::grammar {

/// Adds the rules for calls of `tools` to `program`, with its warnings, and returns their root.
const Rule* compile_tool_calls(std::span<const Tool> tools, CallStyle style, bool several, Program& program);

}  // namespace tandem::grammar

#pragma once

#include <span>

#include "text/grammar/grammar.h"
#include "text/grammar/rule.h"

namespace tandem::grammar {

/// Adds the rules for calls of `tools` to `program`, with its warnings, and returns their root.
const Rule* compile_tool_calls(std::span<const Tool> tools, CallStyle style, bool several, Program& program);

}  // namespace tandem::grammar

#pragma once

#include "runtime/placement/rules.h"

namespace tandem::placement {

/// Walks the tree of modules that transformers would build for these tensors, as KTransformers does: each module takes
/// the first rule that matches it, and passes nothing to its children unless the walk stops there. A pattern may also
/// match a tensor's GGUF name. Warns of rules that match nothing.
Pins apply_module_rules(const RuleFile& rules, std::span<const std::string> tensors);

}  // namespace tandem::placement

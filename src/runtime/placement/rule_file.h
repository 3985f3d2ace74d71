#pragma once

#include <string>

#include "runtime/placement/rules.h"

namespace tandem::placement {

/// Reads a KTransformers rule file's text. Errors and warnings name `path` and the line.
RuleFile parse_rule_file(const std::string& text, const std::string& path);

}  // namespace tandem::placement

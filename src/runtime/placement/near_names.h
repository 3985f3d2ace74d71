#pragma once

#include <span>
#include <string>

namespace tandem::placement {

/// For a pattern that matches nothing: "; near names: A, B, C", or nothing if no name is like it.
std::string suggest_names(std::string_view pattern, std::span<const std::string> names);

}  // namespace tandem::placement

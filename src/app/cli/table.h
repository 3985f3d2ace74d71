#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace tandem::cli {

/// Aligns rows of equal length in columns, three spaces apart. A column is flush left, unless `alignments` has ">" in
/// its place.
std::string as_table(std::span<const std::vector<std::string>> rows, std::string_view alignments = {});

}  // namespace tandem::cli

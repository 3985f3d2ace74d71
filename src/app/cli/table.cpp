#include "app/cli/table.h"

#include <algorithm>

#include <fmt/format.h>

namespace tandem::cli {

std::string as_table(std::span<const std::vector<std::string>> rows, std::string_view alignments) {
  std::vector<size_t> widths(rows.front().size());
  for (const std::vector<std::string>& row : rows) {
    for (size_t column = 0; column < row.size(); ++column)
      widths[column] = std::max(widths[column], row[column].size());
  }
  std::string table;
  for (const std::vector<std::string>& row : rows) {
    std::string line;
    for (size_t column = 0; column < row.size(); ++column) {
      const bool is_right = column < alignments.size() && alignments[column] == '>';
      line += fmt::format(fmt::runtime(is_right ? "{:>{}}   " : "{:{}}   "), row[column], widths[column]);
    }
    table += line.substr(0, line.find_last_not_of(' ') + 1) + "\n";
  }
  return table;
}

}  // namespace tandem::cli

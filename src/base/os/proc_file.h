#pragma once

#include <cstdint>
#include <filesystem>
#include <fstream>
#include <optional>
#include <string>
#include <string_view>

namespace tandem {

/// The number after `label` in a file of "label number" lines, or the file's first word if there is no label.
inline std::optional<uint64_t> read_proc_number(const std::filesystem::path& path, std::string_view label = {}) {
  std::ifstream file(path);
  std::string word;
  while (!label.empty() && file >> word && word != label) {
  }
  uint64_t number = 0;
  return file >> number ? std::optional(number) : std::nullopt;
}

}  // namespace tandem

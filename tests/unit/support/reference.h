#pragma once

#include <cstdlib>
#include <filesystem>
#include <optional>

namespace tandem::test {

/// The folder of answers from outside implementations, which is not part of the repository.
/// Tests that need it skip themselves when TANDEM_REFERENCE_DIR is not set.
inline std::optional<std::filesystem::path> reference_dir() {
  const char* folder = std::getenv("TANDEM_REFERENCE_DIR");
  if (folder == nullptr || *folder == '\0') return std::nullopt;
  return folder;
}

}  // namespace tandem::test

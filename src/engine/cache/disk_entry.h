#pragma once

#include <filesystem>
#include <optional>

#include "base/digest.h"

/// The disk cache. docs/prompt-cache.md has the format of its files.
namespace tandem::disk {

enum class Kind : uint32_t { Page = 1, State = 2, Digest = 3 };

/// Identifies one file of the disk cache.
struct Entry {
  Kind kind = Kind::Page;
  uint64_t position = 0;  ///< The number of tokens up to the page's end, or up to the state.
  Sha256 key{};

  std::string file_name() const;
};

/// Parses the position from an entry's file name. Empty for any other file.
std::optional<uint64_t> position_in_name(const std::filesystem::path& path);

inline constexpr size_t kHeaderBytes = 72;

void write_entry(const std::filesystem::path& path, const Entry& entry, std::span<const std::byte> contents);

/// Throws an Error unless the file is this very entry, undamaged and as large as `contents`.
void read_entry(const std::filesystem::path& path, const Entry& entry, std::span<std::byte> contents);

}  // namespace tandem::disk

#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <optional>
#include <span>
#include <string>

/// One file of the disk cache. docs/prompt-cache.md has the format.
namespace tandem::disk {

using Key = std::array<uint8_t, 32>;

/// SHA-256 of `before` and then `bytes`. A weaker hash would let one client's prompt be made to pose as another's.
Key next_key(const Key& before, std::span<const std::byte> bytes);
std::string to_hex(std::span<const uint8_t> bytes);

enum class Kind : uint32_t { Page = 1, State = 2, Digest = 3 };

struct Entry {
  Kind kind = Kind::Page;
  uint64_t position = 0;  ///< The length of the sequence at the end of the page, or for the state.
  Key key{};

  std::string file_name() const;
};

/// The position in a name that Entry::file_name gave. Empty for any other name.
std::optional<uint64_t> position_in_name(const std::filesystem::path& path);

inline constexpr size_t kHeaderBytes = 72;

void write_entry(const std::filesystem::path& path, const Entry& entry, std::span<const std::byte> contents);

/// A file that is not this very entry, whole and of this size, is an Error.
void read_entry(const std::filesystem::path& path, const Entry& entry, std::span<std::byte> contents);

}  // namespace tandem::disk

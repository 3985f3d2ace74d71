#pragma once

#include <chrono>
#include <cstddef>
#include <filesystem>
#include <initializer_list>
#include <optional>
#include <span>

#include "base/os/file.h"

/// Files and folders that only this user can open. Every failure is an Error that names the file.
namespace tandem {

/// Makes the folder and those above it, where they are missing. One that is a link or another user's is refused.
void make_private_folder(const std::filesystem::path& path);

/// Replaces the file's contents in place. On failure it is removed.
void write_private_file(const std::filesystem::path& path, std::initializer_list<std::span<const std::byte>> parts);

/// A number in a file, which one process at a time may hold. The lock ends with the process, however that ends.
class LockedCounter {
 public:
  LockedCounter(std::filesystem::path path, std::chrono::milliseconds patience);

  /// Empty if the file is new or damaged.
  std::optional<uint64_t> get() const;
  void set(uint64_t value);

 private:
  std::filesystem::path path_;
  Descriptor descriptor_;
};

}  // namespace tandem

#pragma once

#include <chrono>
#include <cstddef>
#include <filesystem>
#include <initializer_list>
#include <memory>
#include <optional>
#include <span>

#include "base/os/file.h"

/// Files and folders that only this user can open. Every failure is an Error that names the file.
namespace tandem {

/// Creates the folder and any missing parents. Refuses a folder that is a link or belongs to another user.
void make_private_folder(const std::filesystem::path& path);

/// A new private folder among the system's temporary files. It is removed with its contents.
class ScratchFolder {
 public:
  ScratchFolder();
  ScratchFolder(const ScratchFolder&) = delete;
  ScratchFolder& operator=(const ScratchFolder&) = delete;
  ~ScratchFolder();

  const std::filesystem::path& path() const { return path_; }

 private:
  std::filesystem::path path_;
};

/// Replaces the file's contents in place. On failure it is removed.
void write_private_file(const std::filesystem::path& path, std::initializer_list<std::span<const std::byte>> parts);

/// A counter in a file, locked against other processes while this object lives. A crash releases the lock too.
class LockedCounter {
 public:
  /// Waits up to `patience` for the lock, and then throws an Error.
  LockedCounter(std::filesystem::path path, std::chrono::milliseconds patience);

  /// Empty if the file is new or damaged.
  std::optional<uint64_t> get() const;
  void set(uint64_t value);

 private:
  std::filesystem::path path_;
  Descriptor descriptor_;
};

/// A file that holds these bytes and exists only in memory.
std::shared_ptr<const InputFile> memory_file(std::span<const std::byte> bytes);

}  // namespace tandem

#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <mutex>
#include <span>
#include <string>

#include "base/error.h"

namespace tandem {

/// Owns a POSIX file descriptor.
class Descriptor {
 public:
  explicit Descriptor(int value) : value_(value) {}
  Descriptor(const Descriptor&) = delete;
  Descriptor& operator=(const Descriptor&) = delete;
  ~Descriptor();

  int get() const { return value_; }

 private:
  int value_;
};

/// A regular file, open for reading from any thread. Every failure is an Error that names the file.
class InputFile {
 public:
  explicit InputFile(std::filesystem::path path);
  ~InputFile();

  const std::filesystem::path& path() const { return path_; }
  uint64_t size() const { return size_; }

  /// Differs once the file has been replaced or written to.
  std::string revision() const;

  /// Fills `out` from `offset`. Unlike the mapping, this adds nothing to the process's resident memory.
  void read(uint64_t offset, std::span<std::byte> out) const;

  /// The whole file, mapped on first use and for as long as this object lives.
  std::span<const std::byte> mapping() const;

  /// Gives back the resident pages of the mapping. It stays valid.
  void release_mapped_pages() const;

 private:
  std::filesystem::path path_;
  Descriptor descriptor_;
  uint64_t size_ = 0;
  mutable std::once_flag mapped_;
  mutable void* mapping_ = nullptr;
};

/// Reads a regular file or a pipe to its end. More than `limit` bytes is an Error.
std::string read_file(const std::filesystem::path& path, uint64_t limit);
std::string read_standard_input(uint64_t limit);

/// The Error for a disk that has no room, which may pass.
class DiskFull : public Error {
 public:
  using Error::Error;
};

/// Throws the Error "cannot ACTION PATH: cause; remedy" for an errno value.
[[noreturn]] void fail_with_errno(std::string_view action, const std::filesystem::path& path, int error);

}  // namespace tandem

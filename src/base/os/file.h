#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <mutex>
#include <optional>
#include <span>
#include <string>
#include <system_error>
#include <utility>

#include "base/error.h"
#include "base/os/mapping.h"
#include "base/os/read_ahead.h"

namespace tandem {

/// Owns a POSIX file descriptor, or a Windows handle, of which only 32 bits are significant.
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

/// The Error for a file that was overwritten or truncated while it was open.
class FileChanged : public Error {
 public:
  using Error::Error;
};

/// A regular file, open for reading from any thread. Every failure is an Error that names the file.
class InputFile {
 public:
  explicit InputFile(std::filesystem::path path);

  const std::filesystem::path& path() const { return path_; }
  uint64_t size() const { return size_; }

  /// Identifies the contents that the file had when it was opened.
  const std::string& revision() const { return revision_; }

  /// Turns true, and stays so, once the open file may hold other bytes than it was opened with. Renaming it, deleting
  /// it or renaming another file over it leaves its bytes as they are.
  bool has_changed() const;
  /// Throws FileChanged if has_changed().
  void require_unchanged() const;
  /// True if the path now names another file, or none.
  bool is_replaced() const;

  /// Fills `out` from `offset` with the bytes that the file was opened with, or throws FileChanged. Unlike the mapping,
  /// this adds nothing to the process's resident memory.
  void read(uint64_t offset, std::span<std::byte> out) const;
  /// Reads without checking for changes: within check_after(), or from a file that carries a checksum and whose times
  /// are updated while it is in use.
  void read_unchecked(uint64_t offset, std::span<std::byte> out) const;
  /// Calls `reads`, and then throws FileChanged if any of them may have got other bytes. A check costs as much as a
  /// small read, so many should share one.
  void check_after(const std::function<void()>& reads) const;

  /// Has the system start to read `bytes` at each offset into its cache, so that many small reads do not each wait for
  /// the disk.
  void prefetch(std::span<const uint64_t> offsets, uint64_t bytes) const;

  /// The whole file, mapped on first use and for as long as this object lives. It shows any later write, so call
  /// require_unchanged() after reading from it and before using the results.
  std::span<const std::byte> mapping() const;
  bool is_mapped() const;

 private:
  /// What the file system says of the file's history. Times are seconds and nanoseconds.
  struct Stamp {
    std::pair<int64_t, int64_t> modified, status_changed;
    uint64_t links = 0;
    bool is_replaced = false;
  };

  std::filesystem::path path_;
  Descriptor descriptor_;
  uint64_t size_ = 0;
  std::pair<uint64_t, uint64_t> device_and_inode_;
  std::string revision_;

  mutable std::mutex mutex_;
  mutable Stamp stamp_;  ///< As of the last check.
  mutable bool has_changed_ = false;
  mutable std::optional<Mapping> mapping_;
  mutable std::optional<ReadAhead> read_ahead_;
};

/// The revision() of the file that `path` names now, or else the reason why it cannot be opened.
std::string revision_of(const std::filesystem::path& path);

/// Reads a regular file or a pipe to its end. More than `limit` bytes is an Error.
std::string read_file(const std::filesystem::path& path, uint64_t limit);
std::string read_standard_input(uint64_t limit);

/// The Error for a full disk. It has its own type, since space may be freed and the write tried again.
class DiskFull : public Error {
 public:
  using Error::Error;
};

/// Throws the Error "cannot ACTION PATH: cause; remedy", which is a DiskFull if that is the cause.
[[noreturn]] void fail_io(std::string_view action, const std::filesystem::path& path, std::error_code error);

/// Why this thread's last system call failed.
std::error_code last_os_error();

}  // namespace tandem

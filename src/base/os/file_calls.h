#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <optional>
#include <span>
#include <utility>

/// The calls on files that each system provides, and on which the classes of this folder are built. They take the value
/// of a Descriptor. Failure is -1, false or nothing, and last_os_error() has its cause.
namespace tandem::os {

/// Every mode lets others rename and delete the file. Those that write create it, and refuse a link.
enum class OpenMode {
  Stream,      ///< For read_some().
  Positioned,  ///< For read_at() from many threads. It does not wait for a pipe's writer.
  Append,
  Private,  ///< For reading and writing. A new file is closed to other users.
};

struct FileStatus {
  std::filesystem::file_type type = std::filesystem::file_type::unknown;
  uint64_t size = 0, links = 0;
  std::pair<uint64_t, uint64_t> identity;  ///< The device, and the file's number on it.
  /// Seconds and nanoseconds. The second time is zero on Windows, where virus scanners move it.
  std::pair<int64_t, int64_t> modified, status_changed;
};

int open_file(const std::filesystem::path& path, OpenMode mode);
void close_file(int file);
int standard_input();

std::optional<FileStatus> status_of(int file);
std::optional<FileStatus> status_of(const std::filesystem::path& path);

/// These return the bytes moved, which may be fewer than asked for. A read gives 0 at the end.
int64_t read_some(int file, std::span<std::byte> out);
int64_t read_at(int file, uint64_t offset, std::span<std::byte> out);
/// `offset` must be the end of a file that is open to Append.
int64_t write_at(int file, uint64_t offset, std::span<const std::byte> bytes);
bool make_empty(int file);
bool flush_to_disk(int file);
/// The free bytes on the disk of the open file, whose name is `path`.
std::optional<uint64_t> free_space(int file, const std::filesystem::path& path);

/// Takes the file's lock until it is closed. False only if another holds it, so true where there are no locks.
bool try_lock(int file);
void wait_for_lock(int file);

/// Both work on files that are open.
bool rename_file(const std::filesystem::path& from, const std::filesystem::path& to);
bool remove_file(const std::filesystem::path& path);

/// Makes one folder that is closed to other users. True if the name is taken already.
bool make_closed_folder(const std::filesystem::path& path);
/// Closes an existing folder to other users. False if it is a link, no folder or another user's; an Error if it cannot
/// be examined.
bool claim_folder(const std::filesystem::path& path);

}  // namespace tandem::os

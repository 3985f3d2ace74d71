#include "base/os/file_calls.h"

#include <cerrno>
#include <cstdio>

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include "base/os/file.h"

std::error_code tandem::last_os_error() { return {errno, std::generic_category()}; }

namespace tandem::os {
namespace {

template <class Call>
int64_t despite_signals(const Call& call) {
  while (true) {
    const ssize_t count = call();
    if (count >= 0 || errno != EINTR) return count;
  }
}

FileStatus describe(const struct stat& status) {
  using enum std::filesystem::file_type;
  const auto special = S_ISDIR(status.st_mode) ? directory : unknown;
  return {.type = S_ISREG(status.st_mode) ? regular : special,
          .size = static_cast<uint64_t>(status.st_size),
          .links = status.st_nlink,
          .identity = {status.st_dev, status.st_ino},
          .modified = {status.st_mtim.tv_sec, status.st_mtim.tv_nsec},
          .status_changed = {status.st_ctim.tv_sec, status.st_ctim.tv_nsec}};
}

}  // namespace

int open_file(const std::filesystem::path& path, OpenMode mode) {
  constexpr int kCreate = O_CREAT | O_CLOEXEC | O_NOFOLLOW;
  if (mode == OpenMode::Append) return open(path.c_str(), O_WRONLY | O_APPEND | kCreate, 0666);
  if (mode == OpenMode::Private) return open(path.c_str(), O_RDWR | O_NONBLOCK | kCreate, 0600);
  return open(path.c_str(), O_RDONLY | O_CLOEXEC | (mode == OpenMode::Positioned ? O_NONBLOCK : 0));
}

void close_file(int file) { close(file); }
int standard_input() { return STDIN_FILENO; }

std::optional<FileStatus> status_of(int file) {
  struct stat status{};
  return fstat(file, &status) == 0 ? std::optional(describe(status)) : std::nullopt;
}

std::optional<FileStatus> status_of(const std::filesystem::path& path) {
  struct stat status{};
  return stat(path.c_str(), &status) == 0 ? std::optional(describe(status)) : std::nullopt;
}

int64_t read_some(int file, std::span<std::byte> out) {
  return despite_signals([&] { return read(file, out.data(), out.size()); });
}

int64_t read_at(int file, uint64_t offset, std::span<std::byte> out) {
  return despite_signals([&] { return pread(file, out.data(), out.size(), static_cast<off_t>(offset)); });
}

int64_t write_at(int file, uint64_t offset, std::span<const std::byte> bytes) {
  return despite_signals([&] { return pwrite(file, bytes.data(), bytes.size(), static_cast<off_t>(offset)); });
}

bool make_empty(int file) { return ftruncate(file, 0) == 0; }
bool flush_to_disk(int file) { return fsync(file) == 0; }

std::optional<uint64_t> free_space(int file, const std::filesystem::path& /*path*/) {
  struct statvfs disk{};
  if (fstatvfs(file, &disk) != 0 || disk.f_blocks == 0) return std::nullopt;
  return uint64_t{disk.f_bavail} * disk.f_frsize;
}

bool try_lock(int file) { return flock(file, LOCK_EX | LOCK_NB) == 0 || errno != EWOULDBLOCK; }
void wait_for_lock(int file) { flock(file, LOCK_EX); }

bool rename_file(const std::filesystem::path& from, const std::filesystem::path& to) {
  return std::rename(from.c_str(), to.c_str()) == 0;
}

bool remove_file(const std::filesystem::path& path) { return unlink(path.c_str()) == 0; }

bool make_closed_folder(const std::filesystem::path& path) { return mkdir(path.c_str(), 0700) == 0 || errno == EEXIST; }

bool claim_folder(const std::filesystem::path& path) {
  struct stat status{};
  if (lstat(path.c_str(), &status) != 0) fail_io("open", path, last_os_error());
  if (!S_ISDIR(status.st_mode) || status.st_uid != geteuid()) return false;
  if ((status.st_mode & 077) != 0) chmod(path.c_str(), 0700);  // Some file systems have no modes.
  return true;
}

}  // namespace tandem::os

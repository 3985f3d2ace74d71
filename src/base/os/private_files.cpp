#include "base/os/private_files.h"

#include <array>
#include <random>
#include <thread>

#include "base/error.h"
#include "base/os/file_calls.h"
#include "base/os/write_all.h"

namespace tandem {
namespace {

namespace fs = std::filesystem;

int open_private(const fs::path& path) {
  const int descriptor = os::open_file(path, os::OpenMode::Private);
  if (descriptor < 0) fail_io("write", path, last_os_error());
  return descriptor;
}

void make_folders(const fs::path& path) {
  if (os::make_closed_folder(path)) return;
  if (last_os_error() == std::errc::no_such_file_or_directory && path.has_parent_path() && path.has_relative_path()) {
    make_folders(path.parent_path());
    if (os::make_closed_folder(path)) return;
  }
  fail_io("create the folder", path, last_os_error());
}

}  // namespace

void make_private_folder(const fs::path& path) {
  make_folders(path);
  if (!os::claim_folder(path))
    fail("{} is not a folder of this user's own; remove it, or choose another place", path.string());
}

ScratchFolder::ScratchFolder() {
  std::random_device random;
  path_ = fs::absolute(fs::temp_directory_path() / fmt::format("tandem-{:08x}{:08x}", random(), random()));
  make_private_folder(path_);
}

ScratchFolder::~ScratchFolder() {
  std::error_code ignored;
  fs::remove_all(path_, ignored);
}

void write_private_file(const fs::path& path, std::initializer_list<std::span<const std::byte>> parts) {
  const Descriptor descriptor(open_private(path));
  std::error_code error = os::make_empty(descriptor.get()) ? std::error_code() : last_os_error();
  uint64_t size = 0;
  for (const std::span<const std::byte> part : parts) {
    if (!error) error = write_all(descriptor, size, part);
    size += part.size();
  }
  if (!error) return;
  os::remove_file(path);
  fail_io("write", path, error);
}

// Polling bounds the wait for a process that has been suspended. Where there are no locks, it goes ahead unlocked.
LockedCounter::LockedCounter(fs::path path, std::chrono::milliseconds patience)
    : path_(std::move(path)), descriptor_(open_private(path_)) {
  const auto deadline = std::chrono::steady_clock::now() + patience;
  while (!os::try_lock(descriptor_.get())) {
    if (std::chrono::steady_clock::now() > deadline) fail("another process keeps {} locked", path_.string());
    std::this_thread::sleep_for(std::chrono::microseconds(500));
  }
}

// The file holds the value and its complement.
std::optional<uint64_t> LockedCounter::get() const {
  std::array<uint64_t, 2> words{};
  const bool whole = os::read_at(descriptor_.get(), 0, std::as_writable_bytes(std::span(words))) == sizeof(words);
  return whole && words[0] == ~words[1] ? std::optional(words[0]) : std::nullopt;
}

void LockedCounter::set(uint64_t value) {
  const std::array<uint64_t, 2> words{value, ~value};
  if (const std::error_code error = write_all(descriptor_, 0, std::as_bytes(std::span(words))))
    fail_io("write", path_, error);
}

}  // namespace tandem

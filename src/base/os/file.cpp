#include "base/os/file.h"

#include <array>
#include <cerrno>

#include "base/os/file_calls.h"
#include "base/os/platform.h"
#include "base/text.h"

namespace tandem {
namespace {

bool is_disk_full(std::error_code error) {
#if defined(EDQUOT)
  if (error == std::errc{EDQUOT}) return true;
#endif
  return error == std::errc::no_space_on_device;
}

std::string_view remedy_for(std::error_code error) {
  using enum std::errc;
  if (is_disk_full(error)) return "; the disk is full: free some space or choose another place";
  if (error == no_such_file_or_directory || error == not_a_directory) return "; check the path";
  if (error == permission_denied || error == operation_not_permitted) return "; check its permissions";
  if (error == is_a_directory) return "; name a file";
  if (error == file_too_large) return "; raise the limit on file size or choose another file system";
  if (error == read_only_file_system) return "; choose another place";
  if (error != not_enough_memory) return "";
  return kIsWindows ? "; close other programs, or enlarge the page file"
                    : "; raise the limit on address space (ulimit -v)";
}

int open_for_reading(const std::filesystem::path& path, os::OpenMode mode) {
  const int descriptor = os::open_file(path, mode);
  if (descriptor < 0) fail_io("open", path, last_os_error());
  return descriptor;
}

std::string read_to_end(int descriptor, const std::filesystem::path& name, uint64_t limit) {
  std::string contents;
  std::array<char, 65536> chunk{};
  while (true) {
    const int64_t count = os::read_some(descriptor, std::as_writable_bytes(std::span(chunk)));
    if (count == 0) return contents;
    if (count < 0) fail_io("read", name, last_os_error());
    contents.append(chunk.data(), static_cast<size_t>(count));
    if (contents.size() > limit) fail("{} is larger than the limit of {}", name.string(), format_bytes(limit));
  }
}

}  // namespace

Descriptor::~Descriptor() { os::close_file(value_); }

InputFile::InputFile(std::filesystem::path path)
    : path_(std::move(path)), descriptor_(open_for_reading(path_, os::OpenMode::Positioned)) {
  using enum std::filesystem::file_type;
  const std::optional<os::FileStatus> status = os::status_of(descriptor_.get());
  if (!status) fail_io("read", path_, last_os_error());
  if (status->type == directory) fail_io("read", path_, make_error_code(std::errc::is_a_directory));
  if (status->type != regular) fail("{} is a pipe or a device; name a regular file", path_.string());
  size_ = status->size;
  device_and_inode_ = status->identity;
  stamp_ = {status->modified, status->status_changed, status->links};
  revision_ =
      fmt::format("{} {} {} {}.{} {}.{}", status->identity.first, status->identity.second, size_, stamp_.modified.first,
                  stamp_.modified.second, stamp_.status_changed.first, stamp_.status_changed.second);
}

// A writer can put the modification time back, as `cp -p` does, but not the time of the last status change. That one
// also moves when the file gains or loses a name, so it counts unless the names explain it.
bool InputFile::has_changed() const {
  const std::lock_guard lock(mutex_);
  const std::optional<os::FileStatus> status = os::status_of(descriptor_.get());
  if (!status) return has_changed_ = true;
  has_changed_ =
      has_changed_ || (mapping_ && mapping_->is_lost()) || status->size != size_ || status->modified != stamp_.modified;
  if (has_changed_ || status->links == 0 || status->status_changed == stamp_.status_changed) return has_changed_;
  const Stamp now{stamp_.modified, status->status_changed, status->links, is_replaced()};
  has_changed_ = now.links == stamp_.links && now.is_replaced == stamp_.is_replaced;
  stamp_ = now;
  return has_changed_;
}

void InputFile::require_unchanged() const {
  if (!has_changed()) return;
  fail<FileChanged>(
      "{} was overwritten, truncated or made unreadable while in use; try again once it is whole. To update a file "
      "that "
      "is in use, write it under another name and rename it",
      path_.string());
}

bool InputFile::is_replaced() const {
  const std::optional<os::FileStatus> status = os::status_of(path_);
  return !status || status->identity != device_and_inode_;
}

void InputFile::read(uint64_t offset, std::span<std::byte> out) const {
  check_after([&] { read_unchecked(offset, out); });
}

// The system updates a file's times before its bytes, so a check after the reads catches a write during them.
void InputFile::check_after(const std::function<void()>& reads) const {
  try {
    reads();
  } catch (const Error&) {
    require_unchanged();
    throw;
  }
  require_unchanged();
}

void InputFile::read_unchecked(uint64_t offset, std::span<std::byte> out) const {
  while (!out.empty()) {
    const int64_t count = os::read_at(descriptor_.get(), offset, out);
    if (count == 0) fail("{} became shorter while it was in use; restore the file and start again", path_.string());
    if (count < 0) fail_io("read", path_, last_os_error());
    offset += static_cast<uint64_t>(count);
    out = out.subspan(static_cast<size_t>(count));
  }
}

void InputFile::prefetch(std::span<const uint64_t> offsets, uint64_t bytes) const {
  std::unique_lock lock(mutex_);
  const ReadAhead& read_ahead = read_ahead_ ? *read_ahead_ : read_ahead_.emplace(descriptor_.get());
  lock.unlock();
  read_ahead.request(offsets, bytes);
}

std::span<const std::byte> InputFile::mapping() const {
  if (size_ == 0) return {};
  const std::lock_guard lock(mutex_);
  if (!mapping_) mapping_.emplace(descriptor_.get(), size_, path_);
  return mapping_->bytes();
}

bool InputFile::is_mapped() const {
  const std::lock_guard lock(mutex_);
  return mapping_.has_value();
}

std::string revision_of(const std::filesystem::path& path) {
  try {
    return InputFile(path).revision();
  } catch (const Error& error) {
    return error.what();
  }
}

std::string read_file(const std::filesystem::path& path, uint64_t limit) {
  const Descriptor descriptor(open_for_reading(path, os::OpenMode::Stream));
  return read_to_end(descriptor.get(), path, limit);
}

std::string read_standard_input(uint64_t limit) { return read_to_end(os::standard_input(), "standard input", limit); }

void fail_io(std::string_view action, const std::filesystem::path& path, std::error_code error) {
  const std::string message =
      fmt::format("cannot {} {}: {}{}", action, path.string(), error.message(), remedy_for(error));
  if (is_disk_full(error)) throw DiskFull(message);
  throw Error(message);
}

}  // namespace tandem

#include "base/os/file_calls.h"

#include <algorithm>
#include <cstring>
#include <vector>

#include <winternl.h>

#include "base/os/windows/api.h"
#include "base/os/windows/private_access.h"
#include "base/os/windows/read_handles.h"
#include "base/sizes.h"

// Documented, but not in MinGW's headers for programs.
extern "C" NTSTATUS NTAPI NtReadFile(  // NOLINT(readability-identifier-naming)
    HANDLE file, HANDLE event, PIO_APC_ROUTINE routine, void* context, IO_STATUS_BLOCK* result, void* buffer,
    ULONG length, LARGE_INTEGER* offset, ULONG* key);

namespace tandem::os {
namespace {

namespace fs = std::filesystem;
using win::handle_of;

/// A call takes a 32-bit count, and network drives refuse much less than that.
DWORD one_transfer(size_t bytes) { return static_cast<DWORD>(std::min<uint64_t>(bytes, 16 * kMiB)); }

uint64_t join_halves(DWORD high, DWORD low) { return uint64_t{high} << 32 | low; }

int64_t count_of_read(BOOL succeeded, DWORD count) {
  if (succeeded != 0) return count;
  return GetLastError() == ERROR_HANDLE_EOF || GetLastError() == ERROR_BROKEN_PIPE ? 0 : -1;
}

/// ReadFile turns what is typed beyond ASCII into zeros on Windows 10. Ctrl-Z at the start of a line ends the input.
int64_t read_console(HANDLE console, std::span<std::byte> out) {
  std::wstring units(one_transfer(out.size()) / 3, L'\0');
  DWORD count = 0;
  if (ReadConsoleW(console, units.data(), static_cast<DWORD>(units.size()), &count, nullptr) == 0) return -1;
  units.resize(count);
  const std::string text = units.starts_with(L'\x1A') ? "" : win::to_utf8(units);
  std::ranges::copy(std::as_bytes(std::span(text)), out.begin());
  return std::ssize(text);
}

/// DeleteFile refuses a file that is mapped, but one that is to be deleted on closing goes with its last handle.
bool delete_name(const std::wstring& name) {
  if (DeleteFileW(name.c_str()) != 0) return true;
  return GetLastError() == ERROR_ACCESS_DENIED &&
         win::own(CreateFileW(name.c_str(), DELETE, win::kShareAll, nullptr, OPEN_EXISTING,
                              FILE_FLAG_DELETE_ON_CLOSE | FILE_FLAG_OPEN_REPARSE_POINT, nullptr)) != nullptr;
}

/// A virus scanner or an indexer holds a new file for a moment, without letting others rename or delete it.
template <class Call>
bool despite_scanners(const Call& call) {
  for (DWORD pause = 1;; pause *= 2) {
    if (call()) return true;
    if (GetLastError() != ERROR_SHARING_VIOLATION || pause > 512) return false;
    Sleep(pause);
  }
}

/// Replaces even an open file in one step. Only NTFS has this.
bool rename_as_posix_does(const fs::path& from, const fs::path& to) {
  constexpr auto kFileRenameInfoEx = static_cast<FILE_INFO_BY_HANDLE_CLASS>(22);
  constexpr DWORD kReplace = 1, kPosixSemantics = 2;
  const win::Handle file = win::open_existing(from, DELETE, FILE_FLAG_OPEN_REPARSE_POINT);
  if (!file) return false;
  const std::wstring name = win::long_path(to);
  std::vector<std::byte> storage(sizeof(FILE_RENAME_INFO) + name.size() * sizeof(wchar_t));
  auto* request = reinterpret_cast<FILE_RENAME_INFO*>(storage.data());
  request->Flags = kReplace | kPosixSemantics;
  request->FileNameLength = static_cast<DWORD>(name.size() * sizeof(wchar_t));
  std::memcpy(storage.data() + offsetof(FILE_RENAME_INFO, FileName), name.data(), request->FileNameLength);
  return SetFileInformationByHandle(file.get(), kFileRenameInfoEx, request, static_cast<DWORD>(storage.size())) != 0;
}

/// Elsewhere an open file keeps its name until it is closed, even once deleted. But it can be renamed.
std::optional<std::wstring> move_aside(const fs::path& path) {
  const std::optional<FileStatus> status = status_of(path);
  if (!status || status->type != fs::file_type::regular) return std::nullopt;
  const std::wstring aside =
      win::long_path(path.parent_path() / (L".removed-" + std::to_wstring(status->identity.second)));
  return MoveFileExW(win::long_path(path).c_str(), aside.c_str(), 0) != 0 ? std::optional(aside) : std::nullopt;
}

}  // namespace

int open_file(const fs::path& path, OpenMode mode) {
  const bool writes = mode == OpenMode::Append || mode == OpenMode::Private;
  const DWORD read_flags = mode == OpenMode::Positioned ? 0 : FILE_FLAG_SEQUENTIAL_SCAN;
  const std::wstring name = win::long_path(path);
  SECURITY_ATTRIBUTES* access = mode == OpenMode::Private ? win::private_access() : nullptr;
  HANDLE file = INVALID_HANDLE_VALUE;
  const bool opened = despite_scanners([&] {
    file =
        CreateFileW(name.c_str(), GENERIC_READ | (writes ? GENERIC_WRITE : 0), win::kShareAll, access,
                    writes ? OPEN_ALWAYS : OPEN_EXISTING, writes ? FILE_FLAG_OPEN_REPARSE_POINT : read_flags, nullptr);
    return file != INVALID_HANDLE_VALUE;
  });
  if (opened && writes && win::is_link(file)) {
    CloseHandle(file);
    SetLastError(ERROR_STOPPED_ON_SYMLINK);
    return -1;
  }
  if (opened) return HandleToLong(file);
  const DWORD cause = GetLastError();
  const DWORD attributes = GetFileAttributesW(name.c_str());
  const bool is_folder = attributes != INVALID_FILE_ATTRIBUTES && (attributes & FILE_ATTRIBUTE_DIRECTORY) != 0;
  SetLastError(is_folder ? ERROR_DIRECTORY_NOT_SUPPORTED : cause);
  return -1;
}

void close_file(int file) {
  if (file == -1) return;
  win::ReadHandle::close_all(file);
  CloseHandle(handle_of(file));
}

int standard_input() { return HandleToLong(GetStdHandle(STD_INPUT_HANDLE)); }

std::optional<FileStatus> status_of(int file) {
  constexpr int64_t kTicksPerSecond = 10'000'000, kSecondsBefore1970 = 11'644'473'600;
  if (GetFileType(handle_of(file)) != FILE_TYPE_DISK) return FileStatus{};
  BY_HANDLE_FILE_INFORMATION facts{};
  if (GetFileInformationByHandle(handle_of(file), &facts) == 0) return std::nullopt;
  const auto ticks =
      static_cast<int64_t>(join_halves(facts.ftLastWriteTime.dwHighDateTime, facts.ftLastWriteTime.dwLowDateTime));
  const bool is_folder = (facts.dwFileAttributes & FILE_ATTRIBUTE_DIRECTORY) != 0;
  return FileStatus{.type = is_folder ? fs::file_type::directory : fs::file_type::regular,
                    .size = join_halves(facts.nFileSizeHigh, facts.nFileSizeLow),
                    .links = facts.nNumberOfLinks,
                    .identity = {facts.dwVolumeSerialNumber, join_halves(facts.nFileIndexHigh, facts.nFileIndexLow)},
                    .modified = {ticks / kTicksPerSecond - kSecondsBefore1970, ticks % kTicksPerSecond * 100}};
}

std::optional<FileStatus> status_of(const fs::path& path) {
  const win::Handle file = win::open_existing(path, FILE_READ_ATTRIBUTES);
  return file ? status_of(HandleToLong(file.get())) : std::nullopt;
}

int64_t read_some(int file, std::span<std::byte> out) {
  if (file == standard_input() && win::is_console(handle_of(file))) return read_console(handle_of(file), out);
  DWORD count = 0;
  const BOOL succeeded = ReadFile(handle_of(file), out.data(), one_transfer(out.size()), &count, nullptr);
  return count_of_read(succeeded, count);
}

// With an offset, ReadFile also asks for a completion packet, which under Wine costs more than a small read.
int64_t read_at(int file, uint64_t offset, std::span<std::byte> out) {
  const win::ReadHandle handle(file);
  LARGE_INTEGER position{.QuadPart = static_cast<LONGLONG>(offset)};
  IO_STATUS_BLOCK result{};
  const NTSTATUS status = NtReadFile(handle.get(), nullptr, nullptr, nullptr, &result, out.data(),
                                     one_transfer(out.size()), &position, nullptr);
  if (NT_SUCCESS(status)) return static_cast<int64_t>(result.Information);
  SetLastError(RtlNtStatusToDosError(status));
  return count_of_read(FALSE, 0);
}

int64_t write_at(int file, uint64_t offset, std::span<const std::byte> bytes) {
  OVERLAPPED position{};
  position.Offset = static_cast<DWORD>(offset);
  position.OffsetHigh = static_cast<DWORD>(offset >> 32);
  DWORD count = 0;
  return WriteFile(handle_of(file), bytes.data(), one_transfer(bytes.size()), &count, &position) != 0 ? int64_t{count}
                                                                                                      : -1;
}

bool make_empty(int file) {
  FILE_END_OF_FILE_INFO end{};
  return SetFileInformationByHandle(handle_of(file), FileEndOfFileInfo, &end, sizeof end) != 0;
}

bool flush_to_disk(int file) { return FlushFileBuffers(handle_of(file)) != 0; }

std::optional<uint64_t> free_space(int /*file*/, const fs::path& path) {
  const std::wstring name = win::long_path(path);
  ULARGE_INTEGER available{};
  if (GetDiskFreeSpaceExW(name.substr(0, name.rfind(L'\\') + 1).c_str(), &available, nullptr, nullptr) == 0)
    return std::nullopt;
  return available.QuadPart;
}

bool try_lock(int file) {
  return win::lock_byte(handle_of(file), LOCKFILE_EXCLUSIVE_LOCK | LOCKFILE_FAIL_IMMEDIATELY) ||
         GetLastError() != ERROR_LOCK_VIOLATION;
}

void wait_for_lock(int file) { win::lock_byte(handle_of(file), LOCKFILE_EXCLUSIVE_LOCK); }

bool rename_file(const fs::path& from, const fs::path& to) {
  const std::wstring source = win::long_path(from), target = win::long_path(to);
  const auto move = [&] { return MoveFileExW(source.c_str(), target.c_str(), MOVEFILE_REPLACE_EXISTING) != 0; };
  if (despite_scanners(move)) return true;
  if (GetLastError() != ERROR_ACCESS_DENIED) return false;
  if (rename_as_posix_does(from, to)) return true;
  std::optional<std::wstring> aside;
  if (!despite_scanners([&] { return (aside = move_aside(to)).has_value(); })) return move();
  if (move()) {
    delete_name(*aside);
    return true;
  }
  const DWORD cause = GetLastError();
  MoveFileExW(aside->c_str(), target.c_str(), 0);
  SetLastError(cause);
  return false;
}

bool remove_file(const fs::path& path) {
  const std::wstring name = win::long_path(path);
  const std::wstring doomed = move_aside(path).value_or(name);
  if (despite_scanners([&] { return delete_name(doomed); })) return true;
  const DWORD cause = GetLastError();
  if (doomed != name) MoveFileExW(doomed.c_str(), name.c_str(), 0);
  SetLastError(cause);
  return false;
}

}  // namespace tandem::os

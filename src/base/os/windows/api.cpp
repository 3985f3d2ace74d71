#include "base/os/windows/api.h"

#include "base/os/file.h"

std::error_code tandem::last_os_error() { return win::error_from(GetLastError()); }

namespace tandem::win {

std::wstring to_utf16(std::string_view text) {
  std::wstring wide(text.size(), L'\0');
  const auto size = static_cast<int>(text.size());
  // NOLINTNEXTLINE(bugprone-suspicious-stringview-data-usage): its size follows it.
  wide.resize(static_cast<size_t>(MultiByteToWideChar(CP_UTF8, 0, text.data(), size, wide.data(), size)));
  return wide;
}

std::string to_utf8(std::wstring_view text) {
  std::string narrow(3 * text.size(), '\0');
  narrow.resize(
      static_cast<size_t>(WideCharToMultiByte(CP_UTF8, 0, text.data(), static_cast<int>(text.size()), narrow.data(),
                                              static_cast<int>(narrow.size()), nullptr, nullptr)));
  return narrow;
}

std::wstring long_path(const std::filesystem::path& path) {
  constexpr size_t kLongestPlain = MAX_PATH - 13;  // A folder must leave room for a short name.
  std::wstring full(GetFullPathNameW(path.c_str(), 0, nullptr, nullptr), L'\0');
  if (full.empty()) return path.native();
  full.resize(GetFullPathNameW(path.c_str(), static_cast<DWORD>(full.size()), full.data(), nullptr));
  if (full.size() <= kLongestPlain || full.starts_with(LR"(\\?\)") || full.starts_with(LR"(\\.\)")) return full;
  return full.starts_with(LR"(\\)") ? LR"(\\?\UNC)" + full.substr(1) : LR"(\\?\)" + full;
}

std::error_code error_from(DWORD code) {
  using enum std::errc;
  switch (code) {
    case ERROR_FILE_NOT_FOUND:
    case ERROR_PATH_NOT_FOUND:
    case ERROR_INVALID_DRIVE:
    case ERROR_DELETE_PENDING: return make_error_code(no_such_file_or_directory);
    case ERROR_DIRECTORY: return make_error_code(not_a_directory);
    case ERROR_DIRECTORY_NOT_SUPPORTED: return make_error_code(is_a_directory);
    case ERROR_ACCESS_DENIED: return make_error_code(permission_denied);
    case ERROR_FILE_EXISTS:
    case ERROR_ALREADY_EXISTS: return make_error_code(file_exists);
    case ERROR_DISK_FULL:
    case ERROR_HANDLE_DISK_FULL:
    case ERROR_DISK_QUOTA_EXCEEDED: return make_error_code(no_space_on_device);
    case ERROR_FILE_TOO_LARGE: return make_error_code(file_too_large);
    case ERROR_WRITE_PROTECT: return make_error_code(read_only_file_system);
    case ERROR_BROKEN_PIPE:
    case ERROR_NO_DATA: return make_error_code(broken_pipe);
    case ERROR_NOT_ENOUGH_MEMORY:
    case ERROR_COMMITMENT_LIMIT: return make_error_code(not_enough_memory);
    default: return {static_cast<int>(code), std::system_category()};
  }
}

Handle open_existing(const std::filesystem::path& path, DWORD access, DWORD flags) {
  return own(CreateFileW(long_path(path).c_str(), access, kShareAll, nullptr, OPEN_EXISTING,
                         FILE_FLAG_BACKUP_SEMANTICS | flags, nullptr));
}

bool lock_byte(HANDLE file, DWORD flags) {
  OVERLAPPED position{};
  position.OffsetHigh = 1U << 30;
  return LockFileEx(file, flags, 0, 1, 0, &position) != 0;
}

DWORD reparse_tag(HANDLE file) {
  FILE_ATTRIBUTE_TAG_INFO kind{};
  const bool has_tag = GetFileInformationByHandleEx(file, FileAttributeTagInfo, &kind, sizeof kind) != 0 &&
                       (kind.FileAttributes & FILE_ATTRIBUTE_REPARSE_POINT) != 0;
  return has_tag ? kind.ReparseTag : 0;
}

// OneDrive's files are reparse points too, but not ones that stand for another name.
bool is_link(HANDLE file) { return IsReparseTagNameSurrogate(reparse_tag(file)) != 0; }

bool is_console(HANDLE handle) {
  DWORD mode = 0;
  return GetConsoleMode(handle, &mode) != 0;
}

}  // namespace tandem::win

#pragma once

#include <filesystem>
#include <memory>
#include <string>
#include <string_view>
#include <system_error>

// winsock2.h must come first.
// clang-format off
#include <winsock2.h>
#include <windows.h>
// clang-format on

/// What this folder's sources share.
namespace tandem::win {

/// Ill-formed text becomes U+FFFD.
std::wstring to_utf16(std::string_view text);
std::string to_utf8(std::wstring_view text);

/// `path` as the system takes it, with the prefix that lifts the limit of 260 characters if it needs that.
std::wstring long_path(const std::filesystem::path& path);

/// The std::errc that means the same, if there is one, so that messages and remedies are those of other systems.
std::error_code error_from(DWORD code);

inline HANDLE handle_of(int descriptor) { return LongToHandle(descriptor); }

struct HandleCloser {
  void operator()(HANDLE handle) const { CloseHandle(handle); }
};
using Handle = std::unique_ptr<void, HandleCloser>;

/// Null for either of the values by which calls fail.
inline Handle own(HANDLE handle) { return Handle(handle == INVALID_HANDLE_VALUE ? nullptr : handle); }

constexpr DWORD kShareAll = FILE_SHARE_READ | FILE_SHARE_WRITE | FILE_SHARE_DELETE;

/// Opens a file or a folder that exists, without getting in the way of others.
Handle open_existing(const std::filesystem::path& path, DWORD access, DWORD flags = 0);

/// Locks or tests the byte that stands for a whole file. It lies past any end, since locks here bar reads and writes.
bool lock_byte(HANDLE file, DWORD flags);

/// The kind of special file that was opened with FILE_FLAG_OPEN_REPARSE_POINT, or 0 for an ordinary one.
DWORD reparse_tag(HANDLE file);
/// Whether what was opened with FILE_FLAG_OPEN_REPARSE_POINT is a symbolic link or a junction.
bool is_link(HANDLE file);

bool is_console(HANDLE handle);

/// A function that only some versions of Windows have, or null.
template <class Function>
Function* optional_function(const wchar_t* library, const char* name) {
  return reinterpret_cast<Function*>(reinterpret_cast<void (*)()>(GetProcAddress(GetModuleHandleW(library), name)));
}

}  // namespace tandem::win

#include "base/os/paths.h"

#include <algorithm>
#include <chrono>

#include "base/os/file.h"
#include "base/os/file_calls.h"
#include "base/os/process.h"
#include "base/os/windows/api.h"
#include "base/text.h"

namespace tandem {

namespace fs = std::filesystem;

std::optional<fs::path> home_folder() { return environment_variable("USERPROFILE"); }

std::optional<fs::path> user_cache_folder() {
  if (const auto folder = environment_variable("LOCALAPPDATA")) return *folder;
  if (const auto home = home_folder()) return *home / "AppData" / "Local";
  return std::nullopt;
}

bool is_possible_file_name(std::string_view name) {
  const auto is_forbidden = [](char byte) {
    return static_cast<uint8_t>(byte) < ' ' || std::string_view(R"(<>:"/\|?*)").find(byte) != std::string_view::npos;
  };
  if (name.empty() || name.ends_with('.') || name.ends_with(' ') || std::ranges::any_of(name, is_forbidden))
    return false;
  std::string stem = to_lower(name.substr(0, name.find('.')));
  stem.erase(stem.find_last_not_of(' ') + 1);
  if (stem.starts_with("com") || stem.starts_with("lpt"))
    return std::ranges::count(split("1 2 3 4 5 6 7 8 9 \u00B9 \u00B2 \u00B3", ' '), stem.substr(3)) == 0;
  return std::ranges::count(split("con prn aux nul conin$ conout$", ' '), stem) == 0;
}

bool is_network_path(const fs::path& path) {
  std::wstring start = path.native().substr(0, 4);
  std::ranges::replace(start, L'/', L'\\');
  return start.starts_with(LR"(\\)") || start == LR"(\??\)";
}

fs::path real_path(const fs::path& path, std::error_code& error) {
  const win::Handle file = win::open_existing(path, FILE_READ_ATTRIBUTES);
  error = file ? std::error_code() : last_os_error();
  if (error) return {};
  std::wstring name(GetFinalPathNameByHandleW(file.get(), nullptr, 0, 0), L'\0');
  name.resize(std::min<size_t>(name.size(),
                               GetFinalPathNameByHandleW(file.get(), name.data(), static_cast<DWORD>(name.size()), 0)));
  if (name.starts_with(LR"(\\?\UNC\)")) return name.replace(0, 7, 1, L'\\');
  // Some RAM disks cannot tell.
  return name.starts_with(LR"(\\?\)") ? fs::path(name.substr(4)) : fs::canonical(path, error);
}

std::error_code link_file(const fs::path& target, const fs::path& link) {
  constexpr DWORD kAllowUnprivileged = 2;
  const std::wstring name = win::long_path(link), existing = win::long_path(link.parent_path() / target);
  if (CreateHardLinkW(name.c_str(), existing.c_str(), nullptr) != 0) return {};
  const std::error_code error = last_os_error();
  if (error == std::errc::file_exists) return error;
  // Only a symbolic link reaches another drive, and Developer Mode lets anyone make one.
  const bool is_linked =
      CreateSymbolicLinkW(name.c_str(), existing.c_str(), kAllowUnprivileged) != 0 && os::status_of(link);
  return is_linked ? std::error_code() : error;
}

bool is_link(const fs::path& path) {
  const win::Handle file = win::open_existing(path, FILE_READ_ATTRIBUTES, FILE_FLAG_OPEN_REPARSE_POINT);
  return file && win::is_link(file.get());
}

bool is_socket_file(const fs::path& path) {
  const win::Handle file = win::open_existing(path, FILE_READ_ATTRIBUTES, FILE_FLAG_OPEN_REPARSE_POINT);
  return file && win::reparse_tag(file.get()) == IO_REPARSE_TAG_AF_UNIX;
}

fs::file_time_type modification_time(const fs::path& path, std::error_code& error) {
  const std::optional<os::FileStatus> status = os::status_of(path);
  error = status ? std::error_code() : last_os_error();
  if (!status) return fs::file_time_type::min();
  const auto [seconds, nanoseconds] = status->modified;
  return std::chrono::file_clock::from_sys(std::chrono::sys_seconds(std::chrono::seconds(seconds))) +
         std::chrono::nanoseconds(nanoseconds);
}

std::error_code set_modification_time(const fs::path& path, fs::file_time_type time) {
  using Ticks = std::chrono::duration<int64_t, std::ratio<1, 10'000'000>>;
  constexpr std::chrono::sys_days kEpoch = std::chrono::year(1601) / 1 / 1;
  FILE_BASIC_INFO times{};  // Zeros leave the others as they are.
  times.LastWriteTime.QuadPart = (std::chrono::ceil<Ticks>(std::chrono::file_clock::to_sys(time)) - kEpoch).count();
  const win::Handle file = win::open_existing(path, FILE_WRITE_ATTRIBUTES);
  const bool is_set = file && SetFileInformationByHandle(file.get(), FileBasicInfo, &times, sizeof times) != 0;
  return is_set ? std::error_code() : last_os_error();
}

}  // namespace tandem

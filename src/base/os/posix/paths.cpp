#include "base/os/paths.h"

#include "base/os/process.h"

namespace tandem {

namespace fs = std::filesystem;

std::optional<fs::path> home_folder() { return environment_variable("HOME"); }

std::optional<fs::path> user_cache_folder() {
  // The XDG specification says to ignore a relative path.
  if (const auto folder = environment_variable("XDG_CACHE_HOME"); folder && folder->starts_with('/')) return *folder;
  if (const auto home = home_folder()) return *home / ".cache";
  return std::nullopt;
}

bool is_possible_file_name(std::string_view name) {
  return !name.empty() && name != "." && name != ".." && name.find_first_of(std::string_view("/\0", 2)) == name.npos;
}

bool is_network_path(const fs::path& /*path*/) { return false; }

fs::path real_path(const fs::path& path, std::error_code& error) { return fs::canonical(path, error); }

std::error_code link_file(const fs::path& target, const fs::path& link) {
  std::error_code error;
  fs::create_symlink(target, link, error);
  return error;
}

bool is_link(const fs::path& path) {
  std::error_code ignored;
  return fs::is_symlink(path, ignored);
}

bool is_socket_file(const fs::path& path) {
  std::error_code ignored;
  return fs::is_socket(fs::symlink_status(path, ignored));
}

fs::file_time_type modification_time(const fs::path& path, std::error_code& error) {
  return fs::last_write_time(path, error);
}

std::error_code set_modification_time(const fs::path& path, fs::file_time_type time) {
  std::error_code error;
  fs::last_write_time(path, time, error);
  return error;
}

}  // namespace tandem

#include "base/os/paths.h"

#include "base/os/file.h"
#include "base/os/file_calls.h"
#include "base/os/platform.h"
#include "base/utf8.h"

namespace tandem {

std::filesystem::path path_in_url(std::string_view text) {
  if (!kIsWindows) return text;
  // A path cannot hold ill-formed text here.
  return valid_utf8(text.substr(text.size() > 2 && text[0] == '/' && text[2] == ':' ? 1 : 0));
}

uint64_t count_names(const std::filesystem::path& path) { return os::status_of(path).value_or(os::FileStatus{}).links; }

std::error_code replace_file(const std::filesystem::path& from, const std::filesystem::path& to) {
  return os::rename_file(from, to) ? std::error_code() : last_os_error();
}

std::error_code delete_file(const std::filesystem::path& path) {
  return os::remove_file(path) ? std::error_code() : last_os_error();
}

}  // namespace tandem

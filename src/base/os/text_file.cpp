#include "base/os/text_file.h"

#include <iconv.h>

#include "base/os/file.h"

namespace tandem {
namespace {

std::string utf16_to_utf8(std::string bytes, const std::filesystem::path& path) {
  std::string text(2 * bytes.size(), '\0');
  char* in = bytes.data();
  char* out = text.data();
  size_t unread = bytes.size();
  size_t room = text.size();
  if (iconv_t converter = iconv_open("UTF-8", "UTF-16"); reinterpret_cast<intptr_t>(converter) != -1) {
    iconv(converter, &in, &unread, &out, &room);
    iconv_close(converter);
  }
  if (unread > 0) fail("{} is marked as UTF-16, and cannot be read as that; save it as UTF-8", path.string());
  text.resize(text.size() - room);
  return text;
}

}  // namespace

std::string read_text_file(const std::filesystem::path& path, uint64_t limit) {
  std::string text = read_file(path, limit);
  if (text.starts_with("\xFF\xFE") || text.starts_with("\xFE\xFF")) text = utf16_to_utf8(std::move(text), path);
  if (text.find('\0') != std::string::npos)
    fail("{} holds NUL bytes, as UTF-16, UTF-32 and binary files do; save it as UTF-8 text", path.string());
  size_t kept = 0;
  for (size_t at = text.starts_with("\xEF\xBB\xBF") ? 3 : 0; at < text.size(); ++at) {
    if (text[at] == '\r' && text[at + 1] == '\n') continue;
    text[kept++] = text[at] == '\r' ? '\n' : text[at];
  }
  text.resize(kept);
  return text;
}

}  // namespace tandem

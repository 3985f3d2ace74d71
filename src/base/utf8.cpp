#include "base/utf8.h"

#include <algorithm>
#include <array>

#include <utf8proc.h>

namespace tandem {

Utf8Char decode_multibyte(std::string_view text) {
  int32_t code = 0;
  const auto length = utf8proc_iterate(reinterpret_cast<const uint8_t*>(text.data()), std::ssize(text), &code);
  return length > 0 ? Utf8Char{static_cast<char32_t>(code), static_cast<size_t>(length)} : Utf8Char{};
}

void append_utf8(std::string& text, char32_t code) {
  std::array<char, 4> bytes{};
  text.append(bytes.data(), utf8proc_encode_char(static_cast<int32_t>(code), reinterpret_cast<uint8_t*>(bytes.data())));
}

size_t utf8_complete_prefix(std::string_view text) {
  for (size_t tail = 1; tail <= std::min<size_t>(3, text.size()); ++tail) {
    const size_t start = text.size() - tail;
    if (static_cast<uint8_t>(text[start]) < 0x80) break;
    // If any bytes complete the tail, then either the lowest or the highest continuation byte does.
    for (const char filler : {'\x80', '\xBF'}) {
      std::array padded{filler, filler, filler, filler};
      text.copy(padded.data(), tail, start);
      if (utf8_length({padded.data(), padded.size()}) > tail) return start;
    }
  }
  return text.size();
}

std::string valid_utf8(std::string_view text) {
  std::string result;
  while (!text.empty()) {
    const size_t length = utf8_length(text);
    result += length > 0 ? text.substr(0, length) : "\uFFFD";
    text.remove_prefix(std::max<size_t>(length, 1));
  }
  return result;
}

}  // namespace tandem

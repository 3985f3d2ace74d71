#include "text/grammar/characters.h"

#include <algorithm>
#include <charconv>
#include <memory>

#include "base/error.h"
#include "base/text.h"

namespace tandem::grammar {

CharSet::CharSet(std::vector<CharRange> ranges) {
  std::sort(ranges.begin(), ranges.end());
  for (const CharRange plane : {CharRange{0, kFirstSurrogate - 1}, CharRange{kLastSurrogate + 1, kLastChar}}) {
    for (const CharRange range : ranges) {
      const CharRange part = overlap(range, plane);
      if (part.empty()) continue;
      if (!ranges_.empty() && part.first <= ranges_.back().last + 1) {
        ranges_.back().last = std::max(ranges_.back().last, part.last);
      } else {
        ranges_.push_back(part);
      }
    }
  }
}

CharSet CharSet::complement() const {
  std::vector<CharRange> gaps;
  char32_t next = 0;
  for (const CharRange range : ranges_) {
    if (range.first > next) gaps.push_back({next, range.first - 1});
    next = range.last + 1;
  }
  gaps.push_back({next, kLastChar});
  return CharSet(std::move(gaps));
}

bool CharSet::contains(char32_t c) const {
  const auto found = std::partition_point(ranges_.begin(), ranges_.end(), [c](CharRange r) { return r.last < c; });
  return found != ranges_.end() && found->contains(c);
}

bool is_utf8(std::string_view text) {
  while (!text.empty()) {
    const size_t length = utf8_length(text);
    if (length == 0) return false;
    text.remove_prefix(length);
  }
  return true;
}

char32_t take_char(std::string_view& text) {
  const size_t length = utf8_length(text);
  TANDEM_CHECK(length > 0);
  char32_t c = static_cast<uint8_t>(text[0]) & (length == 1 ? 0x7F : 0x7F >> length);
  for (size_t i = 1; i < length; ++i) c = c << 6 | (static_cast<uint8_t>(text[i]) & 0x3F);
  text.remove_prefix(length);
  return c;
}

std::optional<char32_t> take_hex(std::string_view& text, size_t count) {
  if (text.size() < count) return std::nullopt;
  uint32_t value = 0;
  const char* first = std::to_address(text.begin());
  const auto [end, error] = std::from_chars(first, first + count, value, 16);
  if (error != std::errc() || end != first + count) return std::nullopt;
  text.remove_prefix(count);
  return value;
}

void append_char(std::string& text, char32_t c) {
  constexpr uint8_t kLeads[] = {0, 0xC0, 0xE0, 0xF0};
  const int rest = c < 0x80 ? 0 : c < 0x800 ? 1 : c < kFirstAstral ? 2 : 3;
  text += static_cast<char>(kLeads[rest] | c >> (6 * rest));
  for (int i = rest - 1; i >= 0; --i) text += static_cast<char>(0x80 | (c >> (6 * i) & 0x3F));
}

}  // namespace tandem::grammar

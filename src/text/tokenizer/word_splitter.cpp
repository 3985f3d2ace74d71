#include "text/tokenizer/word_splitter.h"

#include <algorithm>
#include <cstdint>

#include "text/tokenizer/unicode.h"

namespace tandem::tokenizer {
namespace {

using enum CharClass;

constexpr std::string_view kLineBreaks = "\r\n";

struct Scanner {
  std::string_view text;
  Pattern pattern;

  Character at(size_t offset) const {
    Character character = first_character(text.substr(offset));
    if (character.type == Mark) character.type = pattern == Pattern::Qwen35 ? Letter : Other;
    return character;
  }

  bool is(size_t offset, CharClass type) const { return offset < text.size() && at(offset).type == type; }

  /// The end of the run of `type`, of at most `limit` characters, that starts at `offset`.
  size_t skip(size_t offset, CharClass type, size_t limit = SIZE_MAX) const {
    for (; offset < text.size() && limit > 0; --limit) {
      const Character character = at(offset);
      if (character.type != type) break;
      offset += character.length;
    }
    return offset;
  }

  /// 0 unless the text starts with an English contraction.
  size_t contraction(bool any_case) const {
    if (text[0] != '\'') return 0;
    if (any_case && text.starts_with("'ſ")) return 3;  // The long s folds to s.
    const auto same = [&](char byte, char lower) { return byte == lower || (any_case && byte == lower - 'a' + 'A'); };
    for (const std::string_view ending : {"s", "t", "re", "ve", "m", "ll", "d"}) {
      if (std::ranges::equal(text.substr(1, ending.size()), ending, same)) return 1 + ending.size();
    }
    return 0;
  }

  /// \s+(?!\S)|\s+ on white space that stops at `end`: the last of several is left for the next word.
  size_t spaces_before_word(size_t end) const {
    if (end == text.size()) return end;
    size_t last = end - 1;
    while ((static_cast<uint8_t>(text[last]) & 0xC0U) == 0x80) --last;
    return last > 0 ? last : end;
  }

  size_t gpt2_word() const {
    if (const size_t length = contraction(false)) return length;
    const bool lone_digits = pattern == Pattern::Smollm;
    if (lone_digits && is(0, Number)) return at(0).length;
    const size_t start = text[0] == ' ' && text.size() > 1 ? 1 : 0;
    const CharClass type = at(start).type;
    if (type != Space && !(lone_digits && type == Number)) return skip(start, type);
    const size_t end = skip(0, Space);
    return lone_digits && is(end, Number) ? end : spaces_before_word(end);
  }

  size_t qwen_word() const {
    if (const size_t length = contraction(true)) return length;
    const Character first = at(0);
    if (first.type == Letter) return skip(first.length, Letter);
    if (first.type == Number) return skip(0, Number, pattern == Pattern::Llama3 ? 3 : 1);
    if (text[0] != '\r' && text[0] != '\n' && is(first.length, Letter)) return skip(first.length, Letter);
    if (first.type == Other || (text[0] == ' ' && is(1, Other))) {
      return std::min(text.find_first_not_of(kLineBreaks, skip(first.length, Other)), text.size());
    }
    const size_t end = skip(0, Space);
    const size_t last_break = text.find_last_of(kLineBreaks, end - 1);
    return last_break != std::string_view::npos ? last_break + 1 : spaces_before_word(end);
  }
};

}  // namespace

size_t first_word_length(std::string_view text, Pattern pattern) {
  const Scanner scanner{text, pattern};
  return pattern == Pattern::Gpt2 || pattern == Pattern::Smollm ? scanner.gpt2_word() : scanner.qwen_word();
}

}  // namespace tandem::tokenizer

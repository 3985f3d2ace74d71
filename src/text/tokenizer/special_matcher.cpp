#include "text/tokenizer/special_matcher.h"

#include <algorithm>
#include <span>
#include <utility>

namespace tandem::tokenizer {

SpecialMatcher::SpecialMatcher(const Vocabulary& vocabulary) : vocabulary_(vocabulary) {
  for (Token token = 0; token < vocabulary.size(); ++token) {
    const bool special = vocabulary.is_control(token) || vocabulary.type(token) == TokenType::UserDefined;
    if (!special || vocabulary.spelling(token).empty()) continue;
    sorted_.push_back(token);
    first_bytes_.set(static_cast<uint8_t>(vocabulary.spelling(token).front()));
  }
  std::ranges::sort(sorted_, {}, [&](Token token) { return std::pair(vocabulary.spelling(token), token); });
}

Token SpecialMatcher::match(std::string_view text, size_t control_room) const {
  Token longest = kNoToken;
  std::span<const Token> possible = sorted_;
  for (size_t depth = 0; depth < text.size(); ++depth) {
    possible = std::ranges::equal_range(possible, int{static_cast<uint8_t>(text[depth])}, {}, [&](Token token) {
      const std::string_view spelling = vocabulary_.spelling(token);
      return depth < spelling.size() ? static_cast<uint8_t>(spelling[depth]) : -1;
    });
    if (possible.empty()) break;
    const Token shortest = possible.front();
    const bool allowed = depth < control_room || !vocabulary_.is_control(shortest);
    if (allowed && vocabulary_.spelling(shortest).size() == depth + 1) longest = shortest;
  }
  return longest;
}

}  // namespace tandem::tokenizer

#pragma once

#include <algorithm>
#include <cmath>
#include <optional>
#include <random>
#include <string>
#include <vector>

#include "base/error.h"
#include "text/grammar/matcher.h"

namespace tandem::grammar::test {

constexpr Token kEnd = 256;
constexpr Token kControl = 257;
constexpr Token kThink = 258;
constexpr Token kEndThink = 259;

/// Each byte under its own value, then tags, and pieces that cross the borders of characters and of JSON tokens.
inline const Vocabulary& small_vocabulary() {
  static const Vocabulary vocabulary = [] {
    std::vector<std::string> pieces(256);
    for (size_t byte = 0; byte < pieces.size(); ++byte) pieces[byte] = static_cast<char>(byte);
    pieces.insert(pieces.end(), {"<|end|>",
                                 "",
                                 "<think>",
                                 "</think>",
                                 "<tool_call>",
                                 "</tool_call>",
                                 "\n</parameter>\n",
                                 "</parameter>",
                                 "</function>",
                                 "<tool_call>\n<function=",
                                 "<parameter=",
                                 "{\"",
                                 "\":",
                                 "\": \"",
                                 "\",",
                                 "\"}",
                                 "}\n",
                                 "],",
                                 "a\":",
                                 "a\":1,\"a\"",
                                 "\"a\"",
                                 "ab",
                                 "ab",
                                 "00",
                                 "99",
                                 "true",
                                 "null",
                                 "  ",
                                 "\\n",
                                 "\\u",
                                 "\\ud83d",
                                 "é",
                                 "日本",
                                 "🚀",
                                 "\xF0\x9F",
                                 "\x9A\x80",
                                 "\x80\"",
                                 "a\xE6"});
    return Vocabulary(std::move(pieces), {kEnd});
  }();
  return vocabulary;
}

inline std::vector<Token> allowed_tokens(Matcher& matcher) {
  std::vector<float> logits(small_vocabulary().size());
  matcher.mask(logits);
  std::vector<Token> allowed;
  for (size_t token = 0; token < logits.size(); ++token) {
    if (!std::isinf(logits[token])) allowed.push_back(static_cast<Token>(token));
  }
  return allowed;
}

/// Picks tokens under the mask until it picks the end, and gives up after `limit`. It leans towards tokens that close
/// something. That allows() agrees with the mask is checked on the way.
inline std::optional<std::string> random_walk(const Grammar& grammar, std::mt19937& random, size_t limit = 2000) {
  const Vocabulary& vocabulary = small_vocabulary();
  Matcher matcher(grammar, vocabulary);
  std::string text;
  for (size_t step = 0; step < limit; ++step) {
    const std::vector<Token> allowed = allowed_tokens(matcher);
    const auto probe = static_cast<Token>(random() % vocabulary.size());
    TANDEM_CHECK(matcher.allows(probe) == std::binary_search(allowed.begin(), allowed.end(), probe));

    std::vector<Token> closers;
    for (const Token token : allowed) {
      const std::string_view piece = vocabulary.piece(token);
      if (token == kEnd || piece == "\"" || piece == "]" || piece == "}" || piece == "," || piece == ">" ||
          piece.starts_with("\n</") || piece == "</function>") {
        closers.push_back(token);
      }
    }
    const std::vector<Token>& pool = !closers.empty() && random() % 4 == 0 ? closers : allowed;
    const Token token = pool[random() % pool.size()];
    matcher.accept(token);
    if (token == kEnd) return text;
    text += vocabulary.piece(token);
  }
  return std::nullopt;
}

inline bool starts(const Grammar& grammar, std::string_view text) {
  return Matcher(grammar, small_vocabulary()).accept_text(text);
}

inline bool matches(const Grammar& grammar, std::string_view text) {
  Matcher matcher(grammar, small_vocabulary());
  return matcher.accept_text(text) && matcher.is_complete();
}

}  // namespace tandem::grammar::test

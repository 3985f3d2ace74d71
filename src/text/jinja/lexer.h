#pragma once

#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

namespace tandem::jinja {

enum class LexemeKind { Text, OutputBegin, OutputEnd, TagBegin, TagEnd, Name, Symbol, String, Integer, Float, End };

struct Lexeme {
  LexemeKind kind = LexemeKind::End;
  std::string text;  ///< A string's escapes are resolved.
  size_t line = 0;
};

/// Applies white space control, with trim_blocks and lstrip_blocks on, and drops comments. The last token is End.
std::vector<Lexeme> tokenize(std::string_view source);

/// Throws the Error for a fault in the template's text.
[[noreturn]] void fail_with_syntax(size_t line, std::string_view cause);

}  // namespace tandem::jinja

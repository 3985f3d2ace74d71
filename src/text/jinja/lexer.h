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

/// Splits a template into lexemes, ending with End. Drops comments, and applies trim_blocks and lstrip_blocks.
std::vector<Lexeme> tokenize(std::string_view source);

/// Throws the Error for a syntax error in the template.
[[noreturn]] void fail_with_syntax(size_t line, std::string_view cause);

}  // namespace tandem::jinja

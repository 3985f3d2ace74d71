#pragma once

#include <cstddef>
#include <string_view>

namespace tandem::tokenizer {

/// The regular expressions that cut a text into words, beyond which no merge reaches.
enum class Pattern {
  /// 's|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+
  Gpt2,
  /// Each \p{N} alone, and Gpt2 on each stretch between them.
  Smollm,
  /// (?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+
  Qwen2,
  /// Qwen2, with \p{M} counted as letters.
  Qwen35,
  /// Qwen2, with \p{N}{1,3}.
  Llama3,
};

/// The length of the first word of a text that is not empty.
///
/// The patterns are written out as code rather than given to a regex engine. That takes linear time on any input, has
/// no stack or match limit to run into, and accepts invalid UTF-8.
size_t first_word_length(std::string_view text, Pattern pattern);

}  // namespace tandem::tokenizer

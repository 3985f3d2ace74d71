#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <vector>

namespace tandem::convert {

/// GGUF's token types, which are also SentencePiece's.
enum class TokenType : int32_t { Normal = 1, Unknown = 2, Control = 3, UserDefined = 4, Unused = 5, Byte = 6 };

struct Piece {
  std::string text;
  float score = 0;
  TokenType type = TokenType::Normal;
};

/// The pieces of a SentencePiece tokenizer.model, in the order of their ids.
std::vector<Piece> read_sentencepiece_model(const std::filesystem::path& path);

}  // namespace tandem::convert

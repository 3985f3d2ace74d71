#pragma once

#include <string>
#include <utility>
#include <vector>

#include <fmt/format.h>

#include "text/tokenizer/tokenizer.h"

namespace tandem::test {

using Strings = std::vector<std::string>;

enum TokenKind { Normal = 1, Unknown, Control, UserDefined, Unused, Byte };

/// A small vocabulary under construction.
struct Draft {
  formats::Metadata keys{"tiny.gguf"};
  Strings tokens;
  std::vector<int32_t> types;
  std::vector<float> scores;

  Token add(std::string spelling, TokenKind kind = Normal, float score = 0) {
    tokens.push_back(std::move(spelling));
    types.push_back(kind);
    scores.push_back(score);
    return static_cast<Token>(tokens.size() - 1);
  }

  tokenizer::Tokenizer build() {
    keys.set("tokenizer.ggml.tokens", tokens);
    keys.set("tokenizer.ggml.token_type", types);
    keys.set("tokenizer.ggml.scores", scores);
    return tokenizer::Tokenizer(keys);
  }
};

/// Tokens 0 to 255 are the bytes, and the results of `merges` follow.
inline Draft bpe_draft(const std::string& pretokenizer, const Strings& merges = {}) {
  Draft draft;
  draft.keys.set("tokenizer.ggml.model", std::string("gpt2"));
  if (!pretokenizer.empty()) draft.keys.set("tokenizer.ggml.pre", pretokenizer);
  draft.keys.set("tokenizer.ggml.merges", merges);
  for (int byte = 0; byte < 256; ++byte) {
    const int code = byte <= 32 ? byte + 256 : byte >= 127 && byte <= 160 ? byte + 162 : byte == 173 ? 323 : byte;
    draft.add(code < 128 ? std::string{static_cast<char>(code)}
                         : std::string{static_cast<char>(0xC0 + code / 64), static_cast<char>(0x80 + code % 64)});
  }
  for (std::string merge : merges) draft.add(merge.erase(merge.find(' '), 1));
  return draft;
}

/// <unk>, <s> and </s>, the bytes if wanted, and then `pieces` with falling scores.
inline Draft sentencepiece_draft(const Strings& pieces, bool with_bytes = true) {
  Draft draft;
  draft.keys.set("tokenizer.ggml.model", std::string("llama"));
  draft.add("<unk>", Unknown);
  draft.add("<s>", Control);
  draft.add("</s>", Control);
  for (int byte = 0; with_bytes && byte < 256; ++byte) draft.add(fmt::format("<0x{:02X}>", byte), Byte);
  float score = 2;
  for (const std::string& piece : pieces) draft.add(piece, Normal, score -= 1);
  return draft;
}

/// The pieces of the encoded `text` with a bar between them, and control tokens in braces.
inline std::string pieces(const tokenizer::Tokenizer& tokenizer, std::string_view text,
                          tokenizer::EncodeOptions options = {.add_special = false}) {
  std::string result;
  for (const Token token : tokenizer.encode(text, options)) {
    if (!result.empty()) result += '|';
    const std::string_view piece = tokenizer.piece(token, true);
    result += tokenizer.is_control(token) ? fmt::format("{{{}}}", piece) : std::string(piece);
  }
  return result;
}

}  // namespace tandem::test

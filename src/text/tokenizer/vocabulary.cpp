#include "text/tokenizer/vocabulary.h"

#include <bit>
#include <limits>

#include <fmt/format.h>

namespace tandem::tokenizer {
namespace {

constexpr std::string_view kTokensKey = "tokenizer.ggml.tokens";
constexpr std::string_view kTypesKey = "tokenizer.ggml.token_type";

std::vector<TokenType> read_types(const formats::Metadata& metadata, size_t count) {
  std::vector<TokenType> types(count, TokenType::Normal);
  const auto numbers = metadata.integers(kTypesKey);
  if (!numbers) return types;
  require_entry_per_token(metadata, kTypesKey, numbers->size(), count);
  for (size_t token = 0; token < count; ++token) {
    const int64_t number = (*numbers)[token];
    if (number < 0 || number > static_cast<int64_t>(TokenType::Byte)) {
      metadata.reject(kTypesKey, fmt::format("gives token {} the unknown type {}", token, number));
    }
    if (number != 0) types[token] = static_cast<TokenType>(number);  // 0 is "undefined".
  }
  return types;
}

}  // namespace

void require_entry_per_token(const formats::Metadata& metadata, std::string_view key, size_t length, size_t tokens) {
  if (length < tokens) metadata.reject(key, fmt::format("has {} entries for {} tokens", length, tokens));
}

Vocabulary::Vocabulary(const formats::Metadata& metadata) {
  const auto* tokens = metadata.strings(kTokensKey);
  if (tokens == nullptr) metadata.reject(kTokensKey, "is missing");
  if (tokens->empty()) metadata.reject(kTokensKey, "is empty");
  if (tokens->size() > std::numeric_limits<Token>::max()) metadata.reject(kTokensKey, "has too many entries");
  types_ = read_types(metadata, tokens->size());

  index_.assign(std::bit_ceil(2 * tokens->size()), kNoToken);
  for (Token token = 0; token < size(); ++token) {
    spellings_.push_back((*tokens)[token]);
    if (spelling(token).empty()) continue;
    Token& entry = index_[slot_of(spelling(token))];
    if (entry == kNoToken || (type(entry) != TokenType::Normal && type(token) == TokenType::Normal)) entry = token;
  }
}

Token Vocabulary::find_text(std::string_view spelling) const {
  const Token token = find(spelling);
  return token != kNoToken && is_text(token) ? token : kNoToken;
}

size_t Vocabulary::slot_of(std::string_view spelling) const {
  const size_t mask = index_.size() - 1;
  size_t slot = std::hash<std::string_view>()(spelling) & mask;
  while (index_[slot] != kNoToken && spellings_[index_[slot]] != spelling) slot = (slot + 1) & mask;
  return slot;
}

}  // namespace tandem::tokenizer

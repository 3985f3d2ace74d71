#include "text/grammar/vocabulary.h"

#include <algorithm>
#include <tuple>

#include "base/error.h"
#include "text/grammar/characters.h"

namespace tandem::grammar {
namespace {

constexpr size_t kMaxPieceBytes = 1 << 20;

}  // namespace

Vocabulary::Vocabulary(std::vector<std::string> pieces, std::vector<Token> end_tokens)
    : pieces_(std::move(pieces)), end_tokens_(std::move(end_tokens)) {
  for (const Token token : end_tokens_) {
    if (static_cast<size_t>(token) >= size()) {
      fail("the end token {} is outside the vocabulary of {} tokens; convert the model again", token, size());
    }
    pieces_[token].clear();
  }
  for (size_t token = 0; token < size(); ++token) {
    const std::string& text = pieces_[token];
    if (text.size() > kMaxPieceBytes) fail("token {} has {} bytes; convert the model again", token, text.size());
    (text.empty() ? textless_ : sorted_).push_back(static_cast<Token>(token));
    whole_text_.push_back(!text.empty() && is_utf8(text));
    longest_piece_ = std::max(longest_piece_, text.size());
  }
  std::sort(sorted_.begin(), sorted_.end(),
            [&](Token a, Token b) { return std::tie(pieces_[a], a) < std::tie(pieces_[b], b); });
  build_trie();
}

void Vocabulary::build_trie() {
  std::vector<size_t> path;
  const auto leave_to = [&](size_t depth) {
    for (; path.size() > depth; path.pop_back()) nodes_[path.back()].subtree_end = static_cast<uint32_t>(nodes_.size());
  };
  for (uint32_t rank = 0; rank < sorted_.size(); ++rank) {
    const std::string& text = pieces_[sorted_[rank]];
    uint32_t depth = 0;
    while (depth < std::min(path.size(), text.size()) &&
           nodes_[path[depth]].byte == static_cast<uint8_t>(text[depth])) {
      ++depth;
    }
    leave_to(depth);
    for (; depth < text.size(); ++depth) {
      path.push_back(nodes_.size());
      nodes_.push_back({static_cast<uint8_t>(text[depth]), depth, 0});
      first_token_.push_back(rank);
    }
  }
  leave_to(0);
  first_token_.push_back(static_cast<uint32_t>(sorted_.size()));
}

std::string_view Vocabulary::piece(Token token) const {
  return static_cast<size_t>(token) < size() ? pieces_[token] : std::string_view();
}

bool Vocabulary::is_end(Token token) const {
  return std::find(end_tokens_.begin(), end_tokens_.end(), token) != end_tokens_.end();
}

std::optional<Token> Vocabulary::find(std::string_view piece) const {
  const auto found = std::partition_point(sorted_.begin(), sorted_.end(), [&](Token t) { return pieces_[t] < piece; });
  if (found == sorted_.end() || pieces_[*found] != piece) return std::nullopt;
  return *found;
}

std::span<const Token> Vocabulary::tokens_under(size_t node) const {
  return {sorted_.data() + first_token_[node], sorted_.data() + first_token_[nodes_[node].subtree_end]};
}

}  // namespace tandem::grammar

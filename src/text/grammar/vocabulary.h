#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/token.h"

namespace tandem::grammar {

/// A model's tokens as a trie. Build it once; it is safe to share between threads.
class Vocabulary {
 public:
  /// A node of the trie. Nodes lie in pre-order, so a walk is one pass that jumps over refused subtrees.
  struct Node {
    uint32_t byte : 8;
    uint32_t depth : 24;  ///< The number of bytes before this one.
    uint32_t subtree_end;
  };

  /// `pieces` holds the bytes of each token by id. An empty one is never allowed, unless it is among `end_tokens`.
  Vocabulary(std::vector<std::string> pieces, std::vector<Token> end_tokens);

  size_t size() const { return pieces_.size(); }

  /// A token's bytes. Empty for an end token, and for an id outside the vocabulary.
  std::string_view piece(Token token) const;
  bool is_end(Token token) const;

  /// Whether the piece is made of whole UTF-8 characters. `token` must be in the vocabulary.
  bool is_whole_text(Token token) const { return whole_text_[token]; }

  std::optional<Token> find(std::string_view piece) const;

  std::span<const Node> nodes() const { return nodes_; }
  size_t longest_piece() const { return longest_piece_; }

  /// The tokens whose pieces pass through `node`.
  std::span<const Token> tokens_under(size_t node) const;

  /// The tokens that the trie leaves out: end tokens and empty ones.
  std::span<const Token> textless_tokens() const { return textless_; }

 private:
  void build_trie();

  std::vector<std::string> pieces_;
  std::vector<Token> end_tokens_;
  std::vector<bool> whole_text_;
  std::vector<Token> textless_;
  std::vector<Token> sorted_;  ///< By piece.
  std::vector<Node> nodes_;
  std::vector<uint32_t> first_token_;  ///< For each node, and one more: an index into `sorted_`.
  size_t longest_piece_ = 0;
};

}  // namespace tandem::grammar

#pragma once

#include <functional>
#include <map>

#include "engine/speculation/draft_tree.h"
#include "engine/speculation/settings.h"

namespace tandem::speculation {

/// Lookahead decoding (Fu, Bailis, Stoica and Zhang, 2024). A window runs Jacobi iterations on the positions ahead.
/// Each column's last iterations form an n-gram for a pool, from which later steps take their draft tokens.
///
/// In the tree the window is a comb: the columns' oldest tokens are its spine, and the rest of each column a tooth.
class Lookahead {
 public:
  /// Seeds the window with evenly spaced runs of `tokens`.
  Lookahead(const LookaheadShape& shape, std::span<const Token> tokens);

  void propose(size_t longest, DraftTree& tree);

  /// The most rows that a window of `columns` adds to a step.
  static size_t window_rows(const LookaheadShape& shape, size_t columns) { return columns * (shape.length - 1) - 1; }
  void add_window(size_t columns, DraftTree& tree);
  /// Advances the window after a step. `likeliest_after` returns the top token for a row of the span.
  void iterate(const DraftTree& tree, const std::function<Token(size_t)>& likeliest_after);

 private:
  using Gram = std::vector<Token>;  ///< An n-gram without its first token.

  void remember(Token first, const Gram& gram);

  LookaheadShape shape_;
  std::vector<Gram> columns_;
  std::vector<DraftTree::Node> tips_;        ///< The last node of each column in this step.
  std::map<Token, std::vector<Gram>> pool_;  ///< By first token, newest first.
  size_t pooled_ = 0;
  AcceptanceRate newest_{0.25}, older_{0.08}, continuation_{0.35};
};

}  // namespace tandem::speculation

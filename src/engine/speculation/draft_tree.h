#pragma once

#include <optional>
#include <span>
#include <vector>

#include "compute/ops/batch.h"
#include "engine/speculation/acceptance_rate.h"

namespace tandem::speculation {

/// What may follow a sequence's last token, which is the root. Sources that agree share nodes.
class DraftTree {
 public:
  using Node = size_t;
  static constexpr Node kRoot = 0;

  struct Entry {
    Token token;
    Node parent;
    double probability = 0;  ///< That the whole path is right. 0 for a node that nobody guessed.
    bool is_chosen = false;  ///< For the step.
    bool is_draft = false;   ///< Chosen as a guess, and not only for its logits.
    uint32_t row = 0;        ///< Within the span, after lay_out().
  };

  void reset(Token root);

  size_t size() const { return entries_.size(); }
  const Entry& operator[](Node node) const { return entries_[node]; }
  std::optional<Node> child(Node parent, Token token) const;
  /// With the root.
  size_t chosen() const { return chosen_; }

  /// `kind` gives the odds after the parent, and must last until score().
  Node propose(Node parent, Token token, AcceptanceRate& rate);
  /// Has a further kind scored on a guess.
  void attribute(Node node, AcceptanceRate& rate) { proposals_.push_back({node, &rate}); }
  /// The parent must have been chosen.
  void choose(Node node);
  /// Chooses a node for its logits.
  Node explore(Node parent, Token token);
  void choose_nothing();

  /// Adds the chosen nodes in pre-order. The likeliest path comes first, since it then needs no KV moved.
  void lay_out(std::vector<ops::Row>& rows);

  /// Tells each kind how its guesses fared against what followed the root. Those that were not chosen count too, so
  /// a source that is not being verified costs nothing to measure.
  void score(std::span<const Token> followed);

 private:
  struct Proposal {
    Node node;
    AcceptanceRate* rate;
  };

  Node find_or_add(Node parent, Token token);
  void lay_out(Node node, size_t first_row, std::vector<ops::Row>& rows);

  std::vector<Entry> entries_;
  std::vector<Proposal> proposals_;
  size_t chosen_ = 0;
};

}  // namespace tandem::speculation

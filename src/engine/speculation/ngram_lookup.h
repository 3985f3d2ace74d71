#pragma once

#include <array>

#include "engine/speculation/draft_tree.h"

namespace tandem::speculation {

/// Guesses that a text goes on as it did where its last tokens came before.
class NgramLookup {
 public:
  /// `tokens` may only grow between calls. Guesses stop once their odds fall below `least_odds`.
  void propose(std::span<const Token> tokens, size_t most, double least_probability, DraftTree& tree);

 private:
  /// The places that follow each n-gram of one length, as hash chains from the latest.
  struct Index {
    size_t length;
    std::vector<uint32_t> latest, earlier;

    uint32_t& head(std::span<const Token> before);
  };

  struct Match {
    size_t next = 0;  ///< The place of the token to guess.
    size_t length = 0;
    bool resumes = false;  ///< It is at or just after the place where the last copy broke off.
  };

  Match find(std::span<const Token> tokens);
  AcceptanceRate& rate_for(size_t length, bool resumes);

  std::array<Index, 3> indices_{{{8}, {3}, {1}}};
  size_t copied_ = 0, copy_ = 0;  ///< The text agreed with an earlier stretch up to these two places.
  std::array<AcceptanceRate, 8> fresh_rates_{0.12, 0.25, 0.38, 0.5, 0.6, 0.72, 0.82, 0.9};
  std::array<AcceptanceRate, 8> resumed_rates_{0.4, 0.6, 0.7, 0.8, 0.85, 0.9, 0.93, 0.96};
};

}  // namespace tandem::speculation

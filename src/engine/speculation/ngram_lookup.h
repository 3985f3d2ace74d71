#pragma once

#include <array>

#include "engine/speculation/draft_tree.h"

namespace tandem::speculation {

/// Prompt lookup: finds an earlier occurrence of a sequence's last tokens, and drafts what followed it.
class NgramLookup {
 public:
  /// Adds up to `most` draft tokens, stopping below `least_probability`. `tokens` may only grow between calls.
  void propose(std::span<const Token> tokens, size_t most, double least_probability, DraftTree& tree);

 private:
  /// The positions that follow each n-gram of one length, as hash chains that start at the latest.
  struct Index {
    size_t length;
    std::vector<uint32_t> latest, earlier;

    uint32_t& head(std::span<const Token> before);
  };

  struct Match {
    size_t next = 0;  ///< The position of the first token to draft.
    size_t length = 0;
    bool resumes = false;  ///< The match is at or just after the point where the last copy broke off.
  };

  Match find(std::span<const Token> tokens);
  AcceptanceRate& rate_for(size_t length, bool resumes);

  std::array<Index, 3> indices_{{{8}, {3}, {1}}};
  size_t copied_ = 0, copy_ = 0;  ///< Where the last copy broke off: in its source, and in the copy.
  std::array<AcceptanceRate, 8> fresh_rates_{0.12, 0.25, 0.38, 0.5, 0.6, 0.72, 0.82, 0.9};
  std::array<AcceptanceRate, 8> resumed_rates_{0.4, 0.6, 0.7, 0.8, 0.85, 0.9, 0.93, 0.96};
};

}  // namespace tandem::speculation

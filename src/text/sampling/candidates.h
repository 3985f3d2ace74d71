#pragma once

#include <cstddef>
#include <limits>
#include <span>
#include <vector>

#include "base/token.h"

namespace tandem::sampling {

inline constexpr float kBanned = -std::numeric_limits<float>::infinity();

/// Throws an Error if a logit is NaN or plus infinity, which only a broken computation gives.
void require_usable(std::span<const float> logits);

struct Candidate {
  Token token;
  float logit;
  float score;   ///< What the current filter ranks by: higher is better, and the lower id wins a tie.
  float weight;  ///< Proportional to the probability.
};

/// The tokens that the filters have kept so far, in order of id. Filters select rather than sort, so each is linear,
/// and each keeps at least one token. The buffers are reused from one assign() to the next.
class Candidates {
 public:
  /// Top-k: resets the list to the best `count` tokens that are not banned, which may be none.
  void assign(std::span<const float> logits, size_t count);

  /// Typical sampling: keeps the tokens whose surprise is nearest the entropy, until they hold more than `mass`.
  void keep_typical(float mass);

  /// Top-p and min-p: keeps the likeliest tokens until they hold `top_p`, less those under `min_p` times the best.
  void keep_likely(float top_p, float min_p);

  Token best() const;

  /// The token at `quantile`, in [0, 1), of the distribution at a positive `temperature`.
  Token draw(float temperature, double quantile);

  std::span<const Candidate> items() const { return items_; }

 private:
  const Candidate& likeliest() const;
  double weigh(float temperature);
  Candidate keep_best(size_t count);
  void keep_weight(double target);
  void drop_after(Candidate last);

  std::vector<Candidate> items_;
  std::vector<Candidate> shuffled_;
};

}  // namespace tandem::sampling

#pragma once

#include <span>
#include <string>
#include <vector>

#include "base/token.h"

/// The statistics of `tandem perplexity`.
namespace tandem::cli {

/// A running mean, with its standard error.
class Mean {
 public:
  void add(double value);
  double value() const { return sum_ / count_; }
  double standard_error() const;

 private:
  double count_ = 0, sum_ = 0, squares_ = 0;
};

/// The KL divergence, and other distances, of a run's predictions from a base run's.
class Divergence {
 public:
  void add(std::span<const float> base_logprobs, std::span<const float> logits, double log_sum, Token next);
  /// The statistics as text, with llama-perplexity's labels.
  std::string report() const;

 private:
  Mean base_loss_, extra_loss_, divergence_, change_, squared_change_, same_top_;
  std::vector<double> divergences_;
};

}  // namespace tandem::cli

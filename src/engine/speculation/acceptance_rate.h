#pragma once

#include <algorithm>

namespace tandem::speculation {

/// How often guesses of one kind have lately been right.
class AcceptanceRate {
 public:
  AcceptanceRate(double prior = 0.5) : value_(prior) {}

  double value() const { return value_; }

  void record(bool was_right) {
    weight_ = std::min(weight_ + 1, kMemory);
    value_ += ((was_right ? 1 : 0) - value_) / weight_;
  }

 private:
  static constexpr double kMemory = 32;

  double value_;
  double weight_ = 4;  ///< In guesses, the prior's included.
};

}  // namespace tandem::speculation

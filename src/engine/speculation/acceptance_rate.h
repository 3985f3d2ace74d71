#pragma once

#include <algorithm>

namespace tandem::speculation {

/// A moving average of how often draft tokens of one kind were right, starting from a prior.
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
  double weight_ = 4;  ///< The number of draft tokens averaged over. The prior counts as four.
};

}  // namespace tandem::speculation

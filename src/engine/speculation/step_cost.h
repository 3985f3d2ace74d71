#pragma once

#include <array>
#include <optional>
#include <vector>

#include "compute/ops/program.h"

namespace tandem::speculation {

/// Estimates the time of a decoding step from its number of rows, in units of a one-row step.
///
/// It starts from the weights that the rows would read, which for a mixture of experts grow with each, and corrects
/// that by timing. Machines drift, so it learns only from the ratio of two neighbouring steps of different sizes.
class StepCost {
 public:
  StepCost(const ops::Program& program, size_t most_rows);

  double of(size_t rows) const;
  /// The time of a one-row step, or 0 before any step is measured.
  double unit_seconds() const { return unit_seconds_; }

  /// True when a step without drafts is due, since ratios among large steps say little about a small one.
  bool wants_plain_step() const { return steps_since_plain_ >= kMostWithoutPlain; }

  void record(size_t sequences, size_t rows, double seconds);
  /// Replaces record() for a step that included prefill.
  void skip();

 private:
  static constexpr size_t kMostWithoutPlain = 16;

  /// The logarithm of a factor for all sizes, and then of one for each power of two, with straight lines between.
  using Corrections = std::array<double, 12>;

  struct Step {
    size_t sequences, rows;
    double seconds;
  };

  static Corrections weights_at(size_t rows);
  void learn(const Step& before, const Step& after);

  std::vector<double> expected_;  ///< For each number of rows, the uncorrected cost beyond that of one row.
  Corrections corrections_{};
  double rate_ = 0.7;  ///< The learning rate, which rises while the errors keep one sign.
  double last_change_ = 0;
  size_t steps_since_plain_ = kMostWithoutPlain;
  std::optional<Step> last_;
  double unit_seconds_ = 0;
};

}  // namespace tandem::speculation

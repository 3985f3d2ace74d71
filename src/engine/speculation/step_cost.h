#pragma once

#include <array>
#include <optional>
#include <vector>

#include "compute/ops/program.h"

namespace tandem::speculation {

/// What a decoding step of so many rows costs, in steps of one row.
///
/// It starts from the weights that the rows would read, which for a mixture of experts grow with each, and corrects
/// that by timing. Machines drift, so it learns only from the ratio of two neighbouring steps of different sizes.
class StepCost {
 public:
  StepCost(const ops::Program& program, size_t most_rows);

  double of(size_t rows) const;
  /// Of a step of one row, or 0 before any step.
  double unit_seconds() const { return unit_seconds_; }

  /// Ratios among large steps say little of a plain one, so it needs to see one now and then.
  bool wants_plain_step() const { return steps_since_plain_ >= kMostWithoutPlain; }

  void record(size_t sequences, size_t rows, double seconds);
  /// Call for a step that did more than decode.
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

  std::vector<double> expected_;  ///< For each number of rows, what they add to one.
  Corrections corrections_{};
  double rate_ = 0.7;  ///< Of learning. It rises while the misses are all on one side.
  double last_change_ = 0;
  size_t steps_since_plain_ = kMostWithoutPlain;
  std::optional<Step> last_;
  double unit_seconds_ = 0;
};

}  // namespace tandem::speculation

#include "engine/speculation/step_cost.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "compute/ops/work.h"

namespace tandem::speculation {
namespace {

/// The cost of one more row's arithmetic, before any timing. It is nearer 0.2 on two cores and 0.01 on a GPU.
constexpr double kRowCost = 0.1;

/// Corrections fade by this at each step, so that a size which once seemed costly is tried again.
constexpr double kFading = 0.9998;

}  // namespace

StepCost::StepCost(const ops::Program& program, size_t most_rows) : expected_(most_rows + 1) {
  const double one = ops::weight_bytes_read(program, 1, true);
  for (size_t rows = 2; rows <= most_rows; ++rows)
    expected_[rows] = ops::weight_bytes_read(program, rows, true) / one - 1 + kRowCost * static_cast<double>(rows - 1);
}

StepCost::Corrections StepCost::weights_at(size_t rows) {
  Corrections weights{1};
  const double octave = std::clamp(std::log2(static_cast<double>(rows)), 1.0, weights.size() - 2.0);
  const auto below = static_cast<size_t>(octave);
  weights[below + 1] = octave - static_cast<double>(below);
  weights[below] = 1 - weights[below + 1];
  return weights;
}

double StepCost::of(size_t rows) const {
  const Corrections weights = weights_at(rows);
  return 1 +
         expected_.at(rows) * std::exp(std::inner_product(weights.begin(), weights.end(), corrections_.begin(), 0.0));
}

void StepCost::record(size_t sequences, size_t rows, double seconds) {
  const Step step{sequences, rows, std::max(seconds, 1e-9)};
  if (last_ && last_->sequences == sequences && last_->rows != rows) learn(*last_, step);
  last_ = step;
  steps_since_plain_ = rows == sequences ? 0 : steps_since_plain_ + 1;
  for (double& correction : corrections_) correction *= kFading;
  const double unit = step.seconds / of(rows);
  unit_seconds_ = unit_seconds_ == 0 ? unit : std::lerp(unit_seconds_, unit, 0.25);
}

void StepCost::skip() {
  last_.reset();
  if (unit_seconds_ > 0) steps_since_plain_ = 0;
}

/// One step of normalised least mean squares, on the logarithm of the ratio. A stall must not count for much.
void StepCost::learn(const Step& before, const Step& after) {
  const double miss =
      std::clamp(std::log(after.seconds / of(after.rows) * of(before.rows) / before.seconds), -0.5, 0.5);
  Corrections slopes{};
  for (const auto& [rows, sign] : {std::pair(after.rows, 1.0), std::pair(before.rows, -1.0)}) {
    const Corrections weights = weights_at(rows);
    for (size_t i = 0; i < slopes.size(); ++i) slopes[i] += sign * weights[i] * (1 - 1 / of(rows));
  }
  rate_ = std::clamp(rate_ * (miss * slopes[0] * last_change_ >= 0 ? 1.4 : 0.5), 0.1, 1.0);
  last_change_ = miss * slopes[0];
  const double step = rate_ * miss / std::inner_product(slopes.begin(), slopes.end(), slopes.begin(), 0.02);
  for (size_t i = 0; i < slopes.size(); ++i)
    corrections_[i] = std::clamp(corrections_[i] + step * slopes[i], -3.0, 2.0);
}

}  // namespace tandem::speculation

#include "engine/prefill_budget.h"

#include <algorithm>
#include <cmath>

namespace tandem::engine {
namespace {

/// Long enough for a chunk to run near full speed, and short enough for a stream to look alive.
constexpr double kStepSeconds = 0.4;

}  // namespace

size_t PrefillBudget::rows_within(double macs, size_t past) const {
  if (macs <= 0) return 0;
  // The positive root of cost(rows) = macs, in a form that holds when attention costs nothing.
  const double first_row = work_.row_macs + work_.row_macs_per_key * static_cast<double>(past);
  const double rows = 2 * macs / (first_row + std::sqrt(first_row * first_row + 2 * work_.row_macs_per_key * macs));
  return static_cast<size_t>(std::min(rows, 1e9));
}

// Where a decoding step alone is that slow, prompts still get half of the time.
double PrefillBudget::macs_per_step() const { return macs_per_second_ * std::max(kStepSeconds, 2 * decode_seconds_); }

void PrefillBudget::record(double macs, double seconds, bool only_decoding) {
  if (only_decoding) decode_seconds_ = seconds;
  macs_per_second_ = macs / std::max(seconds, 1e-9);
}

}  // namespace tandem::engine

#pragma once

#include <cstddef>

#include "compute/ops/work.h"

namespace tandem::engine {

/// Sizes the prompt chunks that share a step with running streams, so that those keep moving. It measures the
/// machine as it goes, since speed varies with the model, the depth and the load.
class PrefillBudget {
 public:
  explicit PrefillBudget(const ops::TokenWork& work) : work_(work) {}

  /// The multiply-adds of `rows` rows after `past` tokens.
  double cost(size_t rows, size_t past, bool wants_logits) const { return work_.macs(rows, past, wants_logits); }

  /// The most rows after `past` tokens that cost no more than `macs`.
  size_t rows_within(double macs, size_t past) const;

  /// What one step may cost while a stream waits for it.
  double macs_per_step() const;

  void record(double macs, double seconds, bool only_decoding);

 private:
  ops::TokenWork work_;
  double macs_per_second_ = 0;
  double decode_seconds_ = 0;
};

}  // namespace tandem::engine

#pragma once

#include <cstddef>

#include "compute/ops/work.h"

namespace tandem::engine {

/// Sizes the prefill chunks that share a step with decoding sequences, so that their streams keep moving. It measures
/// speed as it goes, since that varies with the model, the context's length and the load.
class PrefillBudget {
 public:
  explicit PrefillBudget(const ops::TokenWork& work) : work_(work) {}

  /// The multiply-adds of `rows` rows after `past` tokens.
  double cost(size_t rows, size_t past, bool wants_logits) const { return work_.macs(rows, past, wants_logits); }

  /// The most rows after `past` tokens that cost no more than `macs`.
  size_t rows_within(double macs, size_t past) const;

  /// The multiply-adds that a step may take while a stream waits for it.
  double macs_per_step() const;

  void record(double macs, double seconds, bool only_decoding);

 private:
  ops::TokenWork work_;
  double macs_per_second_ = 0;
  double decode_seconds_ = 0;
};

}  // namespace tandem::engine

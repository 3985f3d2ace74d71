#pragma once

#include "compute/ops/program.h"

/// The least that a program must do, for pacing and for comparing a speed with a machine's ceilings.
namespace tandem::ops {

/// In multiply-adds.
struct TokenWork {
  double row_macs = 0;    ///< With weights, for every row.
  double logit_macs = 0;  ///< Further ones for a row that wants logits.
  double row_macs_per_key = 0;
  double logit_macs_per_key = 0;

  /// For a chain of `rows` rows after `past` tokens, of which the last may want logits.
  double macs(size_t rows, size_t past, bool wants_logits) const;
};

TokenWork work_per_token(const Program& program);

/// For the same chain, if its rows choose their experts evenly and independently.
double weight_bytes_read(const Program& program, size_t rows, bool wants_logits);

}  // namespace tandem::ops

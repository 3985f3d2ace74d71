#pragma once

#include "compute/ops/program.h"

/// The least work that a program must do, for sizing prefill chunks and for comparing speed with hardware limits.
namespace tandem::ops {

/// This machine's peak memory bandwidth and arithmetic rate, as measured.
struct Ceilings {
  double bytes_per_second = 0;  ///< Reading memory.
  double macs_per_second = 0;   ///< 8-bit multiply-adds between registers, summed in 16 bits.
};

/// The arithmetic for one token, in multiply-adds (MACs).
struct TokenWork {
  double row_macs = 0;    ///< Products with weights and recurrent state, for every row.
  double logit_macs = 0;  ///< Further products for a row that wants logits.
  double row_macs_per_key = 0;
  double logit_macs_per_key = 0;

  /// The total for `rows` rows after `past` tokens. Only the last row may want logits.
  double macs(size_t rows, size_t past, bool wants_logits) const;
};

TokenWork work_per_token(const Program& program);

/// The expected bytes of weights that a chain of `rows` rows reads, if rows choose their experts evenly and
/// independently.
double weight_bytes_read(const Program& program, size_t rows, bool wants_logits);

}  // namespace tandem::ops

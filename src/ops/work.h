#pragma once

#include "ops/program.h"

namespace tandem::ops {

/// The least that any engine must do for one token, for comparing a speed with a machine's ceilings.
struct TokenWork {
  double weight_bytes = 0;       ///< Read when the token is alone in its batch.
  double row_macs = 0;           ///< Multiply-adds with weights, for every row.
  double logit_macs = 0;         ///< Further ones for a row that wants logits.
  double macs_per_past_token = 0;
};

TokenWork work_per_token(const Program& program);

}  // namespace tandem::ops

#pragma once

#include <vector>

#include "compute/ops/program.h"

namespace tandem::ops {

/// What a step reads and writes. Matrices and the cache are pointers into the step, so that they can be renumbered.
struct Operands {
  std::vector<BufferId> inputs;
  std::vector<BufferId> outputs;  ///< A buffer that is changed in place is an input too.
  std::vector<MatrixId*> matrices;
  CacheId* cache = nullptr;
};

Operands operands_of(Step& step);

}  // namespace tandem::ops

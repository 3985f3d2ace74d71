#pragma once

#include <vector>

#include "compute/ops/program.h"

namespace tandem::ops {

/// What a step refers to, as pointers into it, so that they can be renumbered.
struct Operands {
  std::vector<BufferId> inputs;
  std::vector<BufferId> outputs;  ///< One that is changed in place is an input too.
  std::vector<MatrixId*> matrices;
  CacheId* cache = nullptr;
};

Operands operands_of(Step& step);

}  // namespace tandem::ops

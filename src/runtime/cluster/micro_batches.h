#pragma once

#include <vector>

#include "compute/ops/batch.h"
#include "compute/ops/program.h"

namespace tandem::cluster {

/// Some neighbouring rows of one of a batch's spans.
struct Piece {
  size_t span;
  size_t first, count;  ///< Within the span.
};

using MicroBatch = std::vector<Piece>;

/// The number of micro-batches that gets `rows` rows through the ranks soonest. More of them keep more ranks busy, but
/// each reads the weights again.
size_t best_division(const ops::Program& program, size_t rows, size_t ranks);

/// Cuts a batch into about `parts` micro-batches, of at most `most_rows` each. Draft spans stay whole, and lead the
/// last micro-batch, since an executor can accept drafts only from its last batch.
std::vector<MicroBatch> divide(const ops::Batch& batch, size_t parts, size_t most_rows);

}  // namespace tandem::cluster

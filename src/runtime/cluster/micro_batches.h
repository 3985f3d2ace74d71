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

/// How many micro-batches get so many rows through the ranks soonest. Each one more keeps more ranks busy, and reads
/// the weights once more.
size_t best_division(const ops::Program& program, size_t rows, size_t ranks);

/// Cuts a batch into about `parts`, of at most `most_rows` each. Only chains are cut. All tentative spans lead the last
/// one, since an executor can keep guesses only from its last batch.
std::vector<MicroBatch> divide(const ops::Batch& batch, size_t parts, size_t most_rows);

}  // namespace tandem::cluster

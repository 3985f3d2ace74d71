#include "compute/cuda/workspace.h"

namespace tandem::cuda {

Workspace::Workspace(const ops::Program& program, const ops::Capacity& capacity, Constants& constants, Arena& arena)
    : matrices(program, constants),
      products(program, capacity.rows, matrices, constants, arena),
      attention(program, capacity, constants, arena),
      recurrence(program, capacity, constants, arena),
      rows(arena.take<RowInfo>(capacity.rows)),
      selected(arena.take<uint32_t>(capacity.logit_rows)),
      logits_bytes(capacity.logit_rows * program.vocabulary_size() * sizeof(float)) {
  for (ops::BufferId id = 0; id < program.buffer_widths.size(); ++id) {
    const size_t width = program.buffer_widths[id];
    buffers.push_back(
        {arena.take<float>((id == program.logits ? capacity.logit_rows : capacity.rows) * width), count_of(width)});
  }
}

}  // namespace tandem::cuda

#include "compute/cpu/workspace.h"

namespace tandem::cpu {

Workspace::Workspace(const ops::Program& program, const ops::Capacity& capacity, const Kernels& kernels,
                     ThreadPool& threads, Arena& arena)
    : products(program, capacity.rows, kernels, threads, arena),
      mixture(program, capacity.rows, kernels, threads, products, arena),
      attention(program, capacity, kernels, threads, arena),
      recurrence(program, capacity, kernels, threads, arena) {
  for (ops::BufferId id = 0; id < program.buffer_widths.size(); ++id) {
    const size_t rows = id == program.logits ? capacity.logit_rows : capacity.rows;
    buffers.push_back(Buffer::take(arena, rows, program.buffer_widths[id]));
  }
  uint64_t row_bytes = 0;
  for (const ops::Step& step : program.steps) {
    if (const auto* embed = std::get_if<ops::Embed>(&step)) row_bytes = std::max(row_bytes, embed->table.row_bytes());
  }
  embedding_rows = arena.take<std::byte>(threads.size() * row_bytes);
}

}  // namespace tandem::cpu

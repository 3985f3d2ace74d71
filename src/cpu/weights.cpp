#include "cpu/weights.h"

#include <algorithm>

#include "cpu/pack.h"

namespace tandem::cpu {

PackedMatrix::PackedMatrix(const ops::Matrix& source, std::byte* resident)
    : source_(&source),
      resident_(resident),
      mapping_(resident == nullptr ? source.tensor.file->mapping().data() : nullptr),
      encoding_(encoding_for(source.tensor.type)),
      panels_(ceil_div(source.rows, kPanelRows)),
      panel_bytes_(panel_bytes(source)) {}

uint64_t PackedMatrix::resident_bytes(const ops::Matrix& matrix) {
  return round_up(matrix.experts * ceil_div(matrix.rows, kPanelRows) * panel_bytes(matrix), 64);
}

const std::byte* PackedMatrix::address(size_t expert, size_t index) const {
  if (resident_ != nullptr) return resident_ + (expert * panels_ + index) * panel_bytes_;
  return mapping_ + source_->file_offset(expert, std::min(index * kPanelRows, rows()));
}

const std::byte* PackedMatrix::panel(size_t expert, size_t index, std::byte* scratch) const {
  if (resident_ != nullptr) return address(expert, index);
  pack_panel(type(), address(expert, index), std::min(kPanelRows, rows() - index * kPanelRows), columns(), scratch);
  return scratch;
}

void PackedMatrix::load(ThreadPool& threads) const {
  // A piece stays in the second-level cache between its read and its packing.
  const size_t piece_panels = ceil_div(128 * kKiB, panel_bytes_);
  const size_t pieces = ceil_div(panels_, piece_panels);
  std::vector<std::vector<std::byte>> buffers(threads.size());
  threads.for_each(source_->experts * pieces, [&](size_t task, size_t thread) {
    const size_t expert = task / pieces;
    const size_t first_row = task % pieces * piece_panels * kPanelRows;
    const size_t row_count = std::min(piece_panels * kPanelRows, rows() - first_row);
    const size_t row_bytes = source_->row_bytes();
    std::vector<std::byte>& buffer = buffers[thread];
    buffer.resize(row_count * row_bytes);
    source_->tensor.file->read(source_->file_offset(expert, first_row), buffer);
    std::byte* out = resident_ + expert * panels_ * panel_bytes_ + first_row * row_bytes;
    for (size_t row = 0; row < row_count; row += kPanelRows) {
      pack_panel(type(), &buffer[row * row_bytes], std::min(kPanelRows, row_count - row), columns(),
                 out + row * row_bytes);
    }
  });
}

Weights::Weights(const ops::Program& program, const std::vector<bool>& resident, ThreadPool& threads) {
  uint64_t total = 0;
  for (size_t id = 0; id < program.matrices.size(); ++id) {
    if (resident.at(id)) total += PackedMatrix::resident_bytes(program.matrices[id]);
  }
  memory_ = Region(total, "the weights");
  std::byte* next = memory_.data();
  for (size_t id = 0; id < program.matrices.size(); ++id) {
    matrices_.emplace_back(program.matrices[id], resident[id] ? next : nullptr);
    if (!resident[id]) continue;
    matrices_.back().load(threads);
    next += PackedMatrix::resident_bytes(program.matrices[id]);
  }
}

}  // namespace tandem::cpu

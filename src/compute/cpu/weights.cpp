#include "compute/cpu/weights.h"

#include <algorithm>

#include "base/log.h"
#include "base/text.h"
#include "weights/quant/panel.h"

namespace tandem::cpu {

PackedMatrix::PackedMatrix(const ops::Matrix& source, bool resident, const ThreadPool& threads)
    : source_(&source),
      mapping_(resident ? nullptr : source.tensor.file->mapping().data()),
      encoding_(encoding_for(source.tensor.type)),
      panel_bytes_(panel_bytes(source)) {
  const size_t panels = ceil_div(source.rows, kPanelRows);
  for (const Team& team : threads.teams()) {
    const size_t first = panels * team.first_thread / threads.size();
    parts_.push_back({first, panels * (team.first_thread + team.threads) / threads.size() - first});
  }
}

uint64_t PackedMatrix::resident_bytes(const ops::Matrix& matrix) {
  return round_up(matrix.experts * matrix.packed_bytes(), 64);
}

const std::byte* PackedMatrix::address(size_t expert, size_t index) const {
  if (mapping_ != nullptr) return mapping_ + source_->file_offset(expert, std::min(index * kPanelRows, rows()));
  auto part = parts_.rbegin();
  while (part->first > index) ++part;
  return part->memory + (expert * part->count + index - part->first) * panel_bytes_;
}

const std::byte* PackedMatrix::panel(size_t expert, size_t index, std::byte* scratch) const {
  if (mapping_ == nullptr) return address(expert, index);
  pack_panel(type(), address(expert, index), std::min(kPanelRows, rows() - index * kPanelRows), columns(), scratch);
  return scratch;
}

void PackedMatrix::load(size_t team, std::byte* memory, ThreadPool& threads) {
  Part& part = parts_[team];
  part.memory = memory;
  const size_t piece_panels = source_->panels_to_read_at_once();
  const size_t pieces = ceil_div(part.count, piece_panels);
  std::vector<std::vector<std::byte>> buffers(threads.size());
  threads.for_each(source_->experts * pieces, [&](size_t task, size_t thread) {
    const size_t expert = task / pieces;
    const size_t panel = task % pieces * piece_panels;
    source_->read_panels(expert, part.first + panel, std::min(piece_panels, part.count - panel), buffers[thread],
                         memory + (expert * part.count + panel) * panel_bytes_);
  });
}

Weights::Weights(const ops::Program& program, const std::vector<bool>& resident, ThreadPool& threads) {
  for (size_t id = 0; id < program.matrices.size(); ++id) {
    matrices_.emplace_back(program.matrices[id], resident.at(id), threads);
  }
  for (size_t team = 0; team < threads.teams().size(); ++team) {
    uint64_t total = 0;
    for (size_t id = 0; id < matrices_.size(); ++id) total += resident[id] ? matrices_[id].part_bytes(team) : 0;
    std::byte* next = memory_.emplace_back(total, "the weights").data();
    if (const auto& node = threads.teams()[team].node) prefer_memory_of(*node, {next, total});
    for (size_t id = 0; id < matrices_.size(); ++id) {
      if (!resident[id]) continue;
      matrices_[id].load(team, next, threads);
      next += matrices_[id].part_bytes(team);
    }
  }
}

void Weights::lock() const {
  uint64_t total = 0;
  std::error_code refusal;
  for (const Region& region : memory_) {
    total += region.size();
    if (!refusal) refusal = region.lock();
  }
  if (!refusal) return;
  log::warn("--mlock: cannot lock {} of weights ({}), so they may be swapped out; raise the limit with ulimit -l",
            format_bytes(total), refusal.message());
}

}  // namespace tandem::cpu

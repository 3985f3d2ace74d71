#include "compute/cpu/weights.h"

#include <algorithm>

#include "base/log.h"
#include "base/os/mapped_pages.h"
#include "base/os/platform.h"
#include "base/text.h"
#include "compute/ops/operands.h"
#include "weights/quant/panel.h"

namespace tandem::cpu {

PackedMatrix::PackedMatrix(const ops::Matrix& source, bool resident, const ThreadPool& threads)
    : source_(&source), encoding_(encoding_for(source.tensor.type)), panel_bytes_(panel_bytes(source)) {
  set_resident(resident);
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

void PackedMatrix::load(ThreadPool& threads, LoadMeter& meter, const std::function<bool()>& proceeds) const {
  const size_t piece_panels = source_->panels_to_read_at_once();
  std::vector<std::vector<std::byte>> buffers(threads.size());
  for (const Part& part : parts_) {
    const size_t pieces = ceil_div(part.count, piece_panels);
    source_->tensor.file->check_after([&] {
      threads.for_each(source_->experts * pieces, [&](size_t task, size_t thread) {
        if (proceeds && !proceeds()) return;
        const size_t expert = task / pieces;
        const size_t panel = task % pieces * piece_panels;
        const size_t panels = std::min(piece_panels, part.count - panel);
        source_->read_panels(expert, part.first + panel, panels, buffers[thread],
                             part.memory + (expert * part.count + panel) * panel_bytes_);
        meter.done += panels * panel_bytes_;
      });
    });
  }
}

Weights::Weights(const ops::Program& program, const std::vector<bool>& resident, ThreadPool& threads,
                 bool in_background) {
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
      matrices_[id].place(team, next);
      next += matrices_[id].part_bytes(team);
    }
  }
  if (in_background && std::ranges::all_of(matrices_, &PackedMatrix::is_resident)) {
    try {
      background_ = std::make_unique<BackgroundLoad>(matrices_, threads);
      return;
    } catch (const Error& error) {
      log::debug("the weights are not loaded in the background: {}", error.what());
    }
  }
  const std::shared_ptr<LoadMeter> meter = WeightsStage::meter();
  for (const PackedMatrix& matrix : matrices_) {
    if (matrix.is_resident()) matrix.load(threads, *meter);
  }
}

std::span<const Region> Weights::memory() const {
  TANDEM_CHECK(!is_loading());
  return memory_;
}

/// The file is mapped only now, so that the runner does not take it for one that the plan runs from for good.
void Weights::prepare(ops::MatrixId id) {
  try {
    matrices_[id].set_resident(background_->has_loaded(id));
  } catch (const Error&) {
    background_->wait();  // There may be no address space for the mapping.
    matrices_[id].set_resident(background_->has_loaded(id));
  }
}

void Weights::run_while_loading(ops::Step step, const std::function<void()>& run) {
  if (background_->is_complete()) {
    background_.reset();
    for (PackedMatrix& matrix : matrices_) matrix.set_resident(true);
    return run();
  }
  const ops::Operands operands = ops::operands_of(step);
  for (const ops::MatrixId* id : operands.matrices) prepare(*id);
  run();
  for (const ops::MatrixId* id : operands.matrices) {
    if (matrices_[*id].is_resident()) continue;
    const formats::Tensor& tensor = matrices_[*id].source().tensor;
    // Pages that stayed mapped would count as resident memory beside the loaded copy.
    release_mapped_pages(tensor.file->mapping(), tensor.offset, tensor.bytes());
    tensor.file->require_unchanged();
  }
}

void Weights::pause_loading() {
  if (background_) background_->pause();
}

void Weights::resume_loading() {
  if (background_) background_->resume();
}

void Weights::lock() const {
  uint64_t total = 0;
  std::error_code refusal;
  for (const Region& region : memory_) {
    total += region.size();
    if (!refusal) refusal = region.lock();
  }
  if (!refusal) return;
  log::warn("--mlock: cannot lock {} of weights ({}), so they may be swapped out; {}", format_bytes(total),
            refusal.message(), kIsWindows ? "close other programs" : "raise the limit with ulimit -l");
}

}  // namespace tandem::cpu

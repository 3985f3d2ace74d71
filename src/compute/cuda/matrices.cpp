#include "compute/cuda/matrices.h"

#include "base/load_progress.h"
#include "compute/cuda/frame.h"
#include "weights/quant/codebooks.h"
#include "weights/quant/panel.h"

namespace tandem::cuda {
namespace {

constexpr uint64_t kAlignment = 256;
constexpr uint64_t kUploadBytes = 32 * kMiB;

std::span<const std::byte> grid_of(quant::Type type) {
  const auto bytes = [](const auto& grid) -> std::span<const std::byte> { return std::as_bytes(std::span(grid)); };
  switch (type) {
    case quant::Type::IQ1_S:
    case quant::Type::IQ1_M: return bytes(quant::kIq1Grid);
    case quant::Type::IQ2_XXS: return bytes(quant::kIq2XxsGrid);
    case quant::Type::IQ2_XS: return bytes(quant::kIq2XsGrid);
    case quant::Type::IQ2_S: return bytes(quant::kIq2SGrid);
    case quant::Type::IQ3_XXS: return bytes(quant::kIq3XxsGrid);
    case quant::Type::IQ3_S: return bytes(quant::kIq3SGrid);
    default: return {};
  }
}

Weights describe(const ops::Matrix& matrix, Constants& constants) {
  const std::span<const std::byte> grid = grid_of(matrix.tensor.type);
  constants.keep(grid);
  return {.expert_bytes = matrix.packed_bytes(),
          .panel_bytes = quant::kPanelRows * matrix.row_bytes(),
          .type = matrix.tensor.type,
          .rows = count_of(matrix.rows),
          .columns = count_of(matrix.columns),
          .grid = constants.find(grid)};
}

/// Packs on all threads, a bounded piece at a time.
void upload(Gpu& gpu, const ops::Matrix& matrix, std::byte* out, ThreadPool& threads, std::vector<std::byte>& packed) {
  const uint64_t panel_bytes = quant::kPanelRows * matrix.row_bytes();
  const size_t panels = ceil_div(matrix.rows, quant::kPanelRows);
  const size_t task_panels = matrix.panels_to_read_at_once();
  const size_t expert_tasks = ceil_div(panels, task_panels);
  const size_t tasks = matrix.experts * expert_tasks;
  const size_t round = ceil_div(kUploadBytes, task_panels * panel_bytes);
  const auto offset_of = [&](size_t task) {
    return (task / expert_tasks * panels + task % expert_tasks * task_panels) * panel_bytes;
  };
  std::vector<std::vector<std::byte>> scratch(threads.size());
  const std::shared_ptr<LoadMeter> meter = WeightsStage::meter();
  for (size_t first = 0; first < tasks; first += round) {
    const size_t count = std::min(round, tasks - first);
    const uint64_t bytes = offset_of(first + count) - offset_of(first);
    packed.resize(std::max(packed.size(), bytes));
    matrix.tensor.file->check_after([&] {
      threads.for_each(count, [&](size_t index, size_t thread) {
        const size_t task = first + index;
        matrix.read_panels(task / expert_tasks, task % expert_tasks * task_panels, task_panels, scratch[thread],
                           &packed[offset_of(task) - offset_of(first)]);
      });
    });
    gpu.copy(Stream::Compute, out + offset_of(first), packed.data(), bytes);
    meter->done += bytes;
  }
}

}  // namespace

Matrices::Matrices(const ops::Program& program, Constants& constants)
    : program_(program), slot_offsets_(program.matrices.size()) {
  for (const ops::Matrix& matrix : program.matrices) weights_.push_back(describe(matrix, constants));
  for (const auto* step : program.steps_of<ops::Embed>()) table_ = &step->table;
  for (const auto* step : program.steps_of<ops::Experts>()) {
    if (!program.matrices[step->down].is_offloaded) continue;
    uint64_t offset = 0;
    for (const ops::MatrixId id : {step->gate, step->up, step->down}) {
      slot_offsets_[id] = offset;
      offset += program.matrices[id].packed_bytes();
    }
    slot_bytes_ = std::max(slot_bytes_, round_up(offset, kAlignment));
  }
  if (table_ != nullptr) weights_.push_back(describe(*table_, constants));
}

uint64_t Matrices::resident_bytes(const ops::Matrix& matrix) {
  return matrix.is_offloaded ? 0 : round_up(matrix.experts * matrix.packed_bytes(), kAlignment);
}

void Matrices::load(Gpu& gpu, std::byte* slots, ThreadPool& threads) {
  uint64_t total = table_bytes();
  for (const ops::Matrix& matrix : program_.matrices) total += resident_bytes(matrix);
  std::byte* next = gpu.allocate(Memory::Device, total, "the weights");
  std::vector<std::byte> packed;
  for (size_t id = 0; id < weights_.size(); ++id) {
    const ops::Matrix& matrix = id < program_.matrices.size() ? program_.matrices[id] : *table_;
    if (matrix.is_offloaded) {
      weights_[id].data = slots == nullptr ? nullptr : slots + slot_offsets_[id];
      weights_[id].expert_bytes = slot_bytes_;
      continue;
    }
    upload(gpu, matrix, next, threads, packed);
    weights_[id].data = next;
    next += resident_bytes(matrix);
  }
}

}  // namespace tandem::cuda

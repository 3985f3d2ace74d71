#include "compute/cpu/offloading.h"

#include <algorithm>

#include "compute/cpu/isa.h"

namespace tandem::cpu {
namespace {

/// A thread reads this much in a few microseconds, which is how late it may stop.
constexpr size_t kPrefetchPieceBytes = 32 * kKiB;
/// Beyond this, prefetching would push its own first bytes out of a desktop's L3.
constexpr size_t kMostPrefetchBytes = 16 * kMiB;
/// Rows that a task copies, so that a decoding step copies its own without waking other threads.
constexpr size_t kRowsToCopy = 16;

}  // namespace

Offloading::Offloading(const Weights& weights, Mixture& mixture, std::span<const Buffer> buffers,
                       const Kernels& kernels, ThreadPool& threads)
    : weights_(weights),
      mixture_(mixture),
      buffers_(buffers),
      kernels_(kernels),
      threads_(threads),
      next_piece_(threads.teams().size()) {}

std::vector<ops::Bytes> Offloading::weight_memory() const {
  std::vector<ops::Bytes> ranges;
  for (const Region& region : weights_.memory()) {
    if (region.size() > 0) ranges.emplace_back(region.data(), region.size());
  }
  return ranges;
}

bool Offloading::is_resident(const ops::Experts& step) const {
  return weights_[step.gate].is_resident() && weights_[step.up].is_resident() && weights_[step.down].is_resident();
}

ops::Bytes Offloading::part_of(ops::MatrixId id, uint32_t expert, size_t team) const {
  const PackedMatrix::Part& part = weights_[id].part(team);
  const size_t bytes = part.count * weights_[id].panel_bytes();
  return {part.memory + expert * bytes, bytes};
}

std::span<const ops::Bytes> Offloading::find_expert(const ops::Experts& step, uint32_t expert) {
  pieces_.clear();
  if (!is_resident(step)) return {};
  for (const ops::MatrixId id : {step.gate, step.up, step.down}) {
    for (size_t team = 0; team < threads_.teams().size(); ++team) pieces_.push_back(part_of(id, expert, team));
  }
  return pieces_;
}

void Offloading::copy_experts(const ops::Experts& step, std::span<const uint32_t> experts, std::byte* out,
                              uint64_t stride) {
  for (const ops::MatrixId id : {step.gate, step.up, step.down}) {
    const PackedMatrix& matrix = weights_[id];
    const size_t panels = ceil_div(matrix.rows(), kPanelRows);
    threads_.for_each(experts.size() * panels, [&](size_t task, size_t /*thread*/) {
      std::byte* place = out + task / panels * stride + task % panels * matrix.panel_bytes();
      const std::byte* panel = matrix.panel(experts[task / panels], task % panels, place);
      if (panel != place) std::copy_n(panel, matrix.panel_bytes(), place);
    });
    out += panels * matrix.panel_bytes();
  }
}

void Offloading::run_experts(const ops::Experts& step, const ops::ExpertRows& rows, const std::vector<bool>& wanted) {
  const Buffer &in = buffers_[step.in], &choices = buffers_[step.choices], &out = buffers_[step.out];
  const size_t count = rows.values.size() / in.width;
  const auto for_each_row = [&](const auto& visit) {
    threads_.for_each(ceil_div(count, kRowsToCopy), [&](size_t task, size_t /*thread*/) {
      for (size_t row = task * kRowsToCopy; row < std::min(count, (task + 1) * kRowsToCopy); ++row) visit(row);
    });
  };
  for_each_row([&](size_t row) {
    std::copy_n(&rows.values[row * in.width], in.width, in.row(row));
    std::copy_n(&rows.choices[row * choices.width], choices.width, choices.row(row));
    for (float& expert : std::span(choices.row(row), choices.width / 2)) {
      if (!wanted[static_cast<size_t>(expert)]) expert = ops::Experts::kNoExpert;
    }
    std::fill_n(out.row(row), out.width, 0.0F);
  });
  mixture_.run(step, weights_, buffers_, count);
  for_each_row([&](size_t row) { std::copy_n(out.row(row), out.width, &rows.values[row * out.width]); });
}

ops::Bytes Offloading::prefetch_piece(const ops::Experts& step, std::span<const uint32_t> experts, size_t team,
                                      size_t index) const {
  if (index >= kMostPrefetchBytes / kPrefetchPieceBytes) return {};
  for (const uint32_t expert : experts) {
    for (const ops::MatrixId id : {step.gate, step.up, step.down}) {
      const ops::Bytes part = part_of(id, expert, team);
      const size_t first = index * kPrefetchPieceBytes;
      if (first < part.size()) return part.subspan(first, std::min(kPrefetchPieceBytes, part.size() - first));
      index -= ceil_div(part.size(), kPrefetchPieceBytes);
    }
  }
  return {};
}

/// Each thread has one task, which lasts to the end, so the calling thread always has one in which to poll. Pieces are
/// claimed in order, so that the likeliest expert is whole first.
uint64_t Offloading::prefetch_experts(const ops::Experts& step, std::span<const uint32_t> experts,
                                      const std::function<bool()>& stop) {
  if (experts.empty() || !is_resident(step)) return 0;
  for (std::atomic<size_t>& next : next_piece_) next = 0;
  std::atomic<bool> is_stopped = false;
  std::atomic<uint64_t> total = 0;
  const auto tasks_of = [&](size_t team) { return threads_.teams()[team].threads; };
  threads_.for_each_by_team(tasks_of, [&](size_t team, size_t /*task*/, size_t thread) {
    uint64_t bytes = 0;
    while (!is_stopped && !(thread == 0 && stop())) {
      const ops::Bytes piece = prefetch_piece(step, experts, team, next_piece_[team]++);
      if (piece.empty()) break;
      kernels_.read_memory(piece.data(), piece.size(), gains_from_streams());
      bytes += piece.size();
    }
    if (thread == 0) is_stopped = true;  // Nobody polls from here on.
    total += bytes;
  });
  return total;
}

}  // namespace tandem::cpu

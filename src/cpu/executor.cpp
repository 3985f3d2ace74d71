#include "cpu/executor.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <utility>

#include "base/error.h"
#include "base/overloaded.h"
#include "quant/codec.h"

namespace tandem::cpu {

Executor::Executor(const ops::Program& program, const ops::Capacity& capacity, const ops::Allocation& allocation,
                   const Kernels& kernels, ThreadPool& threads, uint64_t scratch_bytes)
    : program_(program),
      capacity_(capacity),
      pages_(allocation.pages),
      state_slots_(allocation.state_slots),
      kernels_(kernels),
      threads_(threads),
      scratch_(scratch_bytes, "scratch memory"),
      arena_(scratch_.data()),
      workspace_(program, capacity, kernels, threads, arena_),
      kv_pool_(allocation.pages * workspace_.attention.layout().page_bytes(), "the KV cache"),
      states_(allocation.state_slots * workspace_.recurrence.state_bytes(), "recurrent state"),
      weights_(program, allocation.resident, threads) {
  places_.reserve(capacity.rows);
  active_.reserve(capacity.rows);
}

void Executor::check(const ops::Batch& batch) const {
  TANDEM_CHECK(batch.rows.size() <= capacity_.rows);
  TANDEM_CHECK(std::cmp_less_equal(std::ranges::count_if(batch.rows, &ops::Row::wants_logits), capacity_.logit_rows));
  for (const ops::Row& row : batch.rows) TANDEM_CHECK(static_cast<size_t>(row.token) < program_.vocabulary_size());
  for (const ops::Span& span : batch.spans) {
    for (const ops::PageId page : span.pages) TANDEM_CHECK(page < pages_);
    if (program_.state_layers == 0) continue;
    TANDEM_CHECK(span.state_slot < state_slots_ && places_[span.first_row + span.row_count - 1].on_chain());
    TANDEM_CHECK(std::ranges::is_sorted(span.snapshots, {}, &ops::Snapshot::rows));
    TANDEM_CHECK(span.snapshots.empty() || span.snapshots.back().rows <= span.row_count);
  }
}

bool Executor::run(const ops::Batch& batch, const std::function<bool()>& abandon) {
  ops::place_rows(batch, places_);
  check(batch);
  active_.resize(batch.rows.size());
  std::iota(active_.begin(), active_.end(), 0);
  workspace_.attention.begin_batch(places_, kv_pool_.data());
  workspace_.recurrence.begin_batch(batch.spans, states_.data());

  const std::vector<Buffer>& buffers = workspace_.buffers;
  const Overloaded run_step{
      [&](const ops::Embed& step) { embed(step, batch); },
      [&](const ops::Normalise& step) { normalise(step); },
      [&](const ops::Linear& step) { workspace_.products.run(step, weights_, buffers, active_.size()); },
      [&](const ops::GatedUp& step) { workspace_.products.run(step, weights_, buffers, active_.size()); },
      [&](const ops::StoreKv& step) { workspace_.attention.run(step, buffers, {places_, active_}); },
      [&](const ops::Attend& step) { workspace_.attention.run(step, buffers, {places_, active_}); },
      [&](const ops::Convolve& step) { workspace_.recurrence.run(step, buffers); },
      [&](const ops::DeltaNet& step) { workspace_.recurrence.run(step, buffers); },
      [&](const ops::Gate& step) { gate(step); },
      [&](const ops::Route& step) { workspace_.mixture.run(step, buffers, active_.size()); },
      [&](const ops::Experts& step) { workspace_.mixture.run(step, weights_, buffers, active_.size()); },
      [&](const ops::SelectRows& step) { select_rows(step, batch); },
  };
  for (const ops::Step& step : program_.steps) {
    if (active_.empty()) break;
    if (abandon && abandon()) return false;
    std::visit(run_step, step);
  }
  return true;
}

std::span<const float> Executor::logits(size_t index) const {
  TANDEM_CHECK(index < active_.size());
  return {workspace_.buffers[program_.logits].row(index), program_.vocabulary_size()};
}

void Executor::read_page(ops::PageId page, std::span<std::byte> out) const {
  TANDEM_CHECK(page < pages_ && out.size() == workspace_.attention.layout().page_bytes());
  std::copy_n(kv_pool_.data() + page * out.size(), out.size(), out.data());
}

void Executor::write_page(ops::PageId page, std::span<const std::byte> bytes) {
  TANDEM_CHECK(page < pages_ && bytes.size() == workspace_.attention.layout().page_bytes());
  std::ranges::copy(bytes, kv_pool_.data() + page * bytes.size());
}

void Executor::write_state(size_t slot, std::span<const std::byte> snapshot) {
  TANDEM_CHECK(slot < state_slots_ && snapshot.size() == workspace_.recurrence.state_bytes());
  std::ranges::copy(snapshot, states_.data() + slot * snapshot.size());
}

/// The table stays in the file, since a run uses few of its rows.
void Executor::embed(const ops::Embed& step, const ops::Batch& batch) {
  const ops::Matrix& table = step.table;
  threads_.for_each(active_.size(), [&](size_t row, size_t thread) {
    const std::span bytes(workspace_.embedding_rows + thread * table.row_bytes(), table.row_bytes());
    table.tensor.file->read(table.file_offset(0, static_cast<size_t>(batch.rows[active_[row]].token)), bytes);
    quant::decode(table.tensor.type, bytes.data(), {workspace_.buffers[step.out].row(row), table.columns});
  });
}

void Executor::normalise(const ops::Normalise& step) {
  const Buffer& in = workspace_.buffers[step.in];
  threads_.for_each(active_.size(), [&](size_t row, size_t /*thread*/) {
    kernels_.normalise(in.row(row), step.norm.weights.data(), step.norm.epsilon, in.width,
                       workspace_.buffers[step.out].row(row));
  });
}

void Executor::gate(const ops::Gate& step) {
  const Buffer& values = workspace_.buffers[step.values];
  threads_.for_each(active_.size(), [&](size_t row, size_t /*thread*/) {
    const float share = 1 / (1 + std::exp(-*workspace_.buffers[step.gate].row(row)));
    for (float& value : std::span(values.row(row), values.width)) value *= share;
  });
}

void Executor::select_rows(const ops::SelectRows& step, const ops::Batch& batch) {
  size_t kept = 0;
  for (size_t row = 0; row < active_.size(); ++row) {
    if (!batch.rows[active_[row]].wants_logits) continue;
    for (const ops::BufferId id : step.buffers) {
      const Buffer& buffer = workspace_.buffers[id];
      if (kept != row) std::copy_n(buffer.row(row), buffer.width, buffer.row(kept));
    }
    active_[kept++] = active_[row];
  }
  active_.resize(kept);
}

}  // namespace tandem::cpu

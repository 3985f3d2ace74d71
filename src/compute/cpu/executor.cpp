#include "compute/cpu/executor.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "base/error.h"
#include "base/overloaded.h"
#include "compute/cpu/row_steps.h"
#include "weights/quant/codec.h"

namespace tandem::cpu {

Workspace::Workspace(const ops::Program& program, const ops::Capacity& capacity, const Kernels& kernels,
                     ThreadPool& threads, Arena& arena)
    : products(program, capacity.rows, kernels, threads, arena),
      mixture(program, capacity.rows, kernels, threads, products, arena),
      attention(program, capacity, kernels, threads, arena),
      bidirectional(program, capacity.rows, kernels, threads, arena),
      indexer(program, capacity, kernels, threads, arena),
      ngrams(program, capacity.rows, threads, arena),
      recurrence(program, capacity, kernels, threads, arena) {
  for (ops::BufferId id = 0; id < program.buffer_widths.size(); ++id) {
    const size_t rows = id == program.logits ? capacity.logit_rows : capacity.rows;
    buffers.push_back(Buffer::take(arena, rows, program.buffer_widths[id]));
  }
  uint64_t row_bytes = 0;
  for (const auto* step : program.steps_of<ops::Embed>()) row_bytes = std::max(row_bytes, step->table.row_bytes());
  embedding_rows = arena.take<std::byte>(threads.size() * row_bytes);
}

Executor::Executor(const ops::Program& program, const ops::Capacity& capacity, const ops::Allocation& allocation,
                   const Kernels& kernels, ThreadPool& threads, uint64_t scratch_bytes, bool loads_in_background)
    : program_(program),
      capacity_(capacity),
      allocation_(allocation),
      kernels_(kernels),
      threads_(threads),
      scratch_(scratch_bytes, "scratch memory"),
      arena_(scratch_.data()),
      workspace_(program, capacity, kernels, threads, arena_),
      kv_pool_(allocation.pages * workspace_.page_bytes(), "the KV cache"),
      window_pool_(capacity.windows.pages(allocation.state_slots) * workspace_.attention.window_page_bytes(),
                   "sliding windows"),
      states_(allocation.state_slots * workspace_.recurrence.state_bytes(), "recurrent state"),
      weights_(program, allocation.resident, threads, loads_in_background),
      offloading_(weights_, workspace_.mixture, workspace_.buffers, kernels, threads) {
  places_.reserve(capacity.rows);
  active_.reserve(capacity.rows);
}

void Executor::begin(const ops::Batch& batch) {
  batch_ = &batch;
  ops::place_rows(batch, places_);
  ops::check_batch(batch, places_, program_, capacity_, allocation_);
  active_.resize(batch.rows.size());
  std::iota(active_.begin(), active_.end(), 0);
  PagePool pool{kv_pool_.data(), workspace_.page_bytes()};
  workspace_.attention.begin_batch(places_, pool, window_pool_.data());
  pool.data += workspace_.attention.page_bytes();
  workspace_.indexer.begin_batch(places_, pool);
  pool.data += workspace_.indexer.page_bytes();
  workspace_.ngrams.begin_batch(pool);
  workspace_.recurrence.begin_batch(batch.spans, places_, states_.data());
  workspace_.bidirectional.begin_batch(batch.spans, places_);
}

/// A background load gives way to the first batch only. Steps from the mapped file are slower, so a busy server must
/// not put the load off for ever.
bool Executor::run_segment(size_t index, const std::function<bool()>& abandon) {
  if (std::exchange(has_run_, true)) return run_steps(program_.segment(index), abandon);
  weights_.pause_loading();
  try {
    const bool is_whole = run_steps(program_.segment(index), abandon);
    weights_.resume_loading();
    return is_whole;
  } catch (...) {
    weights_.resume_loading();
    throw;
  }
}

bool Executor::run_steps(std::span<const ops::Step> steps, const std::function<bool()>& abandon) {
  const std::vector<Buffer>& buffers = workspace_.buffers;
  const Overloaded run_step{
      [&](const ops::Embed& step) { embed(step); },
      [&](const ops::EmbedNgrams& step) { workspace_.ngrams.run(step, buffers[step.out], batch_->rows, places_); },
      [&](const ops::Linear& step) { workspace_.products.run(step, weights_, buffers, active_.size()); },
      [&](const ops::HeadLinear& step) { workspace_.products.run(step, weights_, buffers, active_.size()); },
      [&](const ops::GatedUp& step) { workspace_.products.run(step, weights_, buffers, active_.size()); },
      [&](const ops::StoreKv& step) { workspace_.attention.run(step, buffers, {places_, active_}); },
      [&](const ops::StoreIndexKeys& step) { workspace_.indexer.run(step, buffers, {places_, active_}); },
      [&](const ops::SelectBlocks& step) { workspace_.indexer.run(step, buffers, {places_, active_}); },
      [&](const ops::Attend& step) { workspace_.attention.run(step, buffers, {places_, active_}); },
      [&](const ops::AttendBidirectional& step) { workspace_.bidirectional.run(step, buffers); },
      [&](const ops::Convolve& step) { workspace_.recurrence.run(step, buffers); },
      [&](const ops::DeltaNet& step) { workspace_.recurrence.run(step, buffers); },
      [&](const ops::Route& step) { workspace_.mixture.run(step, buffers, active_.size()); },
      [&](const ops::Experts& step) { workspace_.mixture.run(step, weights_, buffers, active_.size()); },
      [&](const ops::ExpertsUp& step) { workspace_.mixture.run(step, weights_, buffers, active_.size()); },
      [&](const ops::ExpertsDown& step) { workspace_.mixture.run(step, weights_, buffers, active_.size()); },
      [&](const ops::ExpertsApart& step) { workspace_.mixture.run(step, weights_, buffers, active_.size()); },
      [&](const ops::ScaleByAdapter& step) { scale_by_adapter(step); },
      [&](const ops::SelectRows& step) { select_rows(step); },
      [&](const auto& step) { RowSteps{kernels_, threads_, buffers, active_.size()}.run(step); },
  };
  for (const ops::Step& step : steps) {
    if (active_.empty()) break;
    if (abandon && abandon()) return false;
    if (is_for_idle_adapter(step)) continue;
    if (weights_.is_loading()) {
      weights_.run_while_loading(step, [&] { std::visit(run_step, step); });
    } else {
      std::visit(run_step, step);
    }
  }
  return true;
}

void Executor::accept(const ops::Span& span, ops::Path path) {
  workspace_.attention.compact_path(span, path);
  workspace_.indexer.compact_path(span, path);
  workspace_.ngrams.compact_path(span, path);
  workspace_.recurrence.replay(span, path, workspace_.buffers);
}

void Executor::read(std::span<const ops::HostRows> destinations) {
  for (const auto& [id, values] : destinations) {
    const Buffer& buffer = workspace_.buffers[id];
    for (size_t row = 0; row * buffer.width < values.size(); ++row) {
      std::copy_n(buffer.row(row), buffer.width, &values[row * buffer.width]);
    }
  }
}

void Executor::write(const ops::HostRows& source) {
  const Buffer& buffer = workspace_.buffers[source.buffer];
  for (size_t row = 0; row * buffer.width < source.values.size(); ++row) {
    std::copy_n(&source.values[row * buffer.width], buffer.width, buffer.row(row));
  }
}

std::span<const float> Executor::logits(size_t index) const {
  TANDEM_CHECK(index < active_.size());
  return {workspace_.buffers[program_.logits].row(index), program_.vocabulary_size()};
}

void Executor::read_page(ops::PageId page, std::span<std::byte> out) const {
  TANDEM_CHECK(page < allocation_.pages && out.size() == workspace_.page_bytes());
  std::copy_n(kv_pool_.data() + page * out.size(), out.size(), out.data());
}

void Executor::write_page(ops::PageId page, std::span<const std::byte> bytes) {
  TANDEM_CHECK(page < allocation_.pages && bytes.size() == workspace_.page_bytes());
  std::ranges::copy(bytes, kv_pool_.data() + page * bytes.size());
}

void Executor::write_state(size_t slot, std::span<const std::byte> snapshot) {
  TANDEM_CHECK(slot < allocation_.state_slots && snapshot.size() == workspace_.recurrence.state_bytes());
  std::ranges::copy(snapshot, states_.data() + slot * snapshot.size());
}

std::byte* Executor::window_page(ops::PageId page, uint64_t bytes) const {
  TANDEM_CHECK((page + 1) * bytes <= window_pool_.size() && bytes == workspace_.attention.window_page_bytes());
  return window_pool_.data() + page * bytes;
}

void Executor::read_window_page(ops::PageId page, std::span<std::byte> out) {
  std::copy_n(window_page(page, out.size()), out.size(), out.data());
}

void Executor::write_window_page(ops::PageId page, std::span<const std::byte> bytes) {
  std::ranges::copy(bytes, window_page(page, bytes.size()));
}

/// The table stays in the file, since a run uses few of its rows.
void Executor::embed(const ops::Embed& step) {
  const ops::Matrix& table = step.table;
  for (const ops::Row& row : batch_->rows)
    TANDEM_CHECK(row.token == ops::Row::kFromInputs || static_cast<size_t>(row.token) < table.rows);
  table.tensor.file->check_after([&] {
    threads_.for_each(active_.size(), [&](size_t row, size_t thread) {
      const Token token = batch_->rows[active_[row]].token;
      if (token == ops::Row::kFromInputs) return;
      const std::span bytes(workspace_.embedding_rows + thread * table.row_bytes(), table.row_bytes());
      table.tensor.file->read_unchecked(table.file_offset(0, static_cast<size_t>(token)), bytes);
      quant::decode(table.tensor.type, bytes.data(), {workspace_.buffers[step.out].row(row), table.columns});
      if (step.scale != 1) kernels_.scale(workspace_.buffers[step.out].row(row), step.scale, table.columns);
    });
  });
}

/// Such a step would only add zeros, so adapters that no row uses cost no time.
bool Executor::is_for_idle_adapter(const ops::Step& step) const {
  using Adapter = std::optional<size_t>;
  const auto owner_of = [&](ops::MatrixId id) { return program_.matrices[id].adapter; };
  const Overloaded owner{[](const ops::ScaleByAdapter& s) { return Adapter(s.adapter); },
                         [](const ops::Embed& s) { return s.table.adapter; },
                         [&](const ops::Linear& s) { return owner_of(s.products.front().weights.matrix); },
                         [&](const ops::ExpertsUp& s) { return owner_of(s.matrix); },
                         [&](const ops::ExpertsDown& s) { return owner_of(s.matrix); },
                         [&](const ops::ExpertsApart& s) { return owner_of(s.matrix); },
                         [](const auto&) { return Adapter(); }};
  const Adapter adapter = std::visit(owner, step);
  return adapter &&
         std::ranges::all_of(batch_->spans, [&](const ops::Span& span) { return span.adapter_scale(*adapter) == 0; });
}

/// The rows are as short as the adapter's rank, so other threads would not help.
void Executor::scale_by_adapter(const ops::ScaleByAdapter& step) {
  const Buffer& values = workspace_.buffers[step.values];
  for (size_t row = 0; row < active_.size(); ++row) {
    const float scale = places_[active_[row]].span->adapter_scale(step.adapter);
    if (scale == 0) {
      std::fill_n(values.row(row), values.width, 0.0F);
    } else {
      kernels_.scale(values.row(row), scale * step.factor, values.width);
    }
  }
}

void Executor::select_rows(const ops::SelectRows& step) {
  size_t kept = 0;
  for (size_t row = 0; row < active_.size(); ++row) {
    if (!batch_->rows[active_[row]].wants_logits) continue;
    for (const ops::BufferId id : step.buffers) {
      const Buffer& buffer = workspace_.buffers[id];
      if (kept != row) std::copy_n(buffer.row(row), buffer.width, buffer.row(kept));
    }
    active_[kept++] = active_[row];
  }
  active_.resize(kept);
}

}  // namespace tandem::cpu

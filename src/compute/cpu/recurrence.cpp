#include "compute/cpu/recurrence.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <numeric>

namespace tandem::cpu {
namespace {

/// The queries and keys of this many tokens fit in the first-level cache beside a strip of state.
constexpr size_t kRunTokens = 16;

/// Under the root when a query or key is brought to unit length.
constexpr float kLengthEpsilon = 1e-6F;

/// What is left below e^-60 is dropped, lest it be subnormal.
float decay_of(const ops::DeltaHead& head, float alpha) {
  const float x = alpha + head.bias;
  const float exponent = head.rate * (x > 20 ? x : std::log1p(std::exp(x)));
  return exponent < -60 ? 0 : std::exp(exponent);
}

}  // namespace

Recurrence::Recurrence(const ops::Program& program, const ops::Capacity& capacity, const Kernels& kernels,
                       ThreadPool& threads, Arena& arena)
    : kernels_(kernels),
      threads_(threads),
      shape_(program.delta_net),
      layers_(program.state_layers),
      padded_value_size_(round_up(shape_.value_size, kPanelRows)),
      history_floats_(round_up((shape_.taps - 1) * shape_.channels(), kPanelRows)),
      head_floats_(shape_.key_size * padded_value_size_),
      layer_floats_(history_floats_ + shape_.value_heads * head_floats_) {
  if (layers_ == 0) return;
  // With these weights, an RMS norm gives unit length, and for queries the further 1 / sqrt(size).
  const auto size = static_cast<float>(shape_.key_size);
  key_scales_.assign(shape_.key_size, 1 / std::sqrt(size));
  query_scales_.assign(shape_.key_size, 1 / size);
  for (size_t thread = 0; thread < threads.size(); ++thread) {
    scratch_.push_back({.queries = arena.take<float>(kRunTokens * shape_.key_size),
                        .keys = arena.take<float>(kRunTokens * shape_.key_size),
                        .values = arena.take<float>(kRunTokens * padded_value_size_),
                        .decays = arena.take<float>(kRunTokens),
                        .betas = arena.take<float>(kRunTokens),
                        .gate = arena.take<float>(padded_value_size_),
                        .piece = arena.take<float>(std::max(history_floats_, head_floats_))});
  }
  const auto log_of = [&](ops::BufferId id) {
    return Buffer::take(arena, capacity.draft_rows, program.buffer_widths[id]);
  };
  for (const ops::RecurrentLayer& layer : program.recurrent_layers())
    logs_.push_back({layer, log_of(layer.net->channels), log_of(layer.net->betas), log_of(layer.net->alphas)});
  counting_.resize(capacity.rows);
  std::iota(counting_.begin(), counting_.end(), 0);
}

void Recurrence::begin_batch(std::span<const ops::Span> spans, std::span<const ops::RowPlace> places,
                             std::byte* states) {
  spans_ = spans;
  states_ = states;
  if (layers_ > 0) branches_.find(places);
}

template <class Advance>
void Recurrence::walk(const ops::Span& span, size_t first_float, size_t floats, size_t thread,
                      const Advance& advance) const {
  float* piece = reinterpret_cast<float*>(states_ + span.state_slot * state_bytes()) + first_float;
  if (span.past_length == 0) std::fill_n(piece, floats, 0.0F);
  const auto in_runs = [&](float* state, ops::Path rows) {
    for (size_t done = 0; done < rows.size(); done += kRunTokens)
      advance(state, rows.subspan(done, std::min(kRunTokens, rows.size() - done)));
  };
  if (span.is_draft) {
    for (const ops::Branches::Branch& branch : branches_.list) {
      if (branch.span != &span) continue;
      std::copy_n(piece, floats, scratch_[thread].piece);
      in_runs(scratch_[thread].piece, branches_.path(branch));
    }
    return;
  }
  const ops::Path rows = ops::Path(counting_).subspan(span.first_row, span.row_count);
  size_t done = 0;
  for (const ops::Snapshot& snapshot : span.snapshots) {
    in_runs(piece, rows.first(snapshot.rows).subspan(done));
    done = snapshot.rows;
    std::memcpy(snapshot.destination + first_float * sizeof(float), piece, floats * sizeof(float));
  }
  in_runs(piece, rows.subspan(done));
}

void Recurrence::run(const ops::Convolve& step, std::span<const Buffer> buffers) {
  const Buffer& channels = buffers[step.channels];
  const Buffer& log = logs_[step.state_layer].channels;
  threads_.for_each(spans_.size() * step.filters.size(), [&](size_t task, size_t thread) {
    const ops::Span& span = spans_[task % spans_.size()];
    const ops::Filter& filter = step.filters[task / spans_.size()];
    const size_t count = filter.taps.size() / shape_.taps;
    for (size_t row = span.first_row; span.is_draft && row < span.first_row + span.row_count; ++row)
      std::copy_n(channels.row(row) + filter.column, count, log.row(row) + filter.column);
    walk(span, step.state_layer * layer_floats_ + (shape_.taps - 1) * filter.first_channel, (shape_.taps - 1) * count,
         thread, [&](float* history, ops::Path rows) {
           for (const uint32_t row : rows) {
             float* values = channels.row(row) + filter.column;
             if (span.is_draft) std::copy_n(log.row(row) + filter.column, count, values);  // Branches share rows.
             kernels_.convolve(values, history, filter.taps.data(), shape_.taps, count);
           }
         });
  });
}

void Recurrence::run(const ops::DeltaNet& step, std::span<const Buffer> buffers) {
  const Log& log = logs_[step.state_layer];
  std::copy_n(buffers[step.betas].data, branches_.end_row * log.betas.stride, log.betas.data);
  std::copy_n(buffers[step.alphas].data, branches_.end_row * log.alphas.stride, log.alphas.data);
  threads_.for_each(spans_.size() * step.heads.size(), [&](size_t task, size_t thread) {
    const size_t index = task / spans_.size();
    walk(spans_[task % spans_.size()], step.state_layer * layer_floats_ + history_floats_ + index * head_floats_,
         head_floats_, thread,
         [&](float* state, ops::Path rows) { advance_head(step, buffers, index, state, rows, scratch_[thread]); });
  });
}

void Recurrence::replay(const ops::Span& span, ops::Path path, std::span<const Buffer> buffers) {
  ops::Span chain = span;
  chain.first_row = branches_.end_row = 0;
  chain.row_count = path.size();
  chain.is_draft = false;
  spans_ = {&chain, 1};
  for (const auto& [steps, channels, betas, alphas] : logs_) {
    const auto restore = [&](const Buffer& log, ops::BufferId id) {
      for (size_t row = 0; row < path.size(); ++row)
        std::copy_n(log.row(span.first_row + path[row]), log.width, buffers[id].row(row));
    };
    restore(channels, steps.net->channels);
    restore(betas, steps.net->betas);
    restore(alphas, steps.net->alphas);
    run(*steps.convolve, buffers);
    run(*steps.net, buffers);
  }
  spans_ = {};
}

void Recurrence::advance_head(const ops::DeltaNet& step, std::span<const Buffer> buffers, size_t index, float* state,
                              ops::Path rows, const ThreadScratch& scratch) const {
  const ops::DeltaHead& head = step.heads[index];
  const size_t size = shape_.key_size;
  const float epsilon = kLengthEpsilon / static_cast<float>(size);
  for (size_t t = 0; t < rows.size(); ++t) {
    const size_t row = rows[t];
    const float* channels = buffers[step.channels].row(row);
    kernels_.normalise(channels + head.query, query_scales_.data(), epsilon, size, scratch.queries + t * size);
    kernels_.normalise(channels + head.key, key_scales_.data(), epsilon, size, scratch.keys + t * size);
    float* values = scratch.values + t * padded_value_size_;
    std::fill(std::copy_n(channels + head.value, shape_.value_size, values), values + padded_value_size_, 0.0F);
    scratch.decays[t] = decay_of(head, buffers[step.alphas].row(row)[head.alpha]);
    scratch.betas[t] = 1 / (1 + std::exp(-buffers[step.betas].row(row)[head.beta]));
  }
  kernels_.apply_delta_rule({.state = state,
                             .key_size = size,
                             .padded_value_size = padded_value_size_,
                             .tokens = rows.size(),
                             .queries = scratch.queries,
                             .keys = scratch.keys,
                             .decays = scratch.decays,
                             .betas = scratch.betas,
                             .values = scratch.values});
  for (size_t t = 0; t < rows.size(); ++t) {
    float* values = scratch.values + t * padded_value_size_;
    kernels_.normalise(values, step.norm.weights.data(), step.norm.epsilon, shape_.value_size, values);
    std::copy_n(buffers[step.gates].row(rows[t]) + head.gate, shape_.value_size, scratch.gate);
    kernels_.gate(scratch.gate, values, padded_value_size_);
    std::copy_n(scratch.gate, shape_.value_size, buffers[step.out].row(rows[t]) + index * shape_.value_size);
  }
}

}  // namespace tandem::cpu

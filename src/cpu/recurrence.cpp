#include "cpu/recurrence.h"

#include <algorithm>
#include <cmath>
#include <cstring>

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

Recurrence::Recurrence(const ops::Program& program, const Kernels& kernels, ThreadPool& threads, Arena& arena)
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
                        .gate = arena.take<float>(padded_value_size_)});
  }
}

void Recurrence::begin_batch(std::span<const ops::Span> spans, std::byte* states) {
  spans_ = spans;
  states_ = states;
}

template <class Advance>
void Recurrence::walk(const ops::Span& span, size_t first_float, size_t floats, const Advance& advance) const {
  float* piece = reinterpret_cast<float*>(states_ + span.state_slot * state_bytes()) + first_float;
  if (span.past_length == 0) std::fill_n(piece, floats, 0.0F);
  size_t done = 0;
  const auto advance_to = [&](size_t end) {
    for (; done < end; done = std::min(done + kRunTokens, end)) {
      advance(piece, span.first_row + done, std::min(kRunTokens, end - done));
    }
  };
  for (const ops::Snapshot& snapshot : span.snapshots) {
    advance_to(snapshot.rows);
    std::memcpy(snapshot.destination + first_float * sizeof(float), piece, floats * sizeof(float));
  }
  advance_to(span.row_count);
}

void Recurrence::run(const ops::Convolve& step, std::span<const Buffer> buffers) {
  threads_.for_each(spans_.size() * step.filters.size(), [&](size_t task, size_t /*thread*/) {
    const ops::Filter& filter = step.filters[task / spans_.size()];
    const size_t count = filter.taps.size() / shape_.taps;
    walk(spans_[task % spans_.size()], step.state_layer * layer_floats_ + (shape_.taps - 1) * filter.first_channel,
         (shape_.taps - 1) * count, [&](float* history, size_t first_row, size_t rows) {
           for (size_t row = first_row; row < first_row + rows; ++row) {
             kernels_.convolve(buffers[step.channels].row(row) + filter.column, history, filter.taps.data(),
                               shape_.taps, count);
           }
         });
  });
}

void Recurrence::run(const ops::DeltaNet& step, std::span<const Buffer> buffers) {
  threads_.for_each(spans_.size() * step.heads.size(), [&](size_t task, size_t thread) {
    const size_t index = task / spans_.size();
    walk(spans_[task % spans_.size()], step.state_layer * layer_floats_ + history_floats_ + index * head_floats_,
         head_floats_, [&](float* state, size_t first_row, size_t rows) {
           advance_head(step, buffers, index, state, first_row, rows, scratch_[thread]);
         });
  });
}

void Recurrence::advance_head(const ops::DeltaNet& step, std::span<const Buffer> buffers, size_t index, float* state,
                              size_t first_row, size_t rows, const ThreadScratch& scratch) const {
  const ops::DeltaHead& head = step.heads[index];
  const size_t size = shape_.key_size;
  const float epsilon = kLengthEpsilon / static_cast<float>(size);
  for (size_t t = 0; t < rows; ++t) {
    const size_t row = first_row + t;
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
                             .tokens = rows,
                             .queries = scratch.queries,
                             .keys = scratch.keys,
                             .decays = scratch.decays,
                             .betas = scratch.betas,
                             .values = scratch.values});
  for (size_t t = 0; t < rows; ++t) {
    float* values = scratch.values + t * padded_value_size_;
    kernels_.normalise(values, step.norm.weights.data(), step.norm.epsilon, shape_.value_size, values);
    std::copy_n(buffers[step.gates].row(first_row + t) + head.gate, shape_.value_size, scratch.gate);
    kernels_.gate(scratch.gate, values, padded_value_size_);
    std::copy_n(scratch.gate, shape_.value_size, buffers[step.out].row(first_row + t) + index * shape_.value_size);
  }
}

}  // namespace tandem::cpu

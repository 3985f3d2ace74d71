#include "compute/cuda/recurrence.h"

namespace tandem::cuda {
namespace {

Run whole_run(const ops::Span& span) {
  return {count_of(span.first_row), count_of(span.row_count), count_of(span.state_slot), span.past_length == 0};
}

}  // namespace

Recurrence::Recurrence(const ops::Program& program, const ops::Capacity& capacity, Constants& constants, Arena& arena)
    : constants_(constants) {
  const auto log_of = [&](ops::BufferId id) {
    return arena.take<float>(capacity.draft_rows * program.buffer_widths[id]);
  };
  for (const ops::RecurrentLayer& steps : program.recurrent_layers()) {
    const ops::DeltaNetShape& shape = steps.shape;
    Layer& layer = layers_[steps.net->cache] = {steps,
                                                state_floats_,
                                                (shape.taps - 1) * shape.channels(),
                                                shape.value_heads * shape.value_size * shape.key_size,
                                                log_of(steps.net->channels),
                                                log_of(steps.net->betas),
                                                log_of(steps.net->alphas)};
    state_floats_ += layer.history_floats + layer.matrix_floats;
    add_filters(layer, constants);
    add_heads(layer, constants);
  }
  if (layers_.empty()) return;
  runs_.reserve(capacity.rows);
  device_runs_ = arena.take<Run>(capacity.rows);
  device_paths_ = arena.take<uint32_t>(ops::Branches::most_rows(capacity.draft_rows));
}

void Recurrence::add_filters(Layer& layer, Constants& constants) {
  std::vector<uint32_t> columns(layer.shape.channels());
  std::vector<float> taps(layer.shape.taps * columns.size());
  for (const ops::Filter& filter : layer.convolve->filters) {
    const size_t count = filter.taps.size() / layer.shape.taps;
    for (size_t i = 0; i < count; ++i) columns[filter.first_channel + i] = count_of(filter.column + i);
    for (size_t tap = 0; tap < layer.shape.taps; ++tap) {
      std::copy_n(&filter.taps[tap * count], count, &taps[tap * columns.size() + filter.first_channel]);
    }
  }
  layer.columns = constants.upload(columns);
  layer.taps = constants.upload(taps);
}

void Recurrence::add_heads(Layer& layer, Constants& constants) {
  std::vector<DeltaHead> heads;
  heads.reserve(layer.net->heads.size());
  for (const ops::DeltaHead& h : layer.net->heads) {
    heads.push_back({count_of(h.query), count_of(h.key), count_of(h.value), count_of(h.gate), count_of(h.beta),
                     count_of(h.alpha), h.rate, h.bias});
  }
  layer.heads = constants.upload(heads);
  constants.keep(layer.net->norm.weights);
}

/// A few rows are launched as if each were a span, since a graph cannot know. The runs beyond the spans are empty.
void Recurrence::begin_batch(std::span<const ops::Span> spans, std::span<const ops::RowPlace> places,
                             const Frame& frame, StagingBuffer& staging_buffer) {
  if (layers_.empty()) return;
  spans_ = spans;
  runs_.clear();
  branches_.find(places);
  for (const ops::Span& span : spans) {
    if (!span.is_draft) runs_.push_back(span.snapshots.empty() ? whole_run(span) : Run{});
  }
  for (const auto& [span, first, count] : branches_.list)
    runs_.push_back({count_of(first), count_of(count), count_of(span->state_slot), span->past_length == 0, true});
  if (frame.has_few_rows()) runs_.resize(frame.rows);
  staging_buffer.send<Run>(device_runs_, runs_);
  staging_buffer.send<uint32_t>(device_paths_, branches_.rows);
}

void Recurrence::log(ops::BufferId id, float* to, const Frame& frame) const {
  if (logs())
    frame.gpu.copy(Stream::Compute, to, frame.buffers[id].data,
                   branches_.end_row * frame.buffers[id].width * sizeof(float));
}

void Recurrence::replay(const ops::Span& span, ops::Path path, Frame frame, StagingBuffer& staging_buffer) {
  ops::Span chain = span;
  chain.first_row = 0;
  chain.row_count = frame.rows = count_of(path.size());
  chain.is_draft = false;
  begin_batch({&chain, 1}, {}, frame, staging_buffer);
  const auto restore = [&](const float* from, ops::BufferId id) {
    const auto [data, width] = frame.buffers[id];
    for (size_t first = 0, end = 1; first < path.size(); first = end++) {
      while (end < path.size() && path[end] == path[end - 1] + 1) ++end;
      frame.gpu.copy(Stream::Compute, data + first * width, from + (span.first_row + path[first]) * width,
                     (end - first) * width * sizeof(float));
    }
  };
  for (const auto& [cache, layer] : layers_) {
    restore(layer.channels, layer.net->channels);
    restore(layer.betas, layer.net->betas);
    restore(layer.alphas, layer.net->alphas);
    run(*layer.convolve, frame);
    run(*layer.net, frame);
  }
  spans_ = {};
}

template <class Arguments>
void Recurrence::advance(Arguments arguments, Grid grid, size_t first_float, size_t floats, const Frame& frame) const {
  Runs& runs = arguments.runs = {device_runs_, {}, states_ + first_float, state_floats_, device_paths_};
  grid.x = frame.has_few_rows() ? frame.rows : count_of(runs_.size());
  frame.gpu.launch(arguments, grid);
  runs.list = nullptr;
  grid.x = 1;
  for (const ops::Span& span : spans_) {
    if (span.snapshots.empty()) continue;
    runs.only = whole_run(span);
    const auto advance_to = [&](size_t rows) {
      runs.only.rows = count_of(span.first_row + rows) - runs.only.first_row;
      frame.gpu.launch(arguments, grid);
      runs.only.first_row += runs.only.rows;
      runs.only.starts_afresh = false;
    };
    for (const ops::Snapshot& snapshot : span.snapshots) {
      advance_to(snapshot.rows);
      frame.gpu.copy(Stream::Compute, snapshot.destination + first_float * sizeof(float),
                     runs.states + span.state_slot * runs.slot_floats, floats * sizeof(float));
    }
    advance_to(span.row_count);
  }
}

void Recurrence::run(const ops::Convolve& step, const Frame& frame) const {
  const Buffer& values = frame.buffers[step.channels];
  const Layer& layer = layers_.at(step.cache);
  log(step.channels, layer.channels, frame);
  advance(Convolve{{},
                   values.data,
                   values.width,
                   count_of(layer.shape.channels()),
                   count_of(layer.shape.taps),
                   layer.columns,
                   layer.taps,
                   layer.channels},
          along_y(1, layer.shape.channels()), layer.first_float, layer.history_floats, frame);
}

void Recurrence::run(const ops::DeltaNet& step, const Frame& frame) const {
  const auto source = [&](ops::BufferId id) { return Source{frame.buffers[id].data, frame.buffers[id].width}; };
  const Layer& layer = layers_.at(step.cache);
  const uint32_t count = count_of(layer.shape.value_heads);
  const uint32_t size = count_of(layer.shape.value_size);
  float* out = frame.buffers[step.out].data;
  log(step.betas, layer.betas, frame);
  log(step.alphas, layer.alphas, frame);
  advance(ApplyDeltaRule{{},
                         layer.heads,
                         count,
                         count_of(layer.shape.key_size),
                         size,
                         source(step.channels),
                         source(step.betas),
                         source(step.alphas),
                         out},
          {1, count, count_of(ceil_div(size, ApplyDeltaRule::kColumns)), ApplyDeltaRule::kThreads},
          layer.first_float + layer.history_floats, layer.matrix_floats, frame);
  frame.gpu.launch(GateHeads{layer.heads, count, size, source(step.gates), constants_.find(step.norm), out},
                   {frame.rows, count});
}

}  // namespace tandem::cuda

#include "compute/cuda/recurrence.h"

namespace tandem::cuda {
namespace {

Run whole_run(const ops::Span& span) {
  return {count_of(span.first_row), count_of(span.row_count), count_of(span.state_slot), span.past_length == 0};
}

}  // namespace

Recurrence::Recurrence(const ops::Program& program, const ops::Capacity& capacity, Constants& constants, Arena& arena)
    : shape_(program.delta_net),
      constants_(constants),
      layers_(program.state_layers),
      history_floats_((shape_.taps - 1) * shape_.channels()),
      matrix_floats_(shape_.value_heads * shape_.value_size * shape_.key_size) {
  if (layers_.empty()) return;
  const auto log_of = [&](ops::BufferId id) {
    return arena.take<float>(capacity.draft_rows * program.buffer_widths[id]);
  };
  for (const ops::RecurrentLayer& steps : program.recurrent_layers()) {
    layers_[steps.net->state_layer] = {.steps = steps,
                                       .channels = log_of(steps.net->channels),
                                       .betas = log_of(steps.net->betas),
                                       .alphas = log_of(steps.net->alphas)};
    add_filters(*steps.convolve, constants);
    add_heads(*steps.net, constants);
  }
  runs_.reserve(capacity.rows);
  device_runs_ = arena.take<Run>(capacity.rows);
  device_paths_ = arena.take<uint32_t>(ops::Branches::most_rows(capacity.draft_rows));
}

void Recurrence::add_filters(const ops::Convolve& step, Constants& constants) {
  std::vector<uint32_t> columns(shape_.channels());
  std::vector<float> taps(shape_.taps * columns.size());
  for (const ops::Filter& filter : step.filters) {
    const size_t count = filter.taps.size() / shape_.taps;
    for (size_t i = 0; i < count; ++i) columns[filter.first_channel + i] = count_of(filter.column + i);
    for (size_t tap = 0; tap < shape_.taps; ++tap) {
      std::copy_n(&filter.taps[tap * count], count, &taps[tap * columns.size() + filter.first_channel]);
    }
  }
  layers_[step.state_layer].columns = constants.upload(columns);
  layers_[step.state_layer].taps = constants.upload(taps);
}

void Recurrence::add_heads(const ops::DeltaNet& step, Constants& constants) {
  std::vector<DeltaHead> heads;
  heads.reserve(step.heads.size());
  for (const ops::DeltaHead& h : step.heads) {
    heads.push_back({count_of(h.query), count_of(h.key), count_of(h.value), count_of(h.gate), count_of(h.beta),
                     count_of(h.alpha), h.rate, h.bias});
  }
  layers_[step.state_layer].heads = constants.upload(heads);
  constants.keep(step.norm.weights);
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
  for (const Layer& layer : layers_) {
    restore(layer.channels, layer.steps.net->channels);
    restore(layer.betas, layer.steps.net->betas);
    restore(layer.alphas, layer.steps.net->alphas);
    run(*layer.steps.convolve, frame);
    run(*layer.steps.net, frame);
  }
  spans_ = {};
}

template <class Arguments>
void Recurrence::advance(Arguments arguments, Grid grid, size_t first_float, size_t floats, const Frame& frame) const {
  Runs& runs = arguments.runs = {device_runs_, {}, states_ + first_float, state_bytes() / sizeof(float), device_paths_};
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
  const Layer& layer = layers_[step.state_layer];
  log(step.channels, layer.channels, frame);
  advance(Convolve{{},
                   values.data,
                   values.width,
                   count_of(shape_.channels()),
                   count_of(shape_.taps),
                   layer.columns,
                   layer.taps,
                   layer.channels},
          along_y(1, shape_.channels()), step.state_layer * (history_floats_ + matrix_floats_), history_floats_, frame);
}

void Recurrence::run(const ops::DeltaNet& step, const Frame& frame) const {
  const auto source = [&](ops::BufferId id) { return Source{frame.buffers[id].data, frame.buffers[id].width}; };
  const DeltaHead* heads = layers_[step.state_layer].heads;
  const uint32_t count = count_of(shape_.value_heads);
  const uint32_t size = count_of(shape_.value_size);
  float* out = frame.buffers[step.out].data;
  log(step.betas, layers_[step.state_layer].betas, frame);
  log(step.alphas, layers_[step.state_layer].alphas, frame);
  advance(ApplyDeltaRule{{},
                         heads,
                         count,
                         count_of(shape_.key_size),
                         size,
                         source(step.channels),
                         source(step.betas),
                         source(step.alphas),
                         out},
          {1, count, count_of(ceil_div(size, ApplyDeltaRule::kColumns)), ApplyDeltaRule::kThreads},
          step.state_layer * (history_floats_ + matrix_floats_) + history_floats_, matrix_floats_, frame);
  frame.gpu.launch(GateHeads{heads, count, size, source(step.gates), constants_.find(step.norm), out},
                   {frame.rows, count});
}

}  // namespace tandem::cuda

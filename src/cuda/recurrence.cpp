#include "cuda/recurrence.h"

namespace tandem::cuda {
namespace {

Run whole_run(const ops::Span& span) {
  return {count_of(span.first_row), count_of(span.row_count), count_of(span.state_slot), span.past_length == 0};
}

}  // namespace

Recurrence::Recurrence(const ops::Program& program, size_t max_rows, Constants& constants, Arena& arena)
    : shape_(program.delta_net),
      constants_(constants),
      layers_(program.state_layers),
      history_floats_((shape_.taps - 1) * shape_.channels()),
      matrix_floats_(shape_.value_heads * shape_.value_size * shape_.key_size) {
  if (layers_.empty()) return;
  for (const ops::Step& step : program.steps) {
    if (const auto* convolve = std::get_if<ops::Convolve>(&step)) add_filters(*convolve, constants);
    if (const auto* net = std::get_if<ops::DeltaNet>(&step)) add_heads(*net, constants);
  }
  runs_.reserve(max_rows);
  device_runs_ = arena.take<Run>(max_rows);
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
void Recurrence::begin_batch(std::span<const ops::Span> spans, const Frame& frame, Mailbox& mailbox) {
  if (layers_.empty()) return;
  spans_ = spans;
  runs_.clear();
  for (const ops::Span& span : spans) runs_.push_back(span.snapshots.empty() ? whole_run(span) : Run{});
  if (frame.has_few_rows()) runs_.resize(frame.rows);
  mailbox.send<Run>(device_runs_, runs_);
}

template <class Arguments>
void Recurrence::advance(Arguments arguments, Grid grid, size_t first_float, size_t floats, const Frame& frame) const {
  Runs& runs = arguments.runs = {device_runs_, {}, states_ + first_float, state_bytes() / sizeof(float)};
  grid.x = frame.has_few_rows() ? frame.rows : count_of(spans_.size());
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
  advance(
      Convolve{
          {}, values.data, values.width, count_of(shape_.channels()), count_of(shape_.taps), layer.columns, layer.taps},
      along_y(1, shape_.channels()), step.state_layer * (history_floats_ + matrix_floats_), history_floats_, frame);
}

void Recurrence::run(const ops::DeltaNet& step, const Frame& frame) const {
  const auto source = [&](ops::BufferId id) { return Source{frame.buffers[id].data, frame.buffers[id].width}; };
  const DeltaHead* heads = layers_[step.state_layer].heads;
  const uint32_t count = count_of(shape_.value_heads);
  const uint32_t size = count_of(shape_.value_size);
  float* out = frame.buffers[step.out].data;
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

#include "runtime/plan/partition.h"

#include <algorithm>
#include <optional>
#include <set>

#include "compute/ops/operands.h"
#include "runtime/placement/tensor_names.h"

namespace tandem::plan {
namespace {

/// With fewer rows than these, for a dense matrix or for the average expert, tensor cores work on half-empty tiles.
constexpr size_t kMicroBatchRows = 128;
constexpr size_t kMicroBatchExpertRows = 32;

/// GPUs overlap if each has layers and is visited once. With offloaded experts, every micro-batch would upload them
/// again.
size_t count_overlapping_gpus(const Partition& partition) {
  std::vector<size_t> visited;
  for (const Action& action : partition.actions) {
    if (std::holds_alternative<JoinExperts>(action.what)) return 0;
    const auto* run = std::get_if<RunSegment>(&action.what);
    if (run == nullptr || (!visited.empty() && visited.back() == run->device)) continue;
    if (std::ranges::count(visited, run->device) > 0) return 0;
    visited.push_back(run->device);
  }
  std::set<size_t> gpus;
  for (const auto& [layer, device] : partition.mixers) gpus.insert(device);
  gpus.erase(kHost);
  return gpus.size() > 1 ? gpus.size() : 0;
}

size_t fewest_micro_batch_rows(const ops::Program& program) {
  size_t rows = kMicroBatchRows;
  for (const auto* step : program.steps_of<ops::Experts>()) {
    const size_t used = program.buffer_widths[step->choices] / 2;
    rows = std::max(rows, kMicroBatchExpertRows * program.matrices[step->down].experts / used);
  }
  return rows;
}

class Partitioner {
 public:
  Partitioner(const ops::Program& program, const DeviceMap& device_map)
      : whole_(program),
        device_map_(device_map),
        widths_(program.buffer_widths),
        holders_(widths_.size()),
        has_selected_(device_map.devices),
        offloaded_layers_(device_map.devices) {
    result_.parts.assign(device_map.devices, {.ropes = program.ropes, .logits = program.logits});
    for (const ops::Step& step : program.steps) {
      ++next_step_;
      std::visit([&](const auto& kind) { place(kind); }, step);
      if (!program.hidden_output || program.hidden_output->steps != next_step_) continue;
      join();
      act(ReadHiddenStates{producer_of(program.hidden_output->buffer), program.hidden_output->buffer});
    }
    if (!holders_[program.logits].empty()) result_.logits_device = producer_of(program.logits);
    for (ops::Program& part : result_.parts) part.buffer_widths.resize(widths_.size());
    for (ops::CacheId id = 0; id < program.caches.size(); ++id) {
      if (!caches_.contains(id)) result_.parts[kHost].caches.push_back(program.caches[id]);  // No step uses it.
    }
    result_.overlapping_gpus = count_overlapping_gpus(result_);
    result_.micro_batch_rows = fewest_micro_batch_rows(program);
  }

  Partition take() { return std::move(result_); }

 private:
  /// A cache's device, and its id in that device's part.
  struct PlacedCache {
    size_t device;
    ops::CacheId id;
  };

  struct StartedExperts {
    JoinExperts join;
    ops::Experts step;
  };

  size_t device_of(const std::string& tensor) { return result_.tensors[tensor] = device_map_.device_of(tensor); }
  size_t device_of(ops::MatrixId id) { return device_of(placed_name(whole_.matrices[id])); }
  size_t producer_of(ops::BufferId id) const { return holders_[id].front(); }

  /// The device of the next table, norm or dense matrix, for a step that only prepares a buffer for what follows.
  size_t next_device() {
    for (const ops::Step& step : std::span(whole_.steps).subspan(next_step_)) {
      if (const auto* embed = std::get_if<ops::Embed>(&step)) return device_of(embed->table.tensor.name);
      if (const auto* norm = std::get_if<ops::Normalise>(&step)) return device_of(norm->norm.tensor);
      if (const auto* linear = std::get_if<ops::Linear>(&step))
        return device_of(linear->products.front().weights.matrix);
    }
    return kHost;
  }

  /// One of two buffers of that width, which only split steps use.
  ops::BufferId spare_buffer(size_t width, size_t which) {
    const auto [entry, is_new] = spares_.try_emplace({width, which}, widths_.size());
    if (is_new) {
      widths_.push_back(width);
      holders_.emplace_back();
    }
    return entry->second;
  }

  void place(const ops::Embed& step) {
    if (step.table.adapter) return emit(step, kHost);  // A GPU holds one table at most.
    const std::string& name = step.table.tensor.name;
    emit(step, name == formats::kNgramTable ? result_.tensors[name] = kHost : device_of(name));
  }
  void place(const ops::EmbedNgrams& step) {
    result_.tensors[step.table.tensor.name] = kHost;
    emit(step, add_cache(step.cache, kHost));
  }
  void place(const ops::Normalise& step) {
    layer_ = placement::layer_of(step.norm.tensor).value_or(layer_);
    emit(step, device_of(step.norm.tensor));
  }

  void place(const ops::ApplyLayerNorm& step) { emit(step, device_of(step.norm.tensor)); }

  void place(const ops::Linear& step) {
    std::map<size_t, ops::Linear, std::greater<>> by_device;  // GPUs first, so that they work beside the host.
    for (const ops::Linear::Product& product : step.products) {
      by_device.try_emplace(device_of(product.weights.matrix), ops::Linear{step.in})
          .first->second.products.push_back(product);
    }
    for (const auto& [device, piece] : by_device) emit(piece, device);
  }

  void place(const ops::GatedUp& step) {
    if (device_of(step.gate.matrix) == device_of(step.up.matrix)) return emit(step, device_of(step.up.matrix));
    const ops::BufferId up = spare_buffer(widths_[step.out], 0);
    place(ops::Linear{step.in, {{step.gate, step.out}, {step.up, up}}});
    place(ops::ApplyGlu{step.out, up, step.glu});
  }

  void place(const ops::Experts& step) {
    const size_t device = device_of(step.down);
    if (device_of(step.gate) == device && device_of(step.up) == device) {
      return device == kHost && producer_of(step.choices) != kHost ? offload(step, producer_of(step.choices))
                                                                   : emit(step, device);
    }
    const size_t width = widths_[step.choices] / 2 * whole_.matrices[step.down].columns;
    const ops::ApplyGlu glu{spare_buffer(width, 0), spare_buffer(width, 1), step.glu};
    place(ops::ExpertsUp{step.in, step.choices, step.gate, glu.gate});
    place(ops::ExpertsUp{step.in, step.choices, step.up, glu.up});
    emit(glu, device);
    place(ops::ExpertsDown{glu.gate, step.choices, step.down, step.out});
  }

  void place(const ops::ExpertsUp& step) { emit(step, device_of(step.matrix)); }
  void place(const ops::ExpertsDown& step) { emit(step, device_of(step.matrix)); }
  void place(const ops::ExpertsApart& step) { emit(step, device_of(step.matrix)); }
  void place(const ops::ScaleByAdapter& step) { emit(step, producer_of(step.values)); }
  void place(const ops::HeadLinear& step) { emit(step, device_of(step.matrix)); }
  void place(const ops::ApplyGlu& step) { emit(step, producer_of(step.gate)); }
  void place(const ops::Gate& step) { emit(step, producer_of(step.values)); }
  void place(const ops::Route& step) { emit(step, producer_of(step.logits)); }
  void place(const ops::Silu& step) { emit(step, producer_of(step.values)); }
  void place(const ops::Gelu& step) { emit(step, producer_of(step.values)); }
  void place(const ops::Scale& step) { emit(step, producer_of(step.values)); }
  void place(const ops::SoftCap& step) { emit(step, producer_of(step.values)); }
  void place(const ops::Add& step) { emit(step, producer_of(step.in)); }
  void place(const ops::Clear& step) { emit(step, next_device()); }
  void place(const ops::Concatenate& step) { emit(step, next_device()); }
  void place(const ops::MixStreams& step) { emit(step, producer_of(step.gates)); }
  void place(const ops::InjectStreams& step) { emit(step, producer_of(step.gates)); }
  void place(const ops::GateStreams& step) { emit(step, producer_of(step.keys)); }

  void place(const ops::StoreKv& step) { emit(step, place_cache(step.cache, step.keys)); }
  void place(const ops::StoreIndexKeys& step) { emit(step, add_cache(step.cache, result_.mixers.at(layer_))); }
  void place(const ops::SelectBlocks& step) { emit(step, caches_.at(step.cache).device); }
  void place(const ops::Attend& step) { emit(step, caches_.at(step.cache).device); }
  /// It does not count among the mixers, since micro-batches would cut its spans.
  void place(const ops::AttendBidirectional& step) {
    emit(step, device_map_.keeps_kv_on_host ? kHost : producer_of(step.queries));
  }
  void place(const ops::Convolve& step) { emit(step, place_cache(step.cache, step.channels)); }
  void place(const ops::DeltaNet& step) { emit(step, caches_.at(step.cache).device); }

  void place(const ops::SelectRows& step) {
    join();
    std::map<size_t, ops::SelectRows> by_device;
    for (const ops::BufferId id : step.buffers) by_device[producer_of(id)].buffers.push_back(id);
    for (const auto& [device, piece] : by_device) {
      emit(piece, device);
      has_selected_[device] = true;
    }
    is_for_logits_ = true;
  }

  size_t place_cache(ops::CacheId id, ops::BufferId input) {
    return result_.mixers[layer_] = add_cache(id, device_map_.keeps_kv_on_host ? kHost : producer_of(input));
  }

  size_t add_cache(ops::CacheId id, size_t device) {
    caches_[id] = {device, result_.parts[device].caches.size()};
    result_.parts[device].caches.push_back(whole_.caches[id]);
    result_.cache_devices.push_back(device);
    return device;
  }

  void emit(ops::Step step, size_t device) {
    const ops::Operands operands = ops::operands_of(step);
    if (started_ && !can_precede_join(step, operands, device)) join();
    fetch(operands.inputs, device);
    for (const ops::BufferId id : operands.outputs) holders_[id] = {device};
    open_segment(device);
    append(std::move(step), device);
  }

  /// A shared expert only adds to the residual, so the GPU can run it while the host runs the routed ones. Streamed
  /// experts run later, and need their inputs as they were.
  bool can_precede_join(const ops::Step& step, const ops::Operands& operands, size_t device) const {
    const ops::Experts& experts = started_->step;
    const auto* linear = std::get_if<ops::Linear>(&step);
    const bool reads_sum =
        linear != nullptr ? linear->in == experts.out : std::ranges::count(operands.inputs, experts.out) > 0;
    const auto is_there = [&](ops::BufferId id) { return std::ranges::count(holders_[id], device) > 0; };
    const auto is_needed = [&](ops::BufferId id) { return id == experts.in || id == experts.choices; };
    return device == started_->join.gpu && !reads_sum && std::ranges::all_of(operands.inputs, is_there) &&
           std::ranges::none_of(operands.outputs, is_needed);
  }

  /// The GPU's segments before and after the step's own must run next to it, even if they have no steps.
  void offload(const ops::Experts& step, size_t gpu) {
    join();
    fetch({step.in, step.choices, step.out}, gpu);
    open_segment(gpu);
    act(RunSegment{gpu, start_segment(gpu)});
    started_ = {{gpu, offloaded_layers_[gpu]++, start_segment(kHost)}, step};
    append(step, gpu, true);
    append(step, kHost);
    holders_[step.out] = {gpu};
  }

  void join() {
    if (!started_) return;
    act(started_->join);
    open_segment(started_->join.gpu);
    started_.reset();
  }

  void fetch(const std::vector<ops::BufferId>& buffers, size_t device) {
    std::map<size_t, Transfer> by_source;
    for (const ops::BufferId id : buffers) {
      std::vector<size_t>& holders = holders_[id];
      if (std::ranges::count(holders, device) > 0) continue;
      if (holders.empty()) {
        if (id == whole_.input) act(WriteInputs{device, id});
        holders.push_back(device);
        continue;
      }
      const size_t source = *std::ranges::min_element(holders);
      by_source.try_emplace(source, Transfer{source, device}).first->second.buffers.push_back(id);
      holders.push_back(device);
    }
    for (auto& [source, transfer] : by_source) act(std::move(transfer));
  }

  template <class What>
  void act(What what) {
    // In place, since g++ 12 takes a move of the variant for a read of its other alternatives.
    Action& action = result_.actions.emplace_back();
    action.what = std::move(what);
    action.is_for_logits = is_for_logits_;
  }

  size_t start_segment(size_t device) {
    ops::Program& part = result_.parts[device];
    if (!part.steps.empty()) part.cuts.push_back(part.steps.size());
    return part.cuts.size();
  }

  /// Goes on with the device's segment, if nothing has come between.
  void open_segment(size_t device) {
    const auto* last = result_.actions.empty() ? nullptr : std::get_if<RunSegment>(&result_.actions.back().what);
    if (last == nullptr || last->device != device) act(RunSegment{device, start_segment(device)});
    if (is_for_logits_ && !has_selected_[device]) result_.parts[device].steps.emplace_back(ops::SelectRows{});
    if (is_for_logits_) has_selected_[device] = true;
  }

  void append(ops::Step step, size_t device, bool is_offloaded = false) {
    ops::Program& part = result_.parts[device];
    const ops::Operands operands = ops::operands_of(step);
    for (ops::MatrixId* id : operands.matrices) {
      const auto [entry, is_new] = matrices_.try_emplace({device, *id}, part.matrices.size());
      if (is_new) part.matrices.emplace_back(whole_.matrices[*id]).is_offloaded = is_offloaded;
      *id = entry->second;
    }
    if (operands.cache != nullptr) *operands.cache = caches_.at(*operands.cache).id;
    part.buffer_widths.resize(widths_.size());
    for (const auto* ids : {&operands.inputs, &operands.outputs}) {
      for (const ops::BufferId id : *ids) part.buffer_widths[id] = widths_[id];
    }
    part.steps.push_back(std::move(step));
  }

  const ops::Program& whole_;
  const DeviceMap& device_map_;
  Partition result_;
  std::vector<size_t> widths_;
  std::vector<std::vector<size_t>> holders_;  ///< For each buffer, the devices that have it, its producer first.
  std::map<std::pair<size_t, size_t>, ops::BufferId> spares_;
  std::map<ops::CacheId, PlacedCache> caches_;
  std::map<std::pair<size_t, ops::MatrixId>, ops::MatrixId> matrices_;  ///< A device's own id for each that it has.
  std::vector<bool> has_selected_;
  std::vector<size_t> offloaded_layers_;  ///< For each device.
  std::optional<StartedExperts> started_;
  size_t next_step_ = 0;
  size_t layer_ = 0;
  bool is_for_logits_ = false;
};

}  // namespace

uint64_t Partition::transfer_bytes(size_t rows) const {
  size_t widest = 0;
  for (const Action& action : actions) {
    const auto* transfer = std::get_if<Transfer>(&action.what);
    if (transfer == nullptr) continue;
    size_t width = 0;
    for (const ops::BufferId id : transfer->buffers) width += parts[transfer->to].buffer_widths[id];
    widest = std::max(widest, width);
  }
  return rows * widest * sizeof(float);
}

uint64_t Partition::gathered_bytes(size_t logit_rows) const {
  return overlapping_gpus > 0 ? logit_rows * parts[logits_device].vocabulary_size() * sizeof(float) : 0;
}

Partition partition(const ops::Program& program, const DeviceMap& device_map) {
  return Partitioner(program, device_map).take();
}

std::string placed_name(const ops::Matrix& matrix) {
  const bool is_tied_output = matrix.tensor.name == placement::kEmbeddings && !matrix.adapter;
  return std::string(is_tied_output ? placement::kOutput : matrix.tensor.name);
}

}  // namespace tandem::plan

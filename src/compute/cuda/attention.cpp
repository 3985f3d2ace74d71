#include "compute/cuda/attention.h"

#include "compute/ops/kv_codec.h"

namespace tandem::cuda {
namespace {

using ops::kPageTokens;

constexpr uint64_t kBusyWarps = 2048;
constexpr uint64_t kBusyBlocks = 256;

/// Moves `offset` past the side.
KvSide lay_out(ops::KvType type, bool is_keys, uint32_t size, uint32_t& offset, Constants& constants) {
  KvSide side{.type = type, .is_keys = is_keys, .offset = offset};
  const uint32_t values = count_of(kPageTokens) * size;
  if (!is_quantised(type)) {
    offset += values * (type == ops::KvType::F32 ? 4 : 2);
    return side;
  }
  const ops::KvCodec codec(type, size);
  side.bits = count_of(codec.bits());
  side.fine_group = count_of(codec.fine_group());
  side.odd_offset = values / 8 * (side.bits & ~1U);
  side.fine_offset = values / 8 * side.bits;
  side.scale_offset = side.fine_offset + count_of(kPageTokens * codec.fine_scales());
  side.levels = constants.upload(codec.levels());
  side.nearest_codes = constants.upload(codec.nearest_codes());
  side.deviation = codec.deviation();
  offset += side.scale_offset + count_of(kPageTokens * sizeof(uint16_t));
  return side;
}

/// People choose f32 or bf16 for values that a half cannot hold.
bool fits_halves(ops::KvType type) { return type == ops::KvType::F16 || is_quantised(type); }

}  // namespace

Attention::Attention(const ops::Program& program, const ops::Capacity& capacity, Constants& constants, Arena& arena)
    : program_(program), constants_(constants) {
  if (program.kv_layers == 0) return;
  const auto [queries, kv, size] = program.attention;
  const size_t padded = round_up(size, kWarp);
  heads_ = {count_of(queries),
            count_of(kv),
            count_of(size),
            count_of(padded),
            count_of(ops::mixed_block(padded)),
            constants.upload(ops::mixing_signs(padded))};
  layer_.keys = lay_out(capacity.kv_types.keys, true, heads_.padded_size, layer_.head_bytes, constants);
  layer_.values = lay_out(capacity.kv_types.values, false, heads_.padded_size, layer_.head_bytes, constants);
  layer_.page_bytes = program.kv_layers * kv * layer_.head_bytes;
  takes_halves_ = fits_halves(capacity.kv_types.keys) && fits_halves(capacity.kv_types.values);
  for (const ops::Step& any : program.steps) {
    if (const auto* store = std::get_if<ops::StoreKv>(&any)) {
      constants.keep(store->key_norm.weights);
      constants.keep(store->key_balance);
    } else if (const auto* attend = std::get_if<ops::Attend>(&any)) {
      constants.keep(attend->query_norm.weights);
      constants.keep(attend->key_balance);
    }
  }
  const size_t pairs = program.rope.frequencies.size();
  angles_ = {nullptr, constants.upload(program.rope.frequencies), program.rope.magnitude, count_of(pairs),
             arena.take<float>(capacity.rows * 2 * pairs)};
  partial_rows_ = std::max<size_t>(capacity.rows, kMostSplits);
  partials_ = {arena.take<Softmax>(partial_rows_ * queries), arena.take<float>(partial_rows_ * queries * padded)};
  tiles_.reserve(capacity.rows * (1 + queries / kv / QueryTile::kQueries));
  device_tiles_ = arena.take<QueryTile>(tiles_.capacity());
}

void Attention::begin_batch(std::span<const ops::Span> spans, const Frame& frame, StagingBuffer& staging_buffer) {
  if (program_.kv_layers == 0) return;
  angles_.rows = frame.batch.rows;
  frame.gpu.launch(angles_, {.x = frame.rows});
  tiles_.clear();
  if (frame.has_few_rows() || !takes_halves_) return;
  for (const ops::Span& span : spans) {
    const uint32_t queries = count_of(span.row_count) * (heads_.queries / heads_.kv);
    for (uint32_t first = 0; first < queries; first += QueryTile::kQueries) {
      tiles_.push_back({count_of(span.first_row), first, std::min(QueryTile::kQueries, queries - first)});
    }
  }
  staging_buffer.send<QueryTile>(device_tiles_, tiles_);
}

KvLayer Attention::layer(size_t index) const {
  KvLayer one = layer_;
  one.pool += index * heads_.kv * layer_.head_bytes;
  return one;
}

HeadInput Attention::head_input(const float* values, const ops::RmsNorm& norm,
                                const std::vector<float>& balance) const {
  return {.values = values,
          .stride = heads_.size,
          .norm = constants_.find(norm),
          .angles = angles_.out,
          .pairs = angles_.pairs,
          .pairs_are_adjacent = program_.rope.pairing == ops::Rope::Pairing::Adjacent,
          .balance = constants_.find(balance)};
}

uint32_t Attention::splits_for(uint64_t busy, uint64_t without_splits, uint32_t rows) const {
  return count_of(
      std::clamp<uint64_t>(busy / without_splits, 1, std::min<uint64_t>(kMostSplits, partial_rows_ / rows)));
}

void Attention::run(const ops::StoreKv& step, const Frame& frame) const {
  const HeadInput keys = head_input(frame.buffers[step.keys].data, step.key_norm, step.key_balance);
  frame.gpu.launch(StoreKv{frame.batch, heads_, layer(step.kv_layer), keys, frame.buffers[step.values].data},
                   {.x = frame.rows, .y = heads_.kv, .threads = 2 * kWarp});
}

void Attention::straighten(const ops::Span& span, ops::Path path, Gpu& gpu) const {
  for (size_t row = 0; row < path.size() && program_.kv_layers > 0; ++row) {
    const size_t from = span.past_length + path[row];
    const size_t to = span.past_length + row;
    if (from == to) continue;
    gpu.launch(MoveKv{heads_, layer_, span.pages[from / kPageTokens], count_of(from % kPageTokens),
                      span.pages[to / kPageTokens], count_of(to % kPageTokens)},
               {.x = count_of(program_.kv_layers) * heads_.kv, .threads = 2 * kWarp});
  }
}

void Attention::run(const ops::Attend& step, const Frame& frame) const {
  const float* queries = frame.buffers[step.queries].data;
  Attending attending{frame.batch, heads_, layer(step.kv_layer), head_input(queries, step.query_norm, step.key_balance),
                      partials_};
  if (step.gated) attending.queries.stride *= 2;
  uint32_t& splits = attending.partials.splits;
  if (!tiles_.empty() && frame.batch.selected == nullptr) {
    splits = splits_for(kBusyBlocks, tiles_.size() * heads_.kv, frame.rows);
    frame.gpu.launch(heads_.padded_size <= 128 ? Launch(AttendTiles<128>{attending, device_tiles_})
                                               : AttendTiles<256>{attending, device_tiles_},
                     {count_of(tiles_.size()), heads_.kv, splits, AttendTiles<128>::kThreads});
  } else {
    const uint32_t groups = heads_.kv * count_of(ceil_div(heads_.queries / heads_.kv, AttendFew::kQueries));
    splits = splits_for(kBusyWarps, uint64_t{frame.rows} * groups, frame.rows);
    const uint32_t warps = std::min(splits, AttendFew::kMostWarps);
    splits -= splits % warps;
    frame.gpu.launch(AttendFew{attending}, {frame.rows, groups, splits / warps, warps * kWarp});
  }
  frame.gpu.launch(MergeSplits{heads_, attending.partials, layer_.values.bits > 0, step.gated ? queries : nullptr,
                               frame.buffers[step.out].data},
                   {.x = frame.rows, .y = heads_.queries});
}

}  // namespace tandem::cuda

#include "cpu/attention.h"

#include <algorithm>
#include <array>
#include <cmath>

namespace tandem::cpu {
namespace {

using ops::kPageTokens;

constexpr size_t kChunkPages = kChunkKeys / kPageTokens;

/// With this many queries, reading KV costs little beside the arithmetic, and their scores still fit the first cache.
constexpr size_t kBlockQueries = 24;

PartialAttention take_partial(Arena& arena, size_t queries, size_t size) {
  return {arena.take<float>(queries), arena.take<float>(queries), arena.take<float>(queries * size)};
}

void merge(const PartialAttention& chunk, const PartialAttention& merged, size_t query, size_t size) {
  const float peak = std::max(merged.peak[query], chunk.peak[query]);
  const float old_share = std::exp(merged.peak[query] - peak);
  const float new_share = std::exp(chunk.peak[query] - peak);
  merged.peak[query] = peak;
  merged.total[query] = merged.total[query] * old_share + chunk.total[query] * new_share;
  for (size_t i = query * size; i < (query + 1) * size; ++i) {
    merged.out[i] = merged.out[i] * old_share + chunk.out[i] * new_share;
  }
}

}  // namespace

Attention::Attention(const ops::Program& program, const ops::Capacity& capacity, const Kernels& kernels,
                     ThreadPool& threads, Arena& arena)
    : kernels_(kernels),
      threads_(threads),
      shape_(program.attention),
      group_(shape_.heads / shape_.kv_heads),
      block_rows_(ceil_div(kBlockQueries, group_)),
      layout_(program, capacity.kv_types),
      rotations_(program.rope, capacity.rows, arena) {
  blocks_.reserve(capacity.rows);
  const size_t queries = block_rows_ * group_;
  const size_t size = layout_.padded_size();
  for (size_t thread = 0; thread < threads.size(); ++thread) {
    scratch_.push_back({.queries = arena.take<float>(queries * size),
                        .scores = arena.take<float>(queries * kChunkKeys),
                        .visible = arena.take<uint32_t>(queries),
                        .chunk = take_partial(arena, queries, size),
                        .merged = take_partial(arena, queries, size),
                        .narrowed = arena.take<std::byte>(2 * size * sizeof(float)),
                        .branch_pages = arena.take<std::byte>(kChunkPages * layout_.head_bytes())});
  }
}

void Attention::begin_batch(std::span<const ops::RowPlace> places, std::byte* pool) {
  pool_ = pool;
  rotations_.prepare(places, threads_);
}

void Attention::prepare_head(const float* in, const ops::RmsNorm& norm, size_t batch_row, float* out) const {
  if (norm.weights.empty()) {
    std::copy_n(in, shape_.head_size, out);
  } else {
    kernels_.normalise(in, norm.weights.data(), norm.epsilon, shape_.head_size, out);
  }
  rotations_.rotate(batch_row, out);
}

void Attention::run(const ops::StoreKv& step, std::span<const Buffer> buffers, const ActiveRows& rows) {
  const size_t size = layout_.padded_size();
  threads_.for_each(rows.indices.size(), [&](size_t row, size_t thread) {
    const ops::RowPlace& place = rows.places[rows.indices[row]];
    float* head = scratch_[thread].queries;
    std::byte* key = scratch_[thread].narrowed;
    std::byte* value = key + size * sizeof(float);
    std::fill(head + shape_.head_size, head + size, 0.0F);
    for (size_t kv_head = 0; kv_head < shape_.kv_heads; ++kv_head) {
      prepare_head(buffers[step.keys].row(row) + kv_head * shape_.head_size, step.key_norm, rows.indices[row], head);
      kernels_.narrow(layout_.types().keys, head, size, key);
      std::copy_n(buffers[step.values].row(row) + kv_head * shape_.head_size, shape_.head_size, head);
      kernels_.narrow(layout_.types().values, head, size, value);
      const HeadPage page = layout_.head(pool_, place.span->pages[place.slot / kPageTokens], step.kv_layer, kv_head);
      layout_.write(page, place.slot % kPageTokens, key, value);
    }
  });
}

void Attention::run(const ops::Attend& step, std::span<const Buffer> buffers, const ActiveRows& rows) {
  cut_into_blocks(rows);
  threads_.for_each(shape_.kv_heads * blocks_.size(), [&](size_t task, size_t thread) {
    attend(step, buffers, rows, blocks_[task % blocks_.size()], task / blocks_.size(), scratch_[thread]);
  });
}

/// Rows on a span's chain see a prefix of what the later ones see. A row on a branch stands alone.
void Attention::cut_into_blocks(const ActiveRows& rows) {
  blocks_.clear();
  for (size_t row = 0; row < rows.indices.size(); ++row) {
    const ops::RowPlace& place = rows.places[rows.indices[row]];
    if (row > 0 && blocks_.back().count < block_rows_ && place.on_chain() &&
        rows.places[rows.indices[row - 1]].span == place.span) {
      ++blocks_.back().count;
    } else {
      blocks_.push_back({row, 1});
    }
  }
}

/// Gives the pages of one chunk as `row` sees them. Where its ancestors are not in the slots of their positions, they
/// are copied there in private pages, so that it sums the same keys in the same order as in plain decoding.
void Attention::find_pages(std::span<const ops::RowPlace> places, size_t row, size_t first_key, size_t layer,
                           size_t kv_head, std::byte* branch_pages, std::span<HeadPage> pages) const {
  const ops::RowPlace& place = places[row];
  const auto page_of = [&](size_t slot) {
    return layout_.head(pool_, place.span->pages[slot / kPageTokens], layer, kv_head);
  };
  for (size_t i = 0; i < pages.size(); ++i) pages[i] = page_of(std::min(first_key + i * kPageTokens, place.position));
  for (; row != ops::RowPlace::kNoParent && !places[row].on_chain(); row = places[row].parent) {
    const size_t position = places[row].position;
    if (position < first_key || position >= first_key + kChunkKeys) continue;
    const size_t index = (position - first_key) / kPageTokens;
    const HeadPage copy = layout_.head_at(branch_pages + index * layout_.head_bytes());
    if (pages[index].keys != copy.keys) std::copy_n(pages[index].keys, layout_.head_bytes(), copy.keys);
    pages[index] = copy;
    layout_.copy(page_of(places[row].slot), places[row].slot % kPageTokens, copy, position % kPageTokens);
  }
}

void Attention::attend(const ops::Attend& step, std::span<const Buffer> buffers, const ActiveRows& rows, Block block,
                       size_t kv_head, const ThreadScratch& scratch) const {
  const size_t size = layout_.padded_size();
  const size_t queries = block.count * group_;
  const auto row_of = [&](size_t query) { return block.first + query / group_; };
  const auto column_of = [&](size_t query) { return (kv_head * group_ + query % group_) * shape_.head_size; };
  const auto input_of = [&](size_t query) {
    return buffers[step.queries].row(row_of(query)) + (step.gated ? 2 : 1) * column_of(query);
  };
  const auto length_of = [&](size_t query) { return rows.places[rows.indices[row_of(query)]].position + 1; };

  const float scale = 1 / std::sqrt(static_cast<float>(shape_.head_size));
  for (size_t query = 0; query < queries; ++query) {
    float* head = scratch.queries + query * size;
    prepare_head(input_of(query), step.query_norm, rows.indices[row_of(query)], head);
    for (size_t i = 0; i < shape_.head_size; ++i) head[i] *= scale;
  }

  std::array<HeadPage, kChunkPages + 1> pages{};
  for (size_t first_key = 0; first_key < length_of(queries - 1); first_key += kChunkKeys) {
    for (size_t query = 0; query < queries; ++query) {
      const size_t end = std::clamp(length_of(query), first_key, first_key + kChunkKeys);
      scratch.visible[query] = static_cast<uint32_t>(end - first_key);
    }
    find_pages(rows.places, rows.indices[row_of(queries - 1)], first_key, step.kv_layer, kv_head, scratch.branch_pages,
               pages);
    kernels_.attend({.queries = scratch.queries,
                     .visible = scratch.visible,
                     .query_count = queries,
                     .head_size = shape_.head_size,
                     .padded_size = size,
                     .types = layout_.types(),
                     .pages = pages.data(),
                     .scores = scratch.scores,
                     .result = first_key == 0 ? scratch.merged : scratch.chunk});
    for (size_t query = 0; first_key > 0 && query < queries; ++query) {
      if (scratch.visible[query] > 0) merge(scratch.chunk, scratch.merged, query, size);
    }
  }

  for (size_t query = 0; query < queries; ++query) {
    float* out = buffers[step.out].row(row_of(query)) + column_of(query);
    const float share = 1 / scratch.merged.total[query];
    for (size_t i = 0; i < shape_.head_size; ++i) out[i] = scratch.merged.out[query * size + i] * share;
    if (step.gated) kernels_.scale_by_sigmoid(out, input_of(query) + shape_.head_size, shape_.head_size);
  }
}

}  // namespace tandem::cpu

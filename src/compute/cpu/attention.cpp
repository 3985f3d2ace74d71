#include "compute/cpu/attention.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <utility>

namespace tandem::cpu {
namespace {

using ops::kPageTokens;

/// With this many queries, reading KV costs little beside the arithmetic, and their scores still fit the first cache.
constexpr size_t kBlockQueries = 24;

// With fewer groups than this for each thread, threads share groups, and take this many pieces each between merges.
constexpr size_t kFewGroups = 4;
constexpr size_t kPiecesInRound = 32;

PartialAttention take_partial(Arena& arena, size_t queries, size_t size) {
  return {arena.take<float>(queries), arena.take<float>(queries), arena.take<float>(queries * size)};
}

}  // namespace

Attention::Attention(const ops::Program& program, const ops::Capacity& capacity, const Kernels& kernels,
                     ThreadPool& threads, Arena& arena)
    : kernels_(kernels),
      threads_(threads),
      shape_(program.attention),
      sharing_(shape_.heads / shape_.kv_heads),
      block_rows_(ceil_div(kBlockQueries, sharing_)),
      layout_(program, capacity.kv_types),
      rotations_(program.rope, capacity.rows, arena) {
  blocks_.reserve(capacity.rows);
  pieces_.reserve(kPiecesInRound * threads.size());
  const size_t queries = block_rows_ * sharing_;
  const size_t size = layout_.padded_size();
  const size_t longest_sum = std::max(size, kChunkKeys);
  for (size_t thread = 0; thread < threads.size(); ++thread) {
    scratch_.push_back({.queries = arena.take<float>(queries * size),
                        .scores = arena.take<float>(queries * kChunkKeys),
                        .visible = arena.take<uint32_t>(queries),
                        .words = arena.take<int16_t>(queries * longest_sum),
                        .units = arena.take<float>(queries),
                        .unpacked = arena.take<std::byte>(kPanelRows * longest_sum * sizeof(int16_t)),
                        .chunk = take_partial(arena, queries, size),
                        .segment = take_partial(arena, queries, size),
                        .whole = take_partial(arena, queries, size),
                        .vector = arena.take<std::byte>(layout_.keys().scratch_bytes()),
                        .branch_pages = arena.take<std::byte>(kChunkPages * layout_.head_bytes())});
    for (size_t i = 0; i < kPiecesInRound; ++i) piece_results_.push_back(take_partial(arena, queries, size));
    for (size_t i = 0; i < kFewGroups; ++i) group_results_.push_back(take_partial(arena, queries, size));
  }
}

void Attention::begin_batch(std::span<const ops::RowPlace> places, std::byte* pool) {
  pool_ = pool;
  if (layout_.page_bytes() > 0) rotations_.prepare(places, threads_);
}

/// `joins(place)` says whether a row may join the block of the row before it in its span.
template <class Joins>
void Attention::cut_into_blocks(const ActiveRows& rows, const Joins& joins) {
  blocks_.clear();
  for (size_t row = 0; row < rows.indices.size(); ++row) {
    if (row > 0 && rows[row - 1].span == rows[row].span && joins(rows[row])) {
      ++blocks_.back().count;
    } else {
      blocks_.push_back({row, 1});
    }
  }
}

void Attention::prepare_head(const float* in, const ops::RmsNorm& norm, size_t batch_row, float* out) const {
  if (norm.weights.empty()) {
    std::copy_n(in, shape_.head_size, out);
  } else {
    kernels_.normalise(in, norm.weights.data(), norm.epsilon, shape_.head_size, out);
  }
  std::fill(out + shape_.head_size, out + layout_.padded_size(), 0.0F);
  rotations_.rotate(batch_row, out);
}

void Attention::run(const ops::StoreKv& step, std::span<const Buffer> buffers, const ActiveRows& rows) {
  cut_into_blocks(rows, [](const ops::RowPlace& place) { return place.slot % kPageTokens != 0; });
  threads_.for_each(blocks_.size() * shape_.kv_heads, [&](size_t task, size_t thread) {
    const Block block = blocks_[task / shape_.kv_heads];
    const size_t kv_head = task % shape_.kv_heads;
    const size_t column = kv_head * shape_.head_size;
    const ops::RowPlace& start = rows[block.first];
    const HeadPage page = layout_.head(pool_, start.span->pages[start.slot / kPageTokens], step.kv_layer, kv_head);
    float* head = scratch_[thread].queries;
    for (size_t row = block.first; row < block.first + block.count; ++row) {
      const auto write = [&](const KvSide& side, std::byte* memory) {
        side.mix(kernels_, head);
        side.write(kernels_, head, memory, rows[row].slot % kPageTokens, scratch_[thread].vector);
      };
      prepare_head(buffers[step.keys].row(row) + column, step.key_norm, rows.indices[row], head);
      for (size_t i = 0; i < shape_.head_size && !step.key_balance.empty(); ++i) head[i] *= step.key_balance[i];
      write(layout_.keys(), page.keys);
      std::fill(std::copy_n(buffers[step.values].row(row) + column, shape_.head_size, head),
                head + layout_.padded_size(), 0.0F);
      write(layout_.values(), page.values);
    }
  });
}

void Attention::straighten(const ops::Span& span, ops::Path path) {
  if (path.back() + 1 == path.size()) return;
  threads_.for_each(layout_.page_bytes() / layout_.head_bytes(), [&](size_t head, size_t thread) {
    const auto page_of = [&](size_t slot) {
      return layout_.head(pool_, span.pages[slot / kPageTokens], head / shape_.kv_heads, head % shape_.kv_heads);
    };
    for (size_t row = 0; row < path.size(); ++row) {
      const size_t from = span.past_length + path[row];
      const size_t to = span.past_length + row;
      if (from != to)
        layout_.copy(page_of(from), from % kPageTokens, page_of(to), to % kPageTokens, scratch_[thread].vector);
    }
  });
}

void Attention::run(const ops::Attend& step, std::span<const Buffer> buffers, const ActiveRows& rows) {
  // Rows on a span's chain see a prefix of what the later ones see. A row on a branch stands alone.
  cut_into_blocks(rows,
                  [&](const ops::RowPlace& place) { return blocks_.back().count < block_rows_ && place.on_chain(); });
  const size_t groups = shape_.kv_heads * blocks_.size();
  const auto group_at = [&](size_t index) {
    return Group{step, buffers, rows, blocks_[index % blocks_.size()], index / blocks_.size()};
  };
  const auto is_long = [&](Block block) { return rows[block.first].position >= kChunkKeys; };
  if (threads_.size() > 1 && groups < group_results_.size() && std::ranges::any_of(blocks_, is_long)) {
    return attend_in_pieces(groups, group_at);
  }
  threads_.for_each(groups, [&](size_t index, size_t thread) {
    const Group group = group_at(index);
    const ThreadScratch& scratch = scratch_[thread];
    prepare_queries(group, scratch);
    for (size_t first_key = 0; first_key < group.keys(); first_key += kSegmentKeys) {
      attend_segment(group, first_key, first_key == 0 ? scratch.whole : scratch.segment, scratch);
      if (first_key > 0) merge(group, first_key, scratch.segment, scratch.whole);
    }
    finish(group, scratch.whole);
  });
}

/// Chunks are merged in the same order as on one thread, and in rounds of whole segments, so that no memory grows with
/// the context.
template <class GroupAt>
void Attention::attend_in_pieces(size_t groups, const GroupAt& group_at) {
  for (ThreadScratch& scratch : scratch_) scratch.prepared_group = SIZE_MAX;
  const auto result_of = [&](size_t index) {
    return pieces_[index].first_key == 0 ? group_results_[pieces_[index].group] : piece_results_[index];
  };
  const auto has_room = [&](Piece piece) {
    return piece.first_key % kSegmentKeys != 0 || pieces_.size() + kSegmentKeys / kChunkKeys <= piece_results_.size();
  };
  for (Piece next{0, 0}; next.group < groups;) {
    for (pieces_.clear(); next.group < groups && has_room(next);) {
      pieces_.push_back(next);
      next.first_key += kChunkKeys;
      if (next.first_key >= group_at(next.group).keys()) next = {next.group + 1, 0};
    }
    threads_.for_each(pieces_.size(), [&](size_t index, size_t thread) {
      const auto [group, first_key] = pieces_[index];
      ThreadScratch& scratch = scratch_[thread];
      if (std::exchange(scratch.prepared_group, group) != group) prepare_queries(group_at(group), scratch);
      attend_chunk(group_at(group), first_key, result_of(index), scratch);
    });
    threads_.for_each(pieces_.back().group + 1 - pieces_.front().group, [&](size_t task, size_t /*thread*/) {
      const size_t number = pieces_.front().group + task;
      const Group group = group_at(number);
      for (size_t index = 0; index < pieces_.size(); ++index) {
        if (pieces_[index].group != number) continue;
        const size_t key = pieces_[index].first_key;
        const size_t segment_key = key - key % kSegmentKeys;
        const PartialAttention segment = result_of(index - key % kSegmentKeys / kChunkKeys);
        if (key > segment_key) merge(group, key, result_of(index), segment);
        const bool ends_segment = key + kChunkKeys >= std::min(group.keys(), segment_key + kSegmentKeys);
        if (ends_segment && segment_key > 0) merge(group, segment_key, segment, group_results_[number]);
      }
      if (number < next.group) finish(group, group_results_[number]);
    });
  }
}

void Attention::prepare_queries(const Group& group, const ThreadScratch& scratch) const {
  const ops::Attend& step = group.step;
  const float scale = 1 / std::sqrt(static_cast<float>(shape_.head_size));
  for (size_t query = 0; query < group.block.count * sharing_; ++query) {
    const size_t row = group.block.first + query / sharing_;
    const size_t column = (group.kv_head * sharing_ + query % sharing_) * shape_.head_size;
    float* head = scratch.queries + query * layout_.padded_size();
    prepare_head(group.buffers[step.queries].row(row) + (step.gated ? 2 : 1) * column, step.query_norm,
                 group.rows.indices[row], head);
    for (size_t i = 0; i < shape_.head_size; ++i) head[i] *= scale;
    if (!step.key_balance.empty()) {
      for (size_t i = 0; i < shape_.head_size; ++i) head[i] /= step.key_balance[i];
    }
    layout_.keys().mix(kernels_, head);
  }
}

void Attention::attend_segment(const Group& group, size_t first_key, const PartialAttention& out,
                               const ThreadScratch& scratch) const {
  for (size_t key = first_key; key < std::min(group.keys(), first_key + kSegmentKeys); key += kChunkKeys) {
    attend_chunk(group, key, key == first_key ? out : scratch.chunk, scratch);
    if (key > first_key) merge(group, key, scratch.chunk, out);
  }
}

void Attention::attend_chunk(const Group& group, size_t first_key, const PartialAttention& out,
                             const ThreadScratch& scratch) const {
  const size_t queries = group.block.count * sharing_;
  for (size_t query = 0; query < queries; ++query) {
    const size_t length = group.rows[group.block.first + query / sharing_].position + 1;
    scratch.visible[query] = static_cast<uint32_t>(std::clamp(length, first_key, first_key + kChunkKeys) - first_key);
  }
  std::array<HeadPage, 2 * kChunkPages> pages{};
  find_pages(group, first_key, scratch, pages);
  kernels_.attend({.queries = scratch.queries,
                   .visible = scratch.visible,
                   .query_count = queries,
                   .head_size = shape_.head_size,
                   .padded_size = layout_.padded_size(),
                   .key_format = &layout_.keys().format(),
                   .value_format = &layout_.values().format(),
                   .pages = pages.data(),
                   .scores = scratch.scores,
                   .words = scratch.words,
                   .units = scratch.units,
                   .unpacked = scratch.unpacked,
                   .result = out});
}

/// Adds what the keys from `first_key` on gave, for the queries that see any of them.
void Attention::merge(const Group& group, size_t first_key, const PartialAttention& later,
                      const PartialAttention& sum) const {
  const size_t size = layout_.padded_size();
  for (size_t query = 0; query < group.block.count * sharing_; ++query) {
    if (group.rows[group.block.first + query / sharing_].position < first_key) continue;
    const float peak = std::max(sum.peak[query], later.peak[query]);
    const float old_share = std::exp(sum.peak[query] - peak);
    const float new_share = std::exp(later.peak[query] - peak);
    sum.peak[query] = peak;
    sum.total[query] = sum.total[query] * old_share + later.total[query] * new_share;
    for (size_t i = query * size; i < (query + 1) * size; ++i)
      sum.out[i] = sum.out[i] * old_share + later.out[i] * new_share;
  }
}

void Attention::finish(const Group& group, const PartialAttention& whole) const {
  for (size_t query = 0; query < group.block.count * sharing_; ++query) {
    const size_t row = group.block.first + query / sharing_;
    const size_t column = (group.kv_head * sharing_ + query % sharing_) * shape_.head_size;
    float* sums = whole.out + query * layout_.padded_size();
    layout_.values().unmix(kernels_, sums);
    float* out = group.buffers[group.step.out].row(row) + column;
    const float share = 1 / whole.total[query];
    for (size_t i = 0; i < shape_.head_size; ++i) out[i] = sums[i] * share;
    if (!group.step.gated) continue;
    kernels_.scale_by_sigmoid(out, group.buffers[group.step.queries].row(row) + 2 * column + shape_.head_size,
                              shape_.head_size);
  }
}

/// Gives the pages from `first_key` on as the group's last row sees them. Where its ancestors are not in the slots of
/// their positions, they are copied there in private pages, so that it sums the same keys in the same order as in plain
/// decoding.
void Attention::find_pages(const Group& group, size_t first_key, const ThreadScratch& scratch,
                           std::span<HeadPage> pages) const {
  const std::span<const ops::RowPlace> places = group.rows.places;
  size_t row = group.rows.indices[group.block.first + group.block.count - 1];
  const ops::RowPlace& place = places[row];
  const auto page_of = [&](size_t slot) {
    return layout_.head(pool_, place.span->pages[slot / kPageTokens], group.step.kv_layer, group.kv_head);
  };
  for (size_t i = 0; i < pages.size(); ++i) pages[i] = page_of(std::min(first_key + i * kPageTokens, place.position));
  for (; row != ops::RowPlace::kNoParent && !places[row].on_chain(); row = places[row].parent) {
    const size_t position = places[row].position;
    if (position < first_key || position >= first_key + kChunkKeys) continue;
    const size_t index = (position - first_key) / kPageTokens;
    const HeadPage copy = layout_.head_at(scratch.branch_pages + index * layout_.head_bytes());
    if (pages[index].keys != copy.keys) std::copy_n(pages[index].keys, layout_.head_bytes(), copy.keys);
    pages[index] = copy;
    const size_t slot = places[row].slot;
    layout_.copy(page_of(slot), slot % kPageTokens, copy, position % kPageTokens, scratch.vector);
  }
}

}  // namespace tandem::cpu

#include "compute/cpu/attention.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <utility>

namespace tandem::cpu {
namespace {

using ops::kPageTokens;

/// With this many queries, reading KV costs little beside the arithmetic, and their scores still fit the L1 cache.
constexpr size_t kBlockQueries = 24;

// With fewer groups than this for each thread, threads share groups, and take this many pieces each between merges.
constexpr size_t kFewGroups = 4;
constexpr size_t kPiecesInRound = 32;

/// A latent's queries fill the lanes of vectors, and share the cost of widening it.
constexpr size_t kLatentBlockQueries = 3 * kPanelRows;

/// How many of a row's heads attend together. A latent's are divided, so that even a short context has work for several
/// threads.
size_t bundle_heads(const ops::AttentionShape& shape) {
  const size_t heads = shape.queries_per_kv_head();
  return shape.latent > 0 && heads % kPanelRows == 0 ? kPanelRows : heads;
}

/// The most rows that attend together.
size_t block_rows(const ops::AttentionShape& shape) {
  return ceil_div(shape.latent > 0 ? kLatentBlockQueries : kBlockQueries, bundle_heads(shape));
}

size_t segment_end(size_t key) { return key - key % kSegmentKeys + kSegmentKeys; }

bool skips_keys(const ops::Attend& step, const ops::RowPlace& place) {
  return step.sparsity && step.sparsity->skips(place.index);
}

PartialAttention take_partial(Arena& arena, size_t queries, size_t size) {
  return {arena.take<float>(queries), arena.take<float>(queries), arena.take<float>(queries * size)};
}

}  // namespace

Attention::Attention(const ops::Program& program, const ops::Capacity& capacity, const Kernels& kernels,
                     ThreadPool& threads, Arena& arena)
    : kernels_(kernels), threads_(threads), first_heads_(program.caches.size()) {
  // All layers use one set of scratch buffers, sized for the largest.
  size_t queries = 0, size = 0, head_bytes = 0, latent_size = 0;
  for (const auto& [id, shape] : program.caches_of<ops::AttentionShape>()) {
    const KvLayout& layout = layouts_.try_emplace(shape, shape, shape.stored_types(capacity.kv_types)).first->second;
    first_heads_[id] = heads_.size();
    const bool slides = capacity.windows.holds(shape);
    uint64_t& offset = slides ? window_page_bytes_ : page_bytes_;
    for (size_t i = 0; i < shape.kv_heads; ++i, offset += layout.head_bytes())
      heads_.push_back({&layout, offset, slides});
    queries = std::max(queries, block_rows(shape) * bundle_heads(shape));
    if (shape.latent > 0) latent_size = std::max(latent_size, layout.padded_size());
    size = std::max(size, layout.padded_size());
    head_bytes = std::max<size_t>(head_bytes, layout.head_bytes());
  }
  if (heads_.empty()) return;
  for (const ops::Rope& rope : program.ropes) rotations_.emplace_back(rope, capacity.rows, arena);
  blocks_.reserve(capacity.rows);
  pieces_.reserve(kPiecesInRound * threads.size());
  const size_t longest_sum = std::max(size, kChunkKeys);
  for (size_t thread = 0; thread < threads.size(); ++thread) {
    scratch_.push_back(
        {.queries = arena.take<float>(queries * size),
         .scores = arena.take<float>(queries * kChunkKeys),
         .visible = arena.take<uint32_t>(queries),
         .hidden = arena.take<uint32_t>(queries),
         .query_strips = arena.take<float>(round_up(queries, kPanelRows) * latent_size),
         .widened = arena.take<float>(kPageTokens * latent_size),
         .words = arena.take<int16_t>(queries * longest_sum),
         .units = arena.take<float>(queries),
         .unpacked = arena.take<std::byte>(kernels.tile_panels * kPanelRows * longest_sum * sizeof(int16_t)),
         .chunk = take_partial(arena, queries, size),
         .segment = take_partial(arena, queries, size),
         .whole = take_partial(arena, queries, size),
         .vector = arena.take<std::byte>(KvSide::scratch_bytes(size)),
         .private_pages = arena.take<std::byte>(kChunkPages * head_bytes)});
    for (size_t i = 0; i < kPiecesInRound; ++i) piece_results_.push_back(take_partial(arena, queries, size));
    for (size_t i = 0; i < kFewGroups; ++i) group_results_.push_back(take_partial(arena, queries, size));
  }
}

void Attention::begin_batch(std::span<const ops::RowPlace> places, PagePool pool, std::byte* window_pool) {
  pool_ = pool;
  window_pool_ = {window_pool, window_page_bytes_, &ops::Span::window_pages};
  for (Rotations& rotations : rotations_) rotations.prepare(places, threads_);
}

HeadPage Attention::page_of(const KvHead& head, const ops::Span& span, size_t slot) const {
  return head.layout->head_at((head.is_in_window_pool ? window_pool_ : pool_).page_of(span, slot) + head.offset);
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

void Attention::prepare_head(const KvLayout& layout, const float* in, const ops::RmsNorm& norm, float* out) const {
  const size_t size = layout.shape().head_size;
  const size_t normalised = norm.weights.size();
  if (normalised > 0) kernels_.normalise(in, norm.weights.data(), norm.epsilon, normalised, out);
  std::copy(in + normalised, in + size, out + normalised);
  std::fill(out + size, out + layout.padded_size(), 0.0F);
}

void Attention::run(const ops::StoreKv& step, std::span<const Buffer> buffers, const ActiveRows& rows) {
  const KvHead* heads = &heads_[first_heads_[step.cache]];
  const KvLayout& layout = *heads->layout;
  const ops::AttentionShape& shape = layout.shape();
  cut_into_blocks(rows, [](const ops::RowPlace& place) { return place.slot % kPageTokens != 0; });
  threads_.for_each(blocks_.size() * shape.kv_heads, [&](size_t task, size_t thread) {
    const Block block = blocks_[task / shape.kv_heads];
    const size_t kv_head = task % shape.kv_heads;
    const size_t column = kv_head * shape.head_size;
    const HeadPage page = page_of(heads[kv_head], *rows[block.first].span, rows[block.first].slot);
    float* head = scratch_[thread].queries;
    for (size_t row = block.first; row < block.first + block.count; ++row) {
      const auto write = [&](const KvSide& side, std::byte* memory) {
        side.mix(kernels_, head);
        side.write(kernels_, head, memory, rows[row].slot % kPageTokens, scratch_[thread].vector);
      };
      prepare_head(layout, buffers[step.keys].row(row) + column, step.key_norm, head);
      rotations_[step.rope].rotate(rows.indices[row], head + shape.latent);
      if (shape.latent > 0) {
        write(layout.values(), page.values);
        continue;
      }
      for (size_t i = 0; i < step.key_balance.size(); ++i) head[i] *= step.key_balance[i];
      write(layout.keys(), page.keys);
      std::fill(std::copy_n(buffers[step.values].row(row) + column, shape.head_size, head), head + layout.padded_size(),
                0.0F);
      write(layout.values(), page.values);
    }
  });
}

void Attention::compact_path(const ops::Span& span, ops::Path path) {
  if (path.back() + 1 == path.size()) return;
  threads_.for_each(heads_.size(), [&](size_t index, size_t /*thread*/) {
    const KvHead& head = heads_[index];
    ops::for_each_move(span, path, [&](size_t from, size_t to) {
      head.layout->copy(page_of(head, span, from), from % kPageTokens, page_of(head, span, to), to % kPageTokens);
    });
  });
}

void Attention::run(const ops::Attend& step, std::span<const Buffer> buffers, const ActiveRows& rows) {
  const KvLayout& layout = *heads_[first_heads_[step.cache]].layout;
  const size_t queries_per_row = bundle_heads(layout.shape());
  const size_t most_rows = block_rows(layout.shape());
  // Rows on a span's chain see a prefix of what the later ones see. A row on a branch stands alone, as does one that
  // skips keys.
  cut_into_blocks(rows, [&](const ops::RowPlace& place) {
    return blocks_.back().count < most_rows && place.on_chain() && !skips_keys(step, place);
  });
  const size_t groups = layout.shape().heads / queries_per_row * blocks_.size();
  const auto group_at = [&](size_t index) {
    return Group{step, buffers, rows, blocks_[index % blocks_.size()], index / blocks_.size(), layout, queries_per_row};
  };
  const auto is_long = [&](Block block) { return rows[block.first].index >= kChunkKeys; };
  if (threads_.size() > 1 && groups < group_results_.size() && std::ranges::any_of(blocks_, is_long)) {
    return attend_in_pieces(groups, group_at);
  }
  threads_.for_each(groups, [&](size_t index, size_t thread) {
    const Group group = group_at(index);
    const ThreadScratch& scratch = scratch_[thread];
    prepare_queries(group, scratch);
    const size_t start = group.first_chunk();
    for (size_t first_key = start; first_key < group.keys(); first_key = segment_end(first_key)) {
      attend_segment(group, first_key, first_key == start ? scratch.whole : scratch.segment, scratch);
      if (first_key > start) merge(group, first_key, scratch.segment, scratch.whole);
    }
    finish(group, scratch.whole);
  });
}

/// Chunks are merged in the same order as on one thread, and in rounds of whole segments, so that no memory grows with
/// the context.
template <class GroupAt>
void Attention::attend_in_pieces(size_t groups, const GroupAt& group_at) {
  for (ThreadScratch& scratch : scratch_) scratch.prepared_group = SIZE_MAX;
  const auto first_piece = [&](size_t group) {
    return Piece{group, group < groups ? group_at(group).first_chunk() : 0};
  };
  const auto is_first = [&](Piece piece) { return piece.first_key == first_piece(piece.group).first_key; };
  const auto result_of = [&](size_t index) {
    return is_first(pieces_[index]) ? group_results_[pieces_[index].group] : piece_results_[index];
  };
  const auto has_room = [&](Piece piece) {
    const bool starts_segment = piece.first_key % kSegmentKeys == 0 || is_first(piece);
    return !starts_segment || pieces_.size() + kSegmentKeys / kChunkKeys <= piece_results_.size();
  };
  for (Piece next = first_piece(0); next.group < groups;) {
    for (pieces_.clear(); next.group < groups && has_room(next);) {
      pieces_.push_back(next);
      next.first_key += kChunkKeys;
      if (next.first_key >= group_at(next.group).keys()) next = first_piece(next.group + 1);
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
      const size_t start = group.first_chunk();
      for (size_t index = 0; index < pieces_.size(); ++index) {
        if (pieces_[index].group != number) continue;
        const size_t key = pieces_[index].first_key;
        const size_t segment_key = std::max(start, key - key % kSegmentKeys);
        const PartialAttention segment = result_of(index - (key - segment_key) / kChunkKeys);
        if (key > segment_key) merge(group, key, result_of(index), segment);
        const bool ends_segment = key + kChunkKeys >= std::min(group.keys(), segment_end(key));
        if (ends_segment && segment_key > start) merge(group, segment_key, segment, group_results_[number]);
      }
      if (number < next.group) finish(group, group_results_[number]);
    });
  }
}

void Attention::prepare_queries(const Group& group, const ThreadScratch& scratch) const {
  const ops::Attend& step = group.step;
  const size_t size = group.layout.shape().head_size;
  const size_t latent = group.layout.shape().latent;
  const float scale = step.scale.value_or(1 / std::sqrt(static_cast<float>(size)));
  for (size_t query = 0; query < group.queries(); ++query) {
    const size_t row = group.row_of(query);
    const size_t column = (step.gated ? 2 : 1) * group.head_of(query) * size;
    float* head = scratch.queries + query * group.layout.padded_size();
    prepare_head(group.layout, group.buffers[step.queries].row(row) + column, step.query_norm, head);
    rotations_[step.rope].rotate(group.rows.indices[row], head + latent);
    kernels_.scale(head, scale, size);
    for (size_t i = 0; i < step.key_balance.size(); ++i) head[i] /= step.key_balance[i];
    group.layout.keys().mix(kernels_, head);
    if (latent == 0) continue;
    float* lane = scratch.query_strips + (query - query % kPanelRows) * size + query % kPanelRows;
    for (size_t i = 0; i < size; ++i) lane[i * kPanelRows] = head[i];
  }
}

void Attention::attend_segment(const Group& group, size_t first_key, const PartialAttention& out,
                               const ThreadScratch& scratch) const {
  for (size_t key = first_key; key < std::min(group.keys(), segment_end(first_key)); key += kChunkKeys) {
    attend_chunk(group, key, key == first_key ? out : scratch.chunk, scratch);
    if (key > first_key) merge(group, key, scratch.chunk, out);
  }
}

/// Pages before every row's window are left out. They would add only zeros, so the bits do not depend on the block.
void Attention::attend_chunk(const Group& group, size_t first_key, const PartialAttention& out,
                             const ThreadScratch& scratch) const {
  const ops::AttentionShape& shape = group.layout.shape();
  const size_t start = std::max(first_key, group.first_key_of(group.block.first) / kPageTokens * kPageTokens);
  const auto count_before = [&](size_t key) {
    return static_cast<uint32_t>(std::clamp(key, start, first_key + kChunkKeys) - start);
  };
  for (size_t query = 0; query < group.queries(); ++query) {
    scratch.visible[query] = count_before(group.keys_of(group.row_of(query)));
    if (shape.window > 0) scratch.hidden[query] = count_before(group.first_key_of(group.row_of(query)));
  }
  std::array<HeadPage, 2 * kChunkPages> pages{};
  skips_keys(group.step, group.rows[group.block.first]) ? gather_pages(group, start, scratch, pages)
                                                        : find_pages(group, start, scratch, pages);
  kernels_.attend({.queries = scratch.queries,
                   .visible = scratch.visible,
                   .hidden = shape.window > 0 ? scratch.hidden : nullptr,
                   .query_strips = shape.latent > 0 ? scratch.query_strips : nullptr,
                   .query_count = group.queries(),
                   .head_size = shape.head_size,
                   .value_size = shape.value_size(),
                   .padded_size = group.layout.padded_size(),
                   .key_format = &group.layout.keys().format(),
                   .value_format = &group.layout.values().format(),
                   .pages = pages.data(),
                   .scores = scratch.scores,
                   .words = scratch.words,
                   .units = scratch.units,
                   .unpacked = scratch.unpacked,
                   .widened = scratch.widened,
                   .result = out});
}

/// Merges the result for the keys from `first_key` on into `sum`, for the queries that see any of them.
void Attention::merge(const Group& group, size_t first_key, const PartialAttention& later,
                      const PartialAttention& sum) const {
  const size_t size = group.layout.padded_size();
  for (size_t query = 0; query < group.queries(); ++query) {
    if (group.keys_of(group.row_of(query)) <= first_key) continue;
    if (later.total[query] == 0) continue;  // These keys precede the window. Two such peaks would give NaN.
    const float peak = std::max(sum.peak[query], later.peak[query]);
    // One of the two is the peak, and needs no exponential.
    const auto share_of = [peak](float own) { return own - peak == 0 ? 1 : std::exp(own - peak); };
    const float old_share = share_of(sum.peak[query]);
    const float new_share = share_of(later.peak[query]);
    sum.peak[query] = peak;
    sum.total[query] = sum.total[query] * old_share + later.total[query] * new_share;
    kernels_.blend(sum.out + query * size, old_share, later.out + query * size, new_share, size);
  }
}

void Attention::finish(const Group& group, const PartialAttention& whole) const {
  const size_t size = group.layout.shape().value_size();
  const std::vector<float>& sinks = group.step.sinks;
  for (size_t query = 0; query < group.queries(); ++query) {
    const size_t row = group.row_of(query);
    const size_t column = group.head_of(query) * size;
    float* sums = whole.out + query * group.layout.padded_size();
    group.layout.values().unmix(kernels_, sums);
    float* out = group.buffers[group.step.out].row(row) + column;
    const float sunk = sinks.empty() ? 0 : std::exp(sinks[group.head_of(query)] - whole.peak[query]);
    const float share = 1 / (whole.total[query] + sunk);
    kernels_.scale(sums, share, size);
    std::copy_n(sums, size, out);
    if (!group.step.gated) continue;
    kernels_.scale_by_sigmoid(out, group.buffers[group.step.queries].row(row) + 2 * column + size, size);
  }
}

/// Finds the pages from `first_key` on as the group's last row sees them. On a branch of a draft tree, the row's
/// ancestors are copied into private pages at their indices, so that it sums the same keys in the same order as in
/// plain decoding.
void Attention::find_pages(const Group& group, size_t first_key, const ThreadScratch& scratch,
                           std::span<HeadPage> pages) const {
  const std::span<const ops::RowPlace> places = group.rows.places;
  size_t row = group.rows.indices[group.block.first + group.block.count - 1];
  const ops::RowPlace& place = places[row];
  const KvHead& head = heads_[first_heads_[group.step.cache] + group.kv_head()];
  for (size_t i = 0; i < pages.size(); ++i)
    pages[i] = page_of(head, *place.span, std::min(first_key + i * kPageTokens, place.index + place.sees_ahead));
  for (; row != ops::RowPlace::kNoParent && !places[row].on_chain(); row = places[row].parent) {
    const size_t position = places[row].index;
    if (position < first_key || position >= first_key + kChunkKeys) continue;
    const size_t index = (position - first_key) / kPageTokens;
    const HeadPage copy = group.layout.head_at(scratch.private_pages + index * group.layout.head_bytes());
    if (pages[index].keys != copy.keys) std::copy_n(pages[index].keys, group.layout.head_bytes(), copy.keys);
    pages[index] = copy;
    const size_t slot = places[row].slot;
    group.layout.copy(page_of(head, *place.span, slot), slot % kPageTokens, copy, position % kPageTokens);
  }
}

/// Copies a chunk of the keys that a row of sparse attention sees into private pages, in order and with no gaps.
void Attention::gather_pages(const Group& group, size_t first_key, const ThreadScratch& scratch,
                             std::span<HeadPage> pages) const {
  const ops::TopBlocks& blocks = *group.step.sparsity;
  const ops::RowPlace& place = group.rows[group.block.first];
  const float* chosen = group.buffers[blocks.chosen].row(group.block.first);
  const KvHead& head = heads_[first_heads_[group.step.cache] + group.kv_head()];
  for (size_t i = 0; i < pages.size(); ++i)
    pages[i] = group.layout.head_at(scratch.private_pages + i % kChunkPages * group.layout.head_bytes());
  const size_t end = std::min(first_key + kChunkKeys, group.keys());
  for (size_t key = first_key; key < end;) {
    const size_t rank = key / blocks.block_tokens, within = key % blocks.block_tokens;
    const size_t block = rank < blocks.count ? static_cast<size_t>(chosen[rank]) : blocks.complete_blocks(place.index);
    const size_t index = block * blocks.block_tokens + within;
    const size_t slot = ops::slot_of(group.rows.places, group.rows.indices[group.block.first], index);
    const size_t from = slot % kPageTokens, to = key % kPageTokens;
    size_t count = std::min({blocks.block_tokens - within, end - key, kPageTokens - from, kPageTokens - to});
    if (!place.on_chain() && index + count > place.span->past_length) count = 1;  // Ancestors' slots may be apart.
    group.layout.copy(page_of(head, *place.span, slot), from, pages[(key - first_key) / kPageTokens], to, count);
    key += count;
  }
}

}  // namespace tandem::cpu

#include "compute/cpu/kernels/entry_points.h"
#include "compute/cpu/kernels/float_tile.h"
#include "compute/ops/batch.h"

namespace tandem::cpu::TANDEM_ISA {
namespace {

using ops::kPageTokens;

template <class Action>
void with_element(ops::KvType type, const Action& action) {
  switch (type) {
    case ops::KvType::F32: return action(F32Element());
    case ops::KvType::BF16: return action(Bf16Element());
    default: return action(F16Element());
  }
}

/// Scores whole strips. What lies past a query's visible keys may be anything, and is overwritten later.
template <class Element>
void score(const AttentionChunk& chunk, size_t keys) {
  const size_t strip_bytes = chunk.head_size * kPanelRows * Element::kBytes;
  for (size_t key = 0; key < keys; key += kTilePanels * kPanelRows) {
    const size_t page = key / kPageTokens;
    const size_t offset = key % kPageTokens / kPanelRows * strip_bytes;
    const bool is_last_page = (page + 1) * kPageTokens >= keys;
    multiply_strips<Element>({.strip = chunk.pages[page].keys + offset,
                              .length = chunk.head_size,
                              .x = chunk.queries,
                              .x_stride = chunk.padded_size,
                              .sums = chunk.scores + key,
                              .sums_stride = kChunkKeys,
                              .prefetch = (is_last_page ? chunk.pages[0].values : chunk.pages[page + 1].keys) + offset,
                              .strips = smaller(kTilePanels, (keys - key + kPanelRows - 1) / kPanelRows),
                              .strip_gap = strip_bytes,
                              .sums_gap = kPanelRows,
                              .starts_sums = true},
                             chunk.query_count);
  }
}

/// A latent is stored once, as values are, with no tokens side by side. So here the queries fill the lanes, and each
/// page is widened once for all of them.
template <class Element>
void score_latent(const AttentionChunk& chunk, size_t keys) {
  for (size_t key = 0; key < keys; key += kPageTokens) {
    const HeadPage* page = chunk.pages + key / kPageTokens;
    const size_t tokens = smaller(kPageTokens, keys - key);
    for (size_t channel = 0; channel < chunk.padded_size; channel += kPanelRows) {
      const std::byte* strip = page->values + channel * kPageTokens * Element::kBytes;
      for (size_t token = 0; token < tokens; ++token) {
#pragma GCC unroll 4
        for (size_t i = 0; i < kPanelRows; i += kLanes) {
          store(chunk.widened + token * chunk.padded_size + channel + i,
                Element::widen(strip + (token * kPanelRows + i) * Element::kBytes));
        }
      }
    }
    constexpr size_t kTileQueries = kTilePanels * kPanelRows;
    for (size_t first = 0; first < chunk.query_count; first += kTileQueries) {
      const size_t queries = smaller(kTileQueries, chunk.query_count - first);
      float sums[kPageTokens * kTileQueries] = {};
      multiply_strips<F32Element>(
          {.strip = reinterpret_cast<const std::byte*>(chunk.query_strips + first * chunk.head_size),
           .length = chunk.head_size,
           .x = chunk.widened,
           .x_stride = chunk.padded_size,
           .sums = sums,
           .sums_stride = kTileQueries,
           .prefetch = page[1].values,
           .strips = (queries + kPanelRows - 1) / kPanelRows,
           .strip_gap = chunk.head_size * kPanelRows * sizeof(float),
           .sums_gap = kPanelRows},
          tokens);
      for (size_t lane = 0; lane < queries; ++lane) {
        float* scores = chunk.scores + (first + lane) * kChunkKeys + key;
        for (size_t token = 0; token < tokens; ++token) scores[token] = sums[token * kTileQueries + lane];
      }
    }
  }
}

/// All peaks are found first, since exponentials that waited for their own would keep the core from the next query.
void exponentiate_scores(const AttentionChunk& chunk, size_t keys) {
  const auto hidden_of = [&](size_t query) -> size_t { return chunk.hidden != nullptr ? chunk.hidden[query] : 0; };
  const auto visible_of = [&](size_t query) -> size_t {
    return chunk.visible[query] > hidden_of(query) ? chunk.visible[query] : 0;
  };
  for (size_t query = 0; query < chunk.query_count; ++query) {
    float* scores = chunk.scores + query * kChunkKeys;
    const size_t visible = visible_of(query);
    for (size_t key = 0; key < smaller(hidden_of(query), visible); ++key) scores[key] = -kInfinity;
    chunk.result.peak[query] = peak_of(scores, visible);
  }
  for (size_t query = 0; query < chunk.query_count; ++query) {
    float* scores = chunk.scores + query * kChunkKeys;
    const size_t visible = visible_of(query);
    chunk.result.total[query] = exponentiate_from(chunk.result.peak[query], scores, visible);
    if (visible < keys) __builtin_memset(scores + visible, 0, (keys - visible) * sizeof(float));
  }
}

/// A key that a query does not see has weight zero, which leaves its sums as they were.
template <class Element>
void mix_values(const AttentionChunk& chunk, size_t keys) {
  __builtin_memset(chunk.result.out, 0, chunk.query_count * chunk.padded_size * sizeof(float));
  for (size_t key = 0; key < keys; key += kPageTokens) {
    const HeadPage* page = chunk.pages + key / kPageTokens;
    const std::byte* following = key + kPageTokens < keys ? page[1].values : page[1].keys;
    for (size_t channel = 0; channel < chunk.value_size; channel += kTilePanels * kPanelRows) {
      const size_t offset = channel * kPageTokens * Element::kBytes;
      multiply_strips<Element>({.strip = page->values + offset,
                                .length = smaller(kPageTokens, keys - key),
                                .x = chunk.scores + key,
                                .x_stride = kChunkKeys,
                                .sums = chunk.result.out + channel,
                                .sums_stride = chunk.padded_size,
                                .prefetch = following + offset,
                                .strips = smaller(kTilePanels, (chunk.padded_size - channel) / kPanelRows),
                                .strip_gap = kPanelRows * kPageTokens * Element::kBytes,
                                .sums_gap = kPanelRows},
                               chunk.query_count);
    }
  }
}

}  // namespace

void attend(const AttentionChunk& chunk) {
  const size_t keys = chunk.visible[chunk.query_count - 1];
  if (chunk.key_format->bits > 0) {
    score_coded(chunk, keys);
  } else if (chunk.query_strips != nullptr) {
    with_element(chunk.value_format->type, [&]<class Element>(Element) { score_latent<Element>(chunk, keys); });
  } else {
    with_element(chunk.key_format->type, [&]<class Element>(Element) { score<Element>(chunk, keys); });
  }
  exponentiate_scores(chunk, keys);
  if (chunk.value_format->bits > 0) return mix_coded(chunk, keys);
  with_element(chunk.value_format->type, [&]<class Element>(Element) { mix_values<Element>(chunk, keys); });
}

}  // namespace tandem::cpu::TANDEM_ISA

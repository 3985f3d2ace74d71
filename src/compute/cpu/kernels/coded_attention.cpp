// Both halves of attention over quantised pages, in integers. A strip's codes are unpacked to 16 bits in the
// first-level cache, once for all queries, and meet queries or softmax weights that are rounded to 16 bits.

#include "compute/cpu/kernels/entry_points.h"
#include "compute/cpu/kernels/vector_math.h"
#include "compute/ops/batch.h"
#include "compute/ops/kv_codec.h"

namespace tandem::cpu::TANDEM_ISA {
namespace {

using ops::kPageTokens;

constexpr size_t kGroupPairs = kGroupColumns / 2;
constexpr size_t kWordRowBytes = kPanelVectors * sizeof(Bits);

/// For each lane of kTilePanels strips, two neighbours along the summed dimension.
using Pairs = Bits[kTileVectors];
constexpr size_t kTileLanes = kTilePanels * kPanelRows;
static_assert(kPageTokens % kTileLanes == 0 && kGroupColumns % kTileLanes == 0);

/// A fine scale of 1 in both words' high bytes.
constexpr uint32_t kNoFineScale = 0x01000100;

/// The unit of integers that are as large as they can be without overflowing a sum of their products with unpacked
/// codes.
TANDEM_INLINE float unit_for(const float* values, size_t count) {
  Bits peaks{};
  Floats sums{};
#pragma GCC unroll 4
  for (size_t i = 0; i < count; i += kLanes) {
    const Bits magnitudes = load<Bits>(values + i) & 0x7FFFFFFF;
    peaks = larger_of(peaks, magnitudes);
    sums += Floats(magnitudes);
  }
  constexpr float kLargestSum = 0x1p31F / (128 * (ops::kLargestFineScale + 1));  // The one more is for the roundings.
  const float for_peak = __builtin_bit_cast(float, largest_lane(peaks)) / 32766;
  const float for_sum = sum_of_lanes(sums) / kLargestSum;
  return for_peak > for_sum ? for_peak : for_sum;  // NaN stays.
}

/// Rounds `count` values of each query, `stride` apart, to the chunk's words and units. `count` is a multiple of
/// kLanes. All units are found first, since roundings that waited for their own would keep the core from the next
/// query.
void round_to_words(const AttentionChunk& chunk, const float* values, size_t count, size_t stride) {
  const size_t queries = chunk.query_count;
  float* const units = chunk.units;
  int16_t* words = chunk.words;
  for (size_t query = 0; query < queries; ++query) units[query] = unit_for(values + query * stride, count);
  for (size_t query = 0; query < queries; ++query, values += stride, words += stride) {
    const float inverse = units[query] > 1e-35F ? 1 / units[query] : 0;
#pragma GCC unroll 4
    for (size_t i = 0; i < count; i += kLanes) {
      store_words(words + i, Bits(load<Floats>(values + i) * inverse + kRounder) & 0xFFFF);
    }
  }
}

template <size_t Width>
TANDEM_INLINE Bits field(const std::byte* plane, size_t step, size_t vector) {
  const auto word = load<Bits>(plane + step * Width / 8 * kWordRowBytes + vector * sizeof(Bits));
  return word >> static_cast<uint32_t>(step * Width % 8) & ((1U << Width) - 1) * 0x01010101U;
}

/// Four signed bytes in each lane.
template <size_t CodeBits>
TANDEM_INLINE Bits levels_at(const std::byte* group, const uint8_t* table, size_t step, size_t vector) {
  if constexpr (CodeBits == 8) {
    return field<8>(group, step, vector);
  } else if constexpr (CodeBits == 5) {
    using Bytes = uint8_t __attribute__((vector_size(sizeof(Bits))));
    const auto signs = Bits(-Bytes(field<1>(group + 4 * kWordRowBytes, step, vector)));
    return look_up(table, field<4>(group, step, vector)) ^ signs;
  } else if constexpr (CodeBits == 3) {
    return look_up(table, field<2>(group, step, vector) | field<1>(group + 2 * kWordRowBytes, step, vector) << 2);
  } else {
    return look_up(table, field<CodeBits>(group, step, vector));
  }
}

/// `fine(pair, vector)` gives fine scales in the words' high bytes.
template <size_t CodeBits, class Fine>
TANDEM_INLINE void unpack_group(const std::byte* group, const KvFormat& format, const Fine& fine, Pairs* __restrict out,
                                size_t strip) {
#pragma GCC unroll 8
  for (size_t step = 0; step < kGroupPairs / 2; ++step) {
#pragma GCC unroll 4
    for (size_t v = 0; v < kPanelVectors; ++v) {
      const Bits levels = levels_at<CodeBits>(group, format.levels, step, v);
      out[2 * step][strip * kPanelVectors + v] = multiply_high(Words(levels) << 8, fine(2 * step, v));
      out[2 * step + 1][strip * kPanelVectors + v] = multiply_high(Words(levels & 0xFF00FF00), fine(2 * step + 1, v));
    }
  }
}

/// out[query][lane] = units[query] * lane_scales[lane] * (words[query] . the lane's codes)
struct WordProduct {
  const Pairs* codes;
  size_t pairs;  ///< Whole groups of them.
  const int16_t* words;
  size_t words_stride;
  const float* units;
  Floats lane_scales[kTileVectors];
  float* out;
  size_t out_stride;
  /// What to prefetch meanwhile for each strip, evenly: a burst would stall on memory.
  const std::byte* ahead[kTilePanels];
  size_t ahead_bytes;
};

template <size_t Queries>
[[gnu::noinline]] void word_tile(const WordProduct& __restrict p, size_t first, size_t fetched, size_t stride) {
  const int16_t* words = p.words + first * p.words_stride;
  Bits sums[Queries][kTileVectors] = {};
  constexpr size_t kUnrolled = kUnrollsGroups ? 4 : 1;
  for (const Pairs *next = p.codes, *end = next + p.pairs; next < end; next += kUnrolled, words += 2 * kUnrolled) {
#pragma GCC unroll 4
    for (size_t pair = 0; pair < kUnrolled; ++pair, fetched += stride) {
#pragma GCC unroll 2
      for (const std::byte* ahead : p.ahead) __builtin_prefetch(ahead + fetched, 0, 2);
      Bits codes[kTileVectors];
#pragma GCC unroll 4
      for (size_t v = 0; v < kTileVectors; ++v) codes[v] = next[pair][v];
      keep_in_registers(codes);
#pragma GCC unroll 8
      for (size_t q = 0; q < Queries; ++q) {
        const Bits factors = broadcast_four_bytes(words + q * p.words_stride + 2 * pair);
#pragma GCC unroll 4
        for (size_t v = 0; v < kTileVectors; ++v) sums[q][v] = add_word_dots(sums[q][v], codes[v], factors);
        keep_in_registers(sums[q]);
      }
    }
  }
  // Or the compiler carries a second, signed copy of each sum through the loop.
#pragma GCC unroll 8
  for (size_t q = 0; q < Queries; ++q) keep_in_registers(sums[q]);
#pragma GCC unroll 16
  for (size_t i = 0; i < Queries * kTileVectors; ++i) {
    const size_t q = i / kTileVectors;
    const size_t v = i % kTileVectors;
    store(p.out + (first + q) * p.out_stride + v * kLanes,
          to_floats(Ints(sums[q][v])) * p.units[first + q] * p.lane_scales[v]);
  }
}

void multiply_unpacked(const WordProduct& product, size_t queries) {
  const size_t tiles = (queries + kIntegerTileTokens - 1) / kIntegerTileTokens;
  const size_t stride = product.ahead_bytes / (tiles * product.pairs) + 1;
  for (size_t tile = 0; tile < tiles; ++tile) {
    const size_t first = tile * kIntegerTileTokens;
    with_count<kIntegerTileTokens>(queries - first, [&]<size_t N>(Count<N>) {
      word_tile<N>(product, first, tile * product.pairs * stride, stride);
    });
  }
}

TANDEM_INLINE Floats scales_at(const std::byte* side, const KvFormat& format, size_t token) {
  return Floats(load_words(side + format.scale_offset + 2 * token) << 16);
}

TANDEM_INLINE size_t side_bytes(const KvFormat& format) { return format.scale_offset + 2 * kPageTokens; }

template <size_t CodeBits>
void unpack_keys(const AttentionChunk& chunk, size_t first_key, Pairs* out, size_t strip) {
  const KvFormat& format = *chunk.key_format;
  const HeadPage& page = chunk.pages[first_key / kPageTokens];
  const size_t token = first_key % kPageTokens;
  const size_t groups = chunk.padded_size / kGroupColumns;
  for (size_t group = 0; group < groups; ++group) {
    Bits halves[2][kPanelVectors];
#pragma GCC unroll 16
    for (size_t i = 0; i < 2 * kPanelVectors; ++i) {
      const size_t row = format.fine_group == kGroupColumns ? group : 2 * group + i / kPanelVectors;
      const std::byte* fine = page.keys + format.fine_offset + row * kPageTokens + token + i % kPanelVectors * kLanes;
      halves[i / kPanelVectors][i % kPanelVectors] =
          format.fine_group == 0 ? splat_bits(kNoFineScale) : load_bytes(fine) * kNoFineScale;
    }
    const size_t offset = (token / kPanelRows * groups + group) * CodeBits * kWordRowBytes;
    unpack_group<CodeBits>(
        page.keys + offset, format,
        [&](size_t pair, size_t v) TANDEM_INLINE_LAMBDA { return halves[2 * pair / kGroupPairs][v]; },
        out + group * kGroupPairs, strip);
  }
}

template <size_t CodeBits>
void unpack_values(const AttentionChunk& chunk, size_t first_channel, size_t pages, Pairs* out, size_t strip) {
  const KvFormat& format = *chunk.value_format;
  const size_t offset = first_channel / kPanelRows * CodeBits * kWordRowBytes;
  const size_t fine_offset =
      format.fine_group == 0 ? 0 : format.fine_offset + first_channel / format.fine_group * kPageTokens;
  for (size_t index = 0; index < pages; ++index) {
    const std::byte* side = chunk.pages[index].values;
    uint32_t fine[kGroupPairs];
#pragma GCC unroll 2
    for (size_t pair = 0; pair < kGroupPairs; pair += kLanes) {
      const Bits bytes = format.fine_group == 0 ? splat_bits(0x0101) : load_words(side + fine_offset + 2 * pair);
      store(fine + pair, (bytes << 8 | bytes << 16) & 0xFF00FF00);
    }
    asm volatile("" : "+m"(fine));  // Broadcasts from memory are free, and those from registers are not.
    unpack_group<CodeBits>(
        side + offset, format, [&](size_t pair, size_t /*v*/) TANDEM_INLINE_LAMBDA { return splat_bits(fine[pair]); },
        out + index * kGroupPairs, strip);
  }
}

template <class Action>
void with_bits(const KvFormat& format, const Action& action) {
  switch (format.bits) {
    case 2: return action(Count<2>());
    case 3: return action(Count<3>());
    case 4: return action(Count<4>());
    case 5: return action(Count<5>());
    default: return action(Count<8>());
  }
}

}  // namespace

void score_coded(const AttentionChunk& chunk, size_t keys) {
  const size_t size = chunk.padded_size;
  round_to_words(chunk, chunk.queries, size, size);
  auto* codes = reinterpret_cast<Pairs*>(chunk.unpacked);
  for (size_t first = 0; first < keys; first += kTileLanes) {
    WordProduct product{codes, size / 2, chunk.words, size, chunk.units, {}, chunk.scores + first, kChunkKeys};
    product.ahead_bytes = side_bytes(*chunk.key_format) / 2;
    for (size_t strip = 0; strip < kTilePanels; ++strip) {
      const size_t key = first + strip * kPanelRows;
      with_bits(*chunk.key_format, [&]<size_t N>(Count<N>) { unpack_keys<N>(chunk, key, codes, strip); });
      for (size_t v = 0; v < kPanelVectors; ++v) {
        product.lane_scales[strip * kPanelVectors + v] =
            scales_at(chunk.pages[key / kPageTokens].keys, *chunk.key_format, key % kPageTokens + v * kLanes);
      }
      product.ahead[strip] =
          chunk.pages[kChunkPages + key / kPageTokens].keys + key / kPanelRows % 2 * product.ahead_bytes;
    }
    multiply_unpacked(product, chunk.query_count);
  }
}

void mix_coded(const AttentionChunk& chunk, size_t keys) {
  const size_t pages = (keys + kPageTokens - 1) / kPageTokens;
  float scales[kChunkKeys];
  for (size_t key = 0; key < pages * kPageTokens; key += kLanes) {
    store(scales + key, scales_at(chunk.pages[key / kPageTokens].values, *chunk.value_format, key % kPageTokens));
  }
  for (size_t query = 0; query < chunk.query_count; ++query) {
    float* weights = chunk.scores + query * kChunkKeys;
    const size_t visible = chunk.visible[query];
#pragma GCC unroll 4
    for (size_t key = 0; key < visible; key += kLanes) {
      store(weights + key, load<Floats>(weights + key) * load<Floats>(scales + key));
    }
    if (visible < kChunkKeys) __builtin_memset(weights + visible, 0, (pages * kPageTokens - visible) * sizeof(float));
  }
  round_to_words(chunk, chunk.scores, pages * kPageTokens, kChunkKeys);
  auto* codes = reinterpret_cast<Pairs*>(chunk.unpacked);
  // Each strip prefetches a page of the next chunk, or a part of one.
  const size_t parts = (chunk.padded_size / kPanelRows + kChunkPages - 1) / kChunkPages;
  for (size_t first = 0; first < chunk.padded_size; first += kTileLanes) {
    WordProduct product{codes, pages * kGroupPairs,      chunk.words,      kChunkKeys, chunk.units,
                        {},    chunk.result.out + first, chunk.padded_size};
    for (Floats& scale : product.lane_scales) scale = splat(1);
    product.ahead_bytes = side_bytes(*chunk.value_format) / parts;
    for (size_t strip = 0; strip < kTilePanels; ++strip) {
      const size_t number = first / kPanelRows + strip;
      with_bits(*chunk.value_format,
                [&]<size_t N>(Count<N>) { unpack_values<N>(chunk, number * kPanelRows, pages, codes, strip); });
      product.ahead[strip] = chunk.pages[kChunkPages + number / parts].values + number % parts * product.ahead_bytes;
    }
    multiply_unpacked(product, chunk.query_count);
  }
}

}  // namespace tandem::cpu::TANDEM_ISA

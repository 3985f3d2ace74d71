#pragma once

#include <cstddef>
#include <cstdint>

#include "compute/cpu/layout.h"
#include "compute/ops/glu.h"
#include "compute/ops/kv_type.h"
#include "weights/quant/type.h"

namespace tandem::cpu {

/// The most panels in one PanelProduct, for any instruction set.
inline constexpr size_t kMostPanels = 2;

/// With up to this many tokens, nothing is gained by multiplying several panels at once.
inline constexpr size_t kFewTokens = 8;

/// The product of a packed panel, or of neighbouring ones, with some tokens' activations.
struct PanelProduct {
  const std::byte* panel;
  size_t columns;
  const std::byte* activations;  ///< The tokens' first slabs, side by side.
  size_t slab_stride;            ///< Bytes from a token's slab to its next.
  size_t tokens;
  float* sums;  ///< Receives [panel][token][kPanelRows].
  Upcoming upcoming;
  size_t panels = 1;  ///< At most Kernels::tile_panels.
};

/// Where one KV head lies in one page.
struct HeadPage {
  std::byte* keys;
  std::byte* values;
};

/// Softmax attention over some of the keys, as in flash attention: `out` is not yet divided by `total`.
struct PartialAttention {
  float* peak;   ///< For each query, its highest score.
  float* total;  ///< For each query, the sum of exp(score - peak).
  float* out;    ///< For each query, padded_size values.
};

/// Attention of several queries to one chunk of one KV head.
struct AttentionChunk {
  const float* queries;       ///< Already scaled; padded_size apart.
  const uint32_t* visible;    ///< For each query, how many of the chunk's keys are not after it. Never decreasing.
  const uint32_t* hidden;     ///< For each query, how many of those are before its window. Null without a window.
  const float* query_strips;  ///< Null but for a latent. The queries again, as [strip of 16][channel][16].
  size_t query_count;
  size_t head_size;
  size_t value_size;
  size_t padded_size;
  const KvFormat* key_format;
  const KvFormat* value_format;
  const HeadPage* pages;  ///< The chunk's kChunkPages, and as many more that are only prefetched.

  // Scratch memory. Below, N is the larger of kChunkKeys and padded_size.
  float* scores;        ///< kChunkKeys for each query.
  int16_t* words;       ///< N for each query.
  float* units;         ///< One for each query.
  std::byte* unpacked;  ///< N 16-bit values for each row of Kernels::tile_panels panels.
  float* widened;       ///< For a latent, padded_size for each of a page's tokens.

  PartialAttention result;
};

/// Attention of some queries to all of one head's keys in a span. Keys and values lie in strips that cover the batch.
struct SpanAttention {
  static constexpr size_t kMostQueries = 24;
  static constexpr size_t kScoreStride = kChunkKeys + 3 * kPanelRows;  ///< A chunk may start and end within a strip.

  const float* queries;
  size_t query_stride;
  size_t query_count;
  const float* keys;    ///< Already scaled: [strip of 16 rows][channel][16].
  const float* values;  ///< [strip of 16 channels][row][16]
  size_t value_strip;   ///< From one strip of values to the next.
  size_t first_key, end_key;
  size_t head_size;
  float* scores;  ///< Scratch: kScoreStride for each query.
  float* sums;    ///< Scratch: head_size, padded to whole strips, for each query.
  float* out;
  size_t out_stride;
};

/// The scores of some blocks of sparse attention for one row. See ops::SelectBlocks.
struct BlockScores {
  ops::KvType type;              ///< F16 or F32.
  const std::byte* const* keys;  ///< One for each block.
  size_t blocks;
  const float* queries;  ///< padded_size apart.
  size_t heads;
  size_t padded_size;  ///< A multiple of kPanelRows.
  float* scores;       ///< Never negative or NaN.
};

/// The delta rule's arguments, for some tokens of one head of a Gated DeltaNet.
struct DeltaRun {
  float* state;  ///< [strip of 16 value channels][key channel][16]
  size_t key_size;
  size_t padded_value_size;
  size_t tokens;
  const float* queries;  ///< Already scaled; key_size apart, as are the keys.
  const float* keys;
  const float* decays;
  const float* betas;
  float* values;  ///< padded_value_size apart. The outputs replace them.
};

/// Raise this with any change to the bits that the CPU computes, or to their layout in KV pages and states. The disk
/// cache is tied to it.
inline constexpr int kArithmeticVersion = 1;

/// One instruction set's kernels. `sums` always means kPanelRows values for each token.
struct Kernels {
  const char* name;
  const char* arithmetic;  ///< Sets that share this name give the same bits, and so share a disk cache.
  size_t tile_panels;      ///< How many panels it multiplies at once.

  void (*multiply)(quant::Type type, const PanelProduct& product);
  /// Writes one token's slabs, `slab_stride` bytes apart.
  void (*encode)(Encoding encoding, const float* values, size_t columns, std::byte* slabs, size_t slab_stride);
  /// Writes glu(gate, up) over `gate`.
  void (*gate)(ops::Glu glu, float* gate, const float* up, size_t count);
  /// out[rows[t]] += factors[t] * sums[t]
  void (*scatter_add)(const float* sums, const uint32_t* rows, const float* factors, size_t tokens, float* out,
                      size_t out_stride);

  void (*normalise)(const float* in, const float* weights, float epsilon, size_t count, float* out);
  /// `bias` may be null.
  void (*layer_norm)(const float* in, const float* weights, const float* bias, float epsilon, size_t count, float* out);
  /// `count` is a multiple of kPanelRows.
  void (*gelu)(float* values, size_t count, bool is_exact);
  void (*attend_span)(const SpanAttention& work);
  /// Writes exp(value - the highest) over the values, and returns their sum.
  float (*exponentiate)(float* values, size_t count);

  /// Converts floats to a KV type that is not quantised. `count` is a multiple of kPanelRows.
  void (*narrow)(ops::KvType type, const float* values, size_t count, std::byte* out);
  /// The unscaled Walsh-Hadamard transform of each `block` values, a power of two from kPanelRows up.
  void (*hadamard)(float* values, size_t count, size_t block);
  void (*attend)(const AttentionChunk& chunk);
  /// sums = sums * kept + values * added, with both products rounded. `count` is a multiple of kPanelRows.
  void (*blend)(float* sums, float kept, const float* values, float added, size_t count);
  /// values *= sigmoid(gates)
  void (*scale_by_sigmoid)(float* values, const float* gates, size_t count);

  void (*score_blocks)(const BlockScores& work);

  /// values *= factor
  void (*scale)(float* values, float factor, size_t count);
  /// values = cap tanh(values / cap)
  void (*soft_cap)(float* values, float cap, size_t count);
  /// out += factor * values
  void (*add_scaled)(float* out, const float* values, float factor, size_t count);
  /// out = the sum of values * sigmoid(gates) over `streams` vectors of `width`.
  void (*mix_streams)(const float* values, const float* gates, size_t streams, size_t width, float* out);

  /// Replaces one token's values with silu of their convolution, and moves them into `history`, which like `taps` is
  /// [tap][channel], but one tap shorter.
  void (*convolve)(float* values, float* history, const float* taps, size_t tap_count, size_t count);
  void (*apply_delta_rule)(const DeltaRun& run);

  /// Reads in kStreams pieces at once, or else from start to end.
  uint32_t (*read_memory)(const std::byte* bytes, size_t count, bool in_streams);
  /// For measuring the peak rate. Returns how many 8-bit multiply-adds it did.
  uint64_t (*multiply_in_registers)(uint64_t rounds);
};

}  // namespace tandem::cpu

#pragma once

#include <cstddef>
#include <cstdint>
#include <variant>

#include "compute/ops/kv_type.h"
#include "weights/quant/type.h"

/// Each kernel's arguments. All pointers are the device's, and buffers have no gaps between their rows.
///
/// Nothing here changes from one decoding step to the next: tokens, lengths and pages are read from device memory, so
/// that a captured graph replays unchanged.
namespace tandem::cuda {

inline constexpr uint32_t kWarp = 32;

// What kernels keep in registers or shared memory.
inline constexpr uint32_t kLargestHead = 256;
inline constexpr uint32_t kLargestDeltaKey = 128;
inline constexpr uint32_t kMostTaps = 8;

struct Grid {
  uint32_t x = 1, y = 1, z = 1;
  uint32_t threads = kWarp;
};

// The batch.

/// An ops::Row with its ops::RowPlace.
struct RowInfo {
  static constexpr uint32_t kFromInputs = UINT32_MAX;

  uint32_t token, index, slot, rope_position;
  uint32_t past;         ///< Its span's length before the batch.
  uint32_t first_row;    ///< Its span's first row in the batch.
  uint32_t subtree_end;  ///< Counted within the batch.
  uint32_t first_page;   ///< Where its span's pages begin in BatchView::pages.
};

struct BatchView {
  const RowInfo* rows;
  const uint32_t* selected;  ///< For each row of the buffers, its row of the batch. Null while those are the same.
  const uint32_t* pages;
};

// Products.

/// A matrix or a stack of experts, packed in panels as in quant/panel.h.
struct Weights {
  const std::byte* data = nullptr;
  uint64_t expert_bytes = 0;
  uint64_t panel_bytes = 0;
  quant::Type type = quant::Type::F32;
  uint32_t rows = 0;
  uint32_t columns = 0;
  const void* grid = nullptr;  ///< The codebook of an IQ1, IQ2 or IQ3 type.
  const float* bias = nullptr;
};

/// 32 activations, quantised to 8 bits.
struct alignas(16) CodedGroup {
  uint32_t codes[8];
  float scale;
  float sums[2];  ///< The scaled sum of each 16 codes.
};

/// The router's choices. A pair is a row with one of its chosen experts, and is numbered row * used + rank.
struct Choices {
  const float* values = nullptr;  ///< As ops::Route writes them.
  uint32_t used = 1;
};

enum class Routing : uint32_t {
  None,
  Up,    ///< From each row to each of its pairs.
  Down,  ///< From each pair to its row.
};

/// How a result is written: stored, added to the old value, or multiplied by silu of the old value.
enum class Output : uint32_t { Store, Add, TimesSilu };

inline constexpr uint32_t kMostProducts = 4;
inline constexpr uint32_t kUnitColumns = 64;

/// Products that are bound by memory. Grid: x is `Tokens` rows, or with Routing::Up a pair; y is a panel of any
/// product. Each 16 threads take units of columns.
template <uint32_t Tokens>
struct MultiplyFew {
  struct Product {
    Weights weights;
    float* out;
    Output output;
  };

  Product products[kMostProducts];
  Weights up;  ///< If set, there is one product, and the result is silu(product) * (up in).
  const float* values;
  const CodedGroup* codes;
  uint32_t rows;
  Routing routing;
  Choices choices;
};

/// Some neighbouring entries of a list of pairs that is sorted by expert.
struct PairTile {
  uint32_t expert, first, count;
};

inline constexpr uint32_t kTileRows = 128;
inline constexpr uint32_t kTileColumns = 64;

/// Products on tensor cores. Grid: x is `Tokens` rows, or a PairTile; y is kTileRows of the weights.
template <uint32_t Tokens>
struct MultiplyTiles {
  static constexpr uint32_t kThreads = 256;

  Weights weights;
  const uint16_t* halves;  ///< From Narrow.
  const float* scales;
  uint32_t rows;
  float* out;  ///< For experts, this has a row for each pair.
  Output output;
  const PairTile* tiles;
  const uint32_t* pairs;
  uint32_t pairs_per_input;
};

/// Quantises activations to 8 bits. Grid: x is four values for each thread.
struct Encode {
  const float* in;
  uint64_t count;
  CodedGroup* out;
};

/// Converts rows to f16, each with a scale so that no value overflows. Rows are padded to kTileColumns. Grid: x is a
/// row.
struct Narrow {
  const float* in;
  uint32_t width;
  uint16_t* halves;
  float* scales;
};

// Experts.

/// ops::Route. Grid: x is a row, of one warp.
struct Route {
  const float* logits;
  uint32_t experts, used;
  bool renormalises;
  float* out;
};

/// Sorts pairs by expert and cuts them into tiles. Tiles beyond those needed get a count of 0. Grid: one block.
struct SortPairs {
  Choices choices;
  uint32_t pair_count, experts, tile_size, tile_count;
  uint32_t* cursors;  ///< Scratch, one for each expert.
  uint32_t* pairs;
  PairTile* tiles;
};

/// Adds each row's weighted pairs. Grid: x is a row, y a column for each thread.
struct SumPairs {
  const float* in;
  Choices choices;
  uint32_t width;
  float* out;
};

// Steps on single rows.

/// Grid: x is a row.
struct Embed {
  Weights table;
  const RowInfo* rows;
  float* out;
};

struct Norm {
  const float* weights = nullptr;  ///< Null for no norm.
  float epsilon = 0;
};

/// Grid: x is a row.
struct Normalise {
  const float* in;
  Norm norm;
  uint32_t width;
  float* out;
  CodedGroup* codes;  ///< If not null, it also does Encode's work.
};

/// Elementwise: values += others, silu(values) * others, or values * sigmoid(others). Grid: x is a value for each
/// thread.
struct Combine {
  enum class How : uint32_t { Add, Swish, TimesSigmoid };

  How how;
  float* values;
  const float* others;
  uint64_t count;
  uint32_t values_per_other;
};

/// Moves the selected rows to the front, in place. Grid: x is a column for each thread.
struct SelectRows {
  float* values;
  uint32_t width;
  const uint32_t* selected;
  uint32_t count;
};

// Attention.

/// How a page holds one head's keys or values: chunks of eight channels, as [chunk][token] for keys and [token][chunk]
/// for values, which is how a warp reads them. Codes have a plane of 8, 4 or 2 bits, and then one of any odd bit.
struct KvSide {
  ops::KvType type;
  bool is_keys;
  uint32_t bits;        ///< 0 for floats.
  uint32_t fine_group;  ///< This and the last three members are as in ops::KvCodec.
  uint32_t offset;      ///< Within the head's bytes. The next three offsets are within the side's.
  uint32_t odd_offset, fine_offset, scale_offset;
  const int8_t* levels;
  const uint8_t* nearest_codes;
  float deviation;
};

struct Heads {
  uint32_t queries, kv, size;
  uint32_t padded_size;  ///< A multiple of 32.
  uint32_t mixed_block;
  const float* mixing_signs;
};

struct KvLayer {
  std::byte* pool;  ///< This layer's bytes of page 0.
  uint64_t page_bytes;
  uint32_t head_bytes;
  KvSide keys, values;
};

/// Computes one RoPE's cosines and sines. Grid: x is a row.
struct FindAngles {
  const RowInfo* rows;
  const double* frequencies;
  double magnitude;
  uint32_t pairs;
  float* out;  ///< [row][cosine or sine][pair]
};

/// What turns a projection into a query or a key: its norm, RoPE and key balance.
struct HeadInput {
  const float* values;
  uint32_t stride;  ///< From one head to the next.
  Norm norm;
  const float* angles;
  uint32_t pairs;
  bool pairs_are_adjacent;
  const float* balance;
};

/// Grid: x is a row and y a KV head, of two warps.
struct StoreKv {
  BatchView batch;
  Heads heads;
  KvLayer layer;
  HeadInput keys;
  const float* values;
};

/// Copies one token's KV between slots. Grid: x is a KV head of any of several adjacent layers, of two warps.
struct MoveKv {
  Heads heads;
  KvLayer layer;  ///< The first of those layers.
  uint32_t from_page, from_token, to_page, to_token;
};

inline constexpr uint32_t kMostSplits = 256;

struct Softmax {
  float peak, total;
};

/// Flash decoding's partial results, for each row, head and split of the context. An empty split's sums are not
/// written.
struct Partials {
  Softmax* softmax;
  float* sums;
  uint32_t splits;
};

struct Attending {
  BatchView batch;
  Heads heads;
  KvLayer layer;
  HeadInput queries;
  Partials partials;
};

/// Attention in floats. Grid: x is a row, y is up to kQueries heads of one KV head, and z is a split for each warp.
struct AttendFew : Attending {
  static constexpr uint32_t kQueries = 8;
  static constexpr uint32_t kMostWarps = 4;
};

/// Queries of one span that read the same KV head, counted row by row from the span's first.
struct QueryTile {
  static constexpr uint32_t kQueries = 64;

  uint32_t first_row, first_query, count;
};

/// Attention on tensor cores, for heads up to `Size`. Grid: x is a tile, y a KV head and z a split.
template <uint32_t Size>
struct AttendTiles : Attending {
  static constexpr uint32_t kThreads = QueryTile::kQueries / 16 * kWarp;

  const QueryTile* tiles;
};

/// Merges the partial results of attention, and applies any output gate. Grid: x is a row and y a head, of one warp.
struct MergeSplits {
  Heads heads;
  Partials partials;
  bool unmixes;
  const float* gated_queries;  ///< May be null.
  float* out;
};

// Gated DeltaNet.

/// Rows that advance one sequence's recurrent state, in order.
struct Run {
  uint32_t first_row = 0, rows = 0, state_slot = 0;
  bool starts_afresh = false;
  bool is_branch = false;  ///< A draft: `first_row` indexes Runs::paths, and the state is only read.
};

/// The runs of a launch. Grid x indexes `list`; if that is null, `only` is the one run.
struct Runs {
  const Run* list;
  Run only;
  float* states;  ///< This step's part of the state in slot 0.
  uint64_t slot_floats;
  const uint32_t* paths;
};

/// The state is [tap][channel]. Grid: y is a channel for each thread.
struct Convolve {
  Runs runs;
  float* values;
  uint32_t width, channels, tap_count;
  const uint32_t* columns;
  const float* taps;  ///< [tap][channel]
  const float* log;   ///< A copy of the values, for branches, which overwrite each other's.
};

struct DeltaHead {
  uint32_t query, key, value, gate, beta, alpha;
  float rate, bias;
};

struct Source {
  const float* values;
  uint32_t width;
};

/// The state is [head][value channel][key channel]. Grid: y is a head, and z is kColumns of its value channels.
struct ApplyDeltaRule {
  static constexpr uint32_t kThreads = 128;
  static constexpr uint32_t kColumns = 16;

  Runs runs;
  const DeltaHead* heads;
  uint32_t head_count, key_size, value_size;
  Source channels, betas, alphas;
  float* out;
};

/// Normalises each DeltaNet head's output, and multiplies it by silu(gate). Grid: x is a row and y a head, of one warp.
struct GateHeads {
  const DeltaHead* heads;
  uint32_t head_count, value_size;
  Source gates;
  Norm norm;
  float* values;
};

using Launch =
    std::variant<MultiplyFew<1>, MultiplyFew<4>, MultiplyTiles<32>, MultiplyTiles<128>, Encode, Narrow, Route,
                 SortPairs, SumPairs, Embed, Normalise, Combine, SelectRows, FindAngles, StoreKv, MoveKv, AttendFew,
                 AttendTiles<128>, AttendTiles<256>, MergeSplits, Convolve, ApplyDeltaRule, GateHeads>;

}  // namespace tandem::cuda

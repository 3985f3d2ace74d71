#pragma once

#include <compare>
#include <cstddef>
#include <cstdint>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <variant>
#include <vector>

#include "weights/formats/tensor.h"

namespace tandem::ops {

/// A weight matrix, or a stack of them with one for each expert. It may be a part of its tensor.
struct Matrix {
  formats::Tensor tensor;
  size_t rows = 0;
  size_t columns = 0;
  size_t experts = 1;
  size_t first_row = 0;  ///< Within each expert's rows of the tensor.

  bool is_offloaded = false;  ///< The host holds the experts, and uploads them to this GPU's slots on demand.

  uint64_t row_bytes() const;
  /// The size of one expert's matrix, padded to whole panels (see quant/panel.h).
  uint64_t packed_bytes() const;
  uint64_t bytes() const { return row_bytes() * rows * experts; }
  uint64_t file_offset(size_t expert, size_t row) const;
  /// Reads `count` of an expert's panels and packs them into `out`. The file is not mapped, so that weights are never
  /// in memory twice.
  void read_panels(size_t expert, size_t first, size_t count, std::vector<std::byte>& scratch, std::byte* out) const;
  /// How many panels stay in the L2 cache between being read and being packed.
  size_t panels_to_read_at_once() const;
};

/// Rotary position embedding, with any scaling already folded in.
struct Rope {
  enum class Pairing { Adjacent, Halves };

  Pairing pairing = Pairing::Halves;
  std::vector<double> frequencies;  ///< Radians per position, for each rotated pair.
  double magnitude = 1;             ///< Multiplies both cosine and sine.
};

struct AttentionShape {
  size_t heads = 0;
  size_t kv_heads = 0;
  size_t head_size = 0;

  size_t queries_per_kv_head() const { return heads / kv_heads; }
  auto operator<=>(const AttentionShape&) const = default;
};

struct DeltaNetShape {
  size_t key_heads = 0;
  size_t value_heads = 0;
  size_t key_size = 0;
  size_t value_size = 0;
  size_t taps = 0;  ///< The convolution's kernel size.

  size_t channels() const { return 2 * key_heads * key_size + value_heads * value_size; }
};

/// What one layer keeps of each sequence: keys and values in the KV pages, or a part of the recurrent state.
using Cache = std::variant<AttentionShape, DeltaNetShape>;

/// The weights of some adjacent channels of a convolution.
struct Filter {
  size_t first_channel = 0;
  size_t column = 0;        ///< Where the first channel lies in the buffer.
  std::vector<float> taps;  ///< [tap][channel], the oldest input's first.
};

/// One value head of a Gated DeltaNet. Architectures differ only in the columns at which its inputs lie.
struct DeltaHead {
  size_t query = 0, key = 0, value = 0, gate = 0, beta = 0, alpha = 0;
  float rate = 0;  ///< The state decays by exp(rate * softplus(alpha + bias)) at each token.
  float bias = 0;
};

using MatrixId = size_t;  ///< Indexes Program::matrices.
using RopeId = size_t;    ///< Indexes Program::ropes.
using CacheId = size_t;   ///< Indexes Program::caches.
using BufferId = size_t;  ///< Indexes Program::buffer_widths. A buffer holds one vector of floats for each row.

struct Projection {
  MatrixId matrix = 0;
  std::vector<float> bias;  ///< May be empty.
};

struct RmsNorm {
  std::vector<float> weights;  ///< Empty for no norm.
  float epsilon = 0;
  std::string tensor;  ///< The weights' tensor name, which decides the step's device.
};

/// out = the table's row for each token. A row that has no token keeps its values from Batch::inputs.
struct Embed {
  Matrix table;
  BufferId out;
};

struct Normalise {
  BufferId in;
  RmsNorm norm;
  BufferId out;
};

/// out = weights * in + bias, for several matrices with one input.
struct Linear {
  struct Product {
    Projection weights;
    BufferId out;
    bool accumulate = false;  ///< Add to `out`, as for a residual connection.
  };
  BufferId in;
  std::vector<Product> products;
};

/// out = silu(gate in) * (up in)
struct GatedUp {
  BufferId in;
  Projection gate, up;
  BufferId out;
};

/// Normalises and rotates each key head, and writes keys and values to each row's slot.
struct StoreKv {
  BufferId keys, values;
  RmsNorm key_norm;
  RopeId rope;
  CacheId cache;
  std::vector<float> key_balance;  ///< Multiplies the rotated keys, and divides Attend's queries. May be empty.
};

/// Normalises and rotates each query head, and attends to what each row may see.
struct Attend {
  BufferId queries;
  RmsNorm query_norm;
  RopeId rope;
  CacheId cache;
  BufferId out;
  bool gated = false;  ///< Each query head is followed by as many values, whose sigmoids scale its output.
  std::vector<float> key_balance;
};

/// A causal convolution of each channel along the sequence, then silu, in place. The last inputs are state.
struct Convolve {
  BufferId channels;
  std::vector<Filter> filters;
  CacheId cache;
};

/// For each head and token, with its query q and key k at unit length and its state S:
/// S *= decay;  S += k (v - S'k)' sigmoid(beta);  out = norm(S'q / sqrt(key size)) * silu(gate)
struct DeltaNet {
  BufferId channels, gates, betas, alphas;
  std::vector<DeltaHead> heads;
  RmsNorm norm;
  CacheId cache;
  BufferId out;
};

/// Multiplies each row by the sigmoid of its one value in `gate`.
struct Gate {
  BufferId gate, values;
};

/// The MoE router: softmax, then the top `used` experts, with ties going to the lower index. Each row of `out` holds
/// the experts' indices, then their weights.
struct Route {
  BufferId logits;
  size_t used;
  bool renormalise;
  BufferId out;
};

/// Adds each chosen expert's weighted feed-forward result to `out`, in the order of the experts' indices. A
/// choice of kNoExpert adds nothing.
struct Experts {
  static constexpr float kNoExpert = -1;

  BufferId in, choices;
  MatrixId gate, up, down;
  BufferId out;
};

// The next three are the pieces of a GatedUp or an Experts whose matrices are on different devices.

/// `out` holds the product of `in` with each of the row's chosen experts, side by side.
struct ExpertsUp {
  BufferId in, choices;
  MatrixId matrix;
  BufferId out;
};

/// gate = silu(gate) * up
struct Swish {
  BufferId gate, up;
};

/// Adds to `out` the weighted product of each chosen expert with its own part of `in`.
struct ExpertsDown {
  BufferId in, choices;
  MatrixId matrix;
  BufferId out;
};

/// Keeps only the rows that want logits, in these buffers and for all later steps.
struct SelectRows {
  std::vector<BufferId> buffers;
};

using Step = std::variant<Embed, Normalise, Linear, GatedUp, StoreKv, Attend, Convolve, DeltaNet, Gate, Route, Experts,
                          ExpertsUp, Swish, ExpertsDown, SelectRows>;

/// The hidden-state output: `buffer` is copied to Batch::hidden_states once `steps` steps have run.
struct HiddenOutput {
  size_t steps;
  BufferId buffer;
};

/// The two steps that advance one recurrent cache.
struct RecurrentLayer {
  DeltaNetShape shape;
  const Convolve* convolve;
  const DeltaNet* net;
};

/// A forward pass as a flat list of steps, or one device's part of one.
struct Program {
  std::vector<Matrix> matrices;
  std::vector<size_t> buffer_widths;  ///< 0 for a buffer that this device's part never uses.
  std::vector<Step> steps;
  std::vector<size_t> cuts;  ///< Where each segment but the first begins. Other devices work between segments.
  std::vector<Rope> ropes;
  std::vector<Cache> caches;
  BufferId logits = 0;
  std::optional<BufferId> input;  ///< Receives Batch::inputs.
  std::optional<HiddenOutput> hidden_output;

  size_t vocabulary_size() const { return buffer_widths[logits]; }
  std::span<const Step> segment(size_t index) const;
  std::vector<RecurrentLayer> recurrent_layers() const;

  template <class Kind>
  std::vector<const Kind*> steps_of() const {
    std::vector<const Kind*> found;
    for (const Step& step : steps) {
      if (const auto* one = std::get_if<Kind>(&step)) found.push_back(one);
    }
    return found;
  }

  /// The caches of one kind.
  template <class Shape>
  std::map<CacheId, Shape> caches_of() const {
    std::map<CacheId, Shape> found;
    for (CacheId id = 0; id < caches.size(); ++id) {
      if (const auto* shape = std::get_if<Shape>(&caches[id])) found[id] = *shape;
    }
    return found;
  }
};

}  // namespace tandem::ops

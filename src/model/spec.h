#pragma once

#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "compute/ops/program.h"

namespace tandem::model {

struct Projection {
  ops::Matrix matrix;
  std::vector<float> bias;  ///< May be empty.
};

/// Which of the model's head shapes and RoPEs an attention layer has.
struct AttentionType {
  size_t shape = 0;  ///< Indexes ModelSpec::attention_shapes.
  ops::RopeId rope = 0;
  bool gated = false;  ///< The query projection also gives an output gate; see ops::Attend.
};

struct Attention {
  AttentionType type;
  Projection query, key, value, output;
  ops::RmsNorm query_norm, key_norm;  ///< QK-norm, applied to each head. May be empty.
};

/// A Gated DeltaNet (linear attention) layer. ops::DeltaNet has the mathematics.
struct DeltaNet {
  ops::DeltaNetShape shape;
  Projection channels;              ///< Queries, keys and values, before the convolution.
  std::optional<Projection> gates;  ///< Empty if the gates are fused into `channels`.
  Projection betas;
  std::optional<Projection> alphas;  ///< Empty if the alphas are fused into `betas`.
  std::vector<ops::Filter> filters;
  std::vector<ops::DeltaHead> heads;
  ops::RmsNorm norm;
  Projection output;
};

/// A SwiGLU feed-forward network.
struct Dense {
  Projection gate, up, down;
};

/// An expert that runs for every token, scaled by the sigmoid of a one-row gate.
struct SharedExpert {
  Projection gate;
  Dense expert;
};

/// A mixture of experts. Each of `gate`, `up` and `down` stacks the matrices of all experts.
struct Moe {
  Projection router;
  ops::Matrix gate, up, down;
  size_t experts_used = 0;
  bool renormalise = true;  ///< Whether the chosen experts' weights are scaled to sum to one.
  std::optional<SharedExpert> shared;
};

/// One residual branch: residual += body(norm(residual)).
template <class... Bodies>
struct Sublayer {
  ops::RmsNorm norm;
  std::variant<Bodies...> body;
};

struct Layer {
  Sublayer<Attention, DeltaNet> mixer;
  Sublayer<Dense, Moe> feed_forward;
};

/// A multi-token prediction (MTP) head, which drafts the token after a given one. Its input is that token's embedding
/// and the model's hidden state at the token before, each normalised, then concatenated and projected by `join`.
struct MtpHead {
  ops::Matrix embedding;
  ops::RmsNorm embedding_norm, hidden_norm;
  Projection join;
  Layer layer;
  ops::RmsNorm output_norm;
  Projection output;
};

/// A model as data, for no particular device. Every tensor's shape has been checked.
struct ModelSpec {
  std::string architecture;
  size_t width = 0;  ///< The hidden size.
  size_t trained_context = 0;
  std::vector<ops::AttentionShape> attention_shapes;  ///< Layers refer to these and to the ropes. Never empty.
  std::vector<ops::Rope> ropes;
  ops::Matrix embedding;
  std::vector<Layer> layers;
  ops::RmsNorm output_norm;
  Projection output;
};

}  // namespace tandem::model

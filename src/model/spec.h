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

struct Attention {
  Projection query, key, value, output;
  ops::RmsNorm query_norm, key_norm;  ///< For each head. May be empty.
  bool gated = false;                 ///< As in ops::Attend.
};

struct DeltaNet {
  Projection channels;
  std::optional<Projection> gates;  ///< Without it, they are among the channels' rows.
  Projection betas;
  std::optional<Projection> alphas;  ///< Without it, they are among the betas' rows.
  std::vector<ops::Filter> filters;
  std::vector<ops::DeltaHead> heads;
  ops::RmsNorm norm;
  Projection output;
};

struct Dense {
  Projection gate, up, down;
};

/// Serves every token, scaled by the sigmoid of its one-row gate.
struct SharedExpert {
  Projection gate;
  Dense expert;
};

struct Moe {
  Projection router;
  ops::Matrix gate, up, down;
  size_t experts_used = 0;
  bool renormalise = true;
  std::optional<SharedExpert> shared;
};

struct Layer {
  ops::RmsNorm mixer_norm;
  std::variant<Attention, DeltaNet> mixer;
  ops::RmsNorm feed_forward_norm;
  std::variant<Dense, Moe> feed_forward;
};

/// A multi-token prediction block. From a token's embedding and the model's hidden state at the token before, each
/// normalised and then joined, it guesses the token after.
struct MtpHead {
  ops::Matrix embedding;
  ops::RmsNorm embedding_norm, hidden_norm;
  Projection join;
  Layer layer;
  ops::RmsNorm output_norm;
  Projection output;
};

/// A model as data. Every tensor's shape has been checked.
struct ModelSpec {
  std::string architecture;
  size_t width = 0;
  size_t trained_context = 0;
  std::vector<ops::AttentionShape> attention_shapes;  ///< The different ones that layers have. Never empty.
  std::vector<ops::Rope> ropes;
  ops::DeltaNetShape delta_net;
  ops::Matrix embedding;
  std::vector<Layer> layers;
  ops::RmsNorm output_norm;
  Projection output;
};

}  // namespace tandem::model

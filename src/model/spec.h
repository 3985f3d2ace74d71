#pragma once

#include <string>
#include <variant>
#include <vector>

#include "ops/program.h"

namespace tandem::model {

struct Projection {
  ops::Matrix matrix;
  std::vector<float> bias;  ///< May be empty.
};

struct Attention {
  Projection query, key, value, output;
  ops::RmsNorm query_norm, key_norm;  ///< For each head. May be empty.
};

struct Dense {
  Projection gate, up, down;
};

struct Moe {
  Projection router;
  ops::Matrix gate, up, down;
  size_t experts_used = 0;
  bool renormalise = true;
};

struct Layer {
  ops::RmsNorm mixer_norm;
  std::variant<Attention> mixer;
  ops::RmsNorm feed_forward_norm;
  std::variant<Dense, Moe> feed_forward;
};

/// A model as data. Every tensor's shape has been checked.
struct ModelSpec {
  std::string architecture;
  size_t width = 0;
  size_t trained_context = 0;
  ops::AttentionShape attention;
  ops::Rope rope;
  ops::Matrix embedding;
  std::vector<Layer> layers;
  ops::RmsNorm output_norm;
  Projection output;
};

}  // namespace tandem::model

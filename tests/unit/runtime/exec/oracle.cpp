#include "runtime/exec/oracle.h"

#include <algorithm>
#include <numeric>

namespace tandem::test {
namespace {

using Vector = std::vector<double>;

Vector part(const Vector& x, size_t index, size_t size) { return {&x[index * size], &x[index * size] + size}; }

void add_scaled(double* sum, const Vector& x, double factor) {
  for (const double value : x) *sum++ += factor * value;
}

Vector softmax(Vector x) {
  const double peak = std::ranges::max(x);
  for (double& value : x) value = std::exp(value - peak);
  const double total = std::accumulate(x.begin(), x.end(), 0.0);
  for (double& value : x) value /= total;
  return x;
}

double sigmoid(double x) { return 1 / (1 + std::exp(-x)); }

double dot(const Vector& a, const Vector& b) { return std::inner_product(a.begin(), a.end(), b.begin(), 0.0); }

Vector unit(Vector x) {
  const double length = std::sqrt(dot(x, x) + 1e-6);
  for (double& value : x) value /= length;
  return x;
}

Vector gated(Vector gate, const Vector& up) {
  for (size_t i = 0; i < gate.size(); ++i) gate[i] *= sigmoid(gate[i]) * up[i];
  return gate;
}

struct Oracle {
  TinyShape whole;
  std::vector<OracleRope> ropes;
  bool renormalise;
  TinyShape shape;  ///< The current layer's, as is the rope.
  OracleRope rope;
  std::map<std::string, std::vector<float>> weights;
  std::map<std::string, std::vector<Vector>> past;  ///< Keys, values, inputs or states, by tensor and head.

  Vector project(const std::string& stem, const Vector& x, size_t rows, size_t expert = 0) {
    const float* weight = &weights.at(stem + ".weight")[expert * rows * x.size()];
    Vector y(rows);
    if (weights.contains(stem + ".bias")) std::ranges::copy(weights[stem + ".bias"], y.begin());
    for (double& sum : y) {
      for (const double *value = x.data(), *end = value + x.size(); value < end; ++value) sum += *weight++ * *value;
    }
    return y;
  }

  Vector norm(const std::string& stem, Vector x) {
    const double mean_square = std::inner_product(x.begin(), x.end(), x.begin(), 0.0) / static_cast<double>(x.size());
    const std::vector<float>& weight = weights.at(stem + ".weight");
    for (size_t i = 0; i < x.size(); ++i) x[i] *= weight[i] / std::sqrt(mean_square + TinyModel::kEpsilon);
    return x;
  }

  Vector positioned(const std::string& stem, Vector head, size_t position) {
    if (shape.architecture.starts_with("qwen3")) head = norm(stem + "_norm", head);
    const size_t pairs = rope.frequencies.size();
    const bool adjacent = rope.adjacent || shape.architecture == "llama";
    for (size_t i = 0; i < pairs; ++i) {
      double& a = head[adjacent ? 2 * i : i];
      double& b = head[adjacent ? 2 * i + 1 : i + pairs];
      const double angle = static_cast<double>(position) * rope.frequencies[i];
      std::tie(a, b) = std::pair(rope.magnitude * (a * std::cos(angle) - b * std::sin(angle)),
                                 rope.magnitude * (a * std::sin(angle) + b * std::cos(angle)));
    }
    return head;
  }

  Vector attention(const std::string& block, const Vector& x, size_t position) {
    const size_t size = shape.head_size;
    const size_t parts = shape.is_hybrid() ? 2 : 1;  // A hybrid has a gate after each query.
    const Vector q = project(block + "attn_q", x, parts * shape.heads * size);
    const Vector k = project(block + "attn_k", x, shape.kv_heads * size);
    const Vector v = project(block + "attn_v", x, shape.kv_heads * size);
    Vector out(shape.heads * size);
    for (size_t head = 0; head < shape.heads; ++head) {
      const size_t kv_head = head / (shape.heads / shape.kv_heads);
      std::vector<Vector>& keys = past[block + "k" + std::to_string(head)];
      std::vector<Vector>& values = past[block + "v" + std::to_string(head)];
      keys.push_back(positioned(block + "attn_k", part(k, kv_head, size), position));
      values.push_back(part(v, kv_head, size));
      const Vector query = positioned(block + "attn_q", part(q, parts * head, size), position);
      Vector scores;
      for (const Vector& key : keys) {
        scores.push_back(std::inner_product(key.data(), key.data() + size, query.data(), 0.0) / std::sqrt(size));
      }
      scores = softmax(scores);
      for (size_t t = 0; t <= position; ++t) add_scaled(&out[head * size], values[t], scores[t]);
      for (size_t i = 0; i < size && parts == 2; ++i) out[head * size + i] *= sigmoid(q[(2 * head + 1) * size + i]);
    }
    return project(block + "attn_output", out, shape.width);
  }

  Vector convolved(const std::string& block, const Vector& x) {
    std::vector<Vector>& inputs = past[block + "inputs"];
    inputs.push_back(project(block + "attn_qkv", x, shape.channels()));
    const std::vector<float>& taps = weights.at(block + "ssm_conv1d.weight");
    Vector y(shape.channels());
    for (size_t back = 0; back < std::min(shape.taps, inputs.size()); ++back) {
      const Vector& input = inputs[inputs.size() - 1 - back];
      for (size_t c = 0; c < y.size(); ++c) y[c] += taps[(c + 1) * shape.taps - 1 - back] * input[c];
    }
    return gated(y, Vector(y.size(), 1));
  }

  /// How strongly a value head writes, and how much it keeps.
  std::pair<double, double> beta_and_decay(const std::string& block, const Vector& x, size_t head) {
    const size_t group = shape.value_heads / shape.key_heads;
    const auto read = [&](const std::string& name, size_t which) {
      if (shape.architecture != "qwen3next") return project(block + name, x, shape.value_heads)[head];
      return project(block + "ssm_ba", x, 2 * shape.value_heads)[(head / group * 2 + which) * group + head % group];
    };
    const double step = std::log1p(std::exp(read("ssm_alpha", 1) + weights.at(block + "ssm_dt.bias")[head]));
    return {sigmoid(read("ssm_beta", 0)), std::exp(weights.at(block + "ssm_a")[head] * step)};
  }

  Vector delta_net(const std::string& block, const Vector& x) {
    const Vector mixed = convolved(block, x);
    const Vector gates = project(block + "attn_gate", x, shape.value_heads * shape.value_size);
    const double* value = &mixed[2 * shape.key_heads * shape.key_size];
    Vector out;
    for (size_t head = 0; head < shape.value_heads; ++head) {
      const size_t key_head =
          shape.architecture == "qwen3next" ? head * shape.key_heads / shape.value_heads : head % shape.key_heads;
      const Vector query = unit(part(mixed, key_head, shape.key_size));
      const Vector key = unit(part(mixed, shape.key_heads + key_head, shape.key_size));
      const auto [beta, decay] = beta_and_decay(block, x, head);
      std::vector<Vector>& state = past[block + "state" + std::to_string(head)];
      state.resize(shape.value_size, Vector(shape.key_size));
      Vector read;
      for (Vector& row : state) {
        for (double& entry : row) entry *= decay;
        add_scaled(row.data(), key, beta * (*value++ - dot(row, key)));
        read.push_back(dot(row, query) / std::sqrt(shape.key_size));
      }
      std::ranges::copy(gated(part(gates, head, shape.value_size), norm(block + "ssm_norm", read)),
                        std::back_inserter(out));
    }
    return project(block + "ssm_out", out, shape.width);
  }

  Vector dense(const std::string& block, const Vector& x, const std::string& suffix) {
    const Vector hidden = gated(project(block + "ffn_gate" + suffix, x, shape.hidden),
                                project(block + "ffn_up" + suffix, x, shape.hidden));
    return project(block + "ffn_down" + suffix, hidden, shape.width);
  }

  Vector expert(const std::string& block, const Vector& x, size_t index) {
    const size_t hidden = shape.hidden;
    const auto half = [&](const std::string& name, size_t which) {
      return shape.fused_experts ? part(project(block + "ffn_gate_up_exps", x, 2 * hidden, index), which, hidden)
                                 : project(block + name, x, hidden, index);
    };
    return project(block + "ffn_down_exps", gated(half("ffn_gate_exps", 0), half("ffn_up_exps", 1)), shape.width,
                   index);
  }

  Vector feed_forward(const std::string& block, const Vector& x) {
    if (shape.experts == 0) return dense(block, x, "");
    const Vector probabilities = softmax(project(block + "ffn_gate_inp", x, shape.experts));
    std::vector<size_t> chosen(shape.experts);
    std::iota(chosen.begin(), chosen.end(), 0);
    std::ranges::sort(chosen, [&](size_t a, size_t b) { return probabilities[a] > probabilities[b]; });
    chosen.resize(shape.experts_used);
    double total = 0;
    for (const size_t index : chosen) total += probabilities[index];
    Vector out(shape.width);
    for (const size_t index : chosen)
      add_scaled(out.data(), expert(block, x, index), probabilities[index] / (renormalise ? total : 1));
    if (shape.is_hybrid()) {
      add_scaled(out.data(), dense(block, x, "_shexp"), sigmoid(project(block + "ffn_gate_inp_shexp", x, 1)[0]));
    }
    return out;
  }

  Vector logits(Token token, size_t position) {
    const float* row = &weights.at("token_embd.weight")[static_cast<size_t>(token) * whole.width];
    Vector x(row, row + whole.width);
    for (size_t layer = 0; layer < whole.layers; ++layer) {
      shape = whole.of_layer(layer);
      rope = ropes[layer];
      const std::string block = "blk." + std::to_string(layer) + ".";
      const Vector input = norm(block + "attn_norm", x);
      add_scaled(x.data(), shape.is_recurrent(layer) ? delta_net(block, input) : attention(block, input, position), 1);
      add_scaled(x.data(),
                 feed_forward(block, norm(block + (shape.is_hybrid() ? "post_attention_norm" : "ffn_norm"), x)), 1);
    }
    return project(shape.tied ? "token_embd" : "output", norm("output_norm", x), TinyModel::kVocabulary);
  }
};

}  // namespace

std::vector<Vector> oracle_logits(const TinyModel& model, const std::vector<Token>& tokens, OracleRope rope,
                                  bool renormalise, const std::map<size_t, OracleRope>& layer_ropes) {
  if (rope.frequencies.empty()) {
    const auto size = static_cast<double>(model.shape.rotated());
    for (size_t i = 0; i < model.shape.rotated(); i += 2) {
      rope.frequencies.push_back(std::pow(TinyModel::kRopeBase, -static_cast<double>(i) / size));
    }
  }
  Oracle oracle{model.shape, std::vector(model.shape.layers, rope), renormalise};
  for (const auto& [layer, own] : layer_ropes) oracle.ropes.at(layer) = own;
  for (const auto& [name, tensor] : model.tensors) oracle.weights[name] = decoded(tensor.type, tensor.bytes);
  std::vector<Vector> logits;
  logits.reserve(tokens.size());
  for (const Token token : tokens) logits.push_back(oracle.logits(token, logits.size()));
  return logits;
}

}  // namespace tandem::test

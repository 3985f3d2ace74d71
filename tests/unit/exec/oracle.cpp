#include "exec/oracle.h"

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

Vector gated(Vector gate, const Vector& up) {
  for (size_t i = 0; i < gate.size(); ++i) gate[i] = gate[i] / (1 + std::exp(-gate[i])) * up[i];
  return gate;
}

struct Oracle {
  TinyShape shape;
  OracleRope rope;
  bool renormalise;
  std::map<std::string, std::vector<float>> weights;
  std::map<std::string, std::vector<Vector>> past;  ///< Keys or values, by their tensor's name and head.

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
    for (size_t i = 0; i < pairs; ++i) {
      double& a = head[shape.architecture == "llama" ? 2 * i : i];
      double& b = head[shape.architecture == "llama" ? 2 * i + 1 : i + pairs];
      const double angle = static_cast<double>(position) * rope.frequencies[i];
      std::tie(a, b) = std::pair(rope.magnitude * (a * std::cos(angle) - b * std::sin(angle)),
                                 rope.magnitude * (a * std::sin(angle) + b * std::cos(angle)));
    }
    return head;
  }

  Vector attention(const std::string& block, const Vector& x, size_t position) {
    const size_t size = shape.head_size;
    const Vector q = project(block + "attn_q", x, shape.heads * size);
    const Vector k = project(block + "attn_k", x, shape.kv_heads * size);
    const Vector v = project(block + "attn_v", x, shape.kv_heads * size);
    Vector out(q.size());
    for (size_t head = 0; head < shape.heads; ++head) {
      const size_t kv_head = head / (shape.heads / shape.kv_heads);
      std::vector<Vector>& keys = past[block + "k" + std::to_string(head)];
      std::vector<Vector>& values = past[block + "v" + std::to_string(head)];
      keys.push_back(positioned(block + "attn_k", part(k, kv_head, size), position));
      values.push_back(part(v, kv_head, size));
      const Vector query = positioned(block + "attn_q", part(q, head, size), position);
      Vector scores;
      for (const Vector& key : keys) {
        scores.push_back(std::inner_product(key.data(), key.data() + size, query.data(), 0.0) / std::sqrt(size));
      }
      scores = softmax(scores);
      for (size_t t = 0; t <= position; ++t) add_scaled(&out[head * size], values[t], scores[t]);
    }
    return project(block + "attn_output", out, shape.width);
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
    if (shape.experts == 0) {
      const Vector hidden =
          gated(project(block + "ffn_gate", x, shape.hidden), project(block + "ffn_up", x, shape.hidden));
      return project(block + "ffn_down", hidden, shape.width);
    }
    const Vector odds = softmax(project(block + "ffn_gate_inp", x, shape.experts));
    std::vector<size_t> chosen(shape.experts);
    std::iota(chosen.begin(), chosen.end(), 0);
    std::ranges::sort(chosen, [&](size_t a, size_t b) { return odds[a] > odds[b]; });
    chosen.resize(shape.experts_used);
    double total = 0;
    for (const size_t index : chosen) total += odds[index];
    Vector out(shape.width);
    for (const size_t index : chosen)
      add_scaled(out.data(), expert(block, x, index), odds[index] / (renormalise ? total : 1));
    return out;
  }

  Vector logits(Token token, size_t position) {
    const float* row = &weights.at("token_embd.weight")[static_cast<size_t>(token) * shape.width];
    Vector x(row, row + shape.width);
    for (size_t layer = 0; layer < shape.layers; ++layer) {
      const std::string block = "blk." + std::to_string(layer) + ".";
      add_scaled(x.data(), attention(block, norm(block + "attn_norm", x), position), 1);
      add_scaled(x.data(), feed_forward(block, norm(block + "ffn_norm", x)), 1);
    }
    return project(shape.tied ? "token_embd" : "output", norm("output_norm", x), TinyModel::kVocabulary);
  }
};

}  // namespace

std::vector<Vector> oracle_logits(const TinyModel& model, const std::vector<Token>& tokens, OracleRope rope,
                                  bool renormalise) {
  if (rope.frequencies.empty()) {
    const auto size = static_cast<double>(model.shape.head_size);
    for (size_t i = 0; i < model.shape.head_size; i += 2) {
      rope.frequencies.push_back(std::pow(TinyModel::kRopeBase, -static_cast<double>(i) / size));
    }
  }
  Oracle oracle{model.shape, rope, renormalise};
  for (const auto& [name, tensor] : model.tensors) oracle.weights[name] = decoded(tensor.type, tensor.bytes);
  std::vector<Vector> logits;
  logits.reserve(tokens.size());
  for (const Token token : tokens) logits.push_back(oracle.logits(token, logits.size()));
  return logits;
}

}  // namespace tandem::test

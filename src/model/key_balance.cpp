#include "model/key_balance.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "quant/codec.h"

namespace tandem::model {
namespace {

/// No channel counts as having less than this share of its head's mean square, since the estimates are rough.
constexpr double kFloor = 0.01;

double mean_of(std::span<const double> values) {
  return std::accumulate(values.begin(), values.end(), 0.0) / static_cast<double>(values.size());
}

/// The mean square of each of a head's channels, were the normalised input white noise.
std::vector<double> head_powers(const Projection& projection, size_t first_row, size_t size,
                                const ops::RmsNorm& input_norm, const ops::RmsNorm& head_norm) {
  const ops::Matrix& matrix = projection.matrix;
  std::vector<std::byte> bytes(size * matrix.row_bytes());
  matrix.tensor.file->read(matrix.file_offset(0, first_row), bytes);
  std::vector<float> row(matrix.columns);
  std::vector<double> powers;
  for (size_t i = 0; i < size; ++i) {
    quant::decode(matrix.tensor.type, &bytes[i * matrix.row_bytes()], row);
    double power = projection.bias.empty() ? 0 : std::pow(projection.bias[first_row + i], 2);
    for (size_t column = 0; column < row.size(); ++column) {
      const float weight = row[column] * input_norm.weights[column];
      power += weight * weight;
    }
    powers.push_back(power);
  }
  if (head_norm.weights.empty()) return powers;
  const double mean = mean_of(powers);
  for (size_t i = 0; i < size; ++i) powers[i] *= std::pow(head_norm.weights[i], 2) / mean;
  return powers;
}

/// RoPE turns each pair's channels into each other.
void even_out(std::vector<double>& powers, const ops::Rope& rope) {
  const size_t pairs = rope.frequencies.size();
  const bool halves = rope.pairing == ops::Rope::Pairing::Halves;
  for (size_t i = 0; i < pairs; ++i) {
    double& a = powers[halves ? i : 2 * i];
    double& b = powers[halves ? i + pairs : 2 * i + 1];
    a = b = (a + b) / 2;
  }
  const double mean = mean_of(powers);
  for (double& power : powers) power = power / mean + kFloor;
}

}  // namespace

// A score's error goes as |q / f| |k f|, which is least when f^4 is the ratio of q's and k's mean squares.
std::vector<float> key_balance(const ModelSpec& spec, const Attention& attention, const ops::RmsNorm& input_norm) {
  const size_t size = spec.attention.head_size;
  const size_t sharing = spec.attention.heads / spec.attention.kv_heads;
  std::vector<float> factors;
  for (size_t kv_head = 0; kv_head < spec.attention.kv_heads; ++kv_head) {
    std::vector<double> keys = head_powers(attention.key, kv_head * size, size, input_norm, attention.key_norm);
    std::vector<double> queries(size);
    for (size_t head = kv_head * sharing; head < (kv_head + 1) * sharing; ++head) {
      const std::vector<double> powers =
          head_powers(attention.query, (attention.gated ? 2 : 1) * head * size, size, input_norm, attention.query_norm);
      std::ranges::transform(queries, powers, queries.begin(), std::plus());
    }
    even_out(keys, spec.rope);
    even_out(queries, spec.rope);
    for (size_t i = 0; i < size; ++i) {
      const double factor = std::sqrt(std::sqrt(queries[i] / keys[i]));
      factors.push_back(std::isfinite(factor) ? static_cast<float>(factor) : 1);
    }
  }
  return factors;
}

}  // namespace tandem::model

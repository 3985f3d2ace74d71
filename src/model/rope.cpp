#include "model/rope.h"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "base/error.h"
#include "base/log.h"
#include "base/text.h"

namespace tandem::model {
namespace {

constexpr double kLargest = 1e12;

RopeScaling scaling_in_file(const Reader& reader) {
  const std::string_view name = reader.metadata().string(reader.key("rope.scaling.type")).value_or("linear");
  if (name == "none") return RopeScaling::None;
  if (name == "linear") return RopeScaling::Linear;
  if (name == "yarn") return RopeScaling::Yarn;
  reader.reject("rope.scaling.type", fmt::format("is {}, and the known types are none, linear and yarn", quote(name)));
}

/// An option's value, else the file's, else `fallback`. Files write 0 for "not set".
double setting(const Reader& reader, std::optional<double> option, std::string_view name, double fallback) {
  const double in_file = reader.find_real(name, 0, kLargest).value_or(0);
  return option.value_or(in_file > 0 ? in_file : fallback);
}

/// YaRN leaves alone the pairs that turn many times within the original context, slows those that turn less than
/// about once, and blends between them.
struct YarnRamp {
  double first_pair;
  double last_pair;

  double unscaled_share(size_t pair) const {
    return 1 - std::clamp((static_cast<double>(pair) - first_pair) / std::max(0.001, last_pair - first_pair), 0.0, 1.0);
  }
};

YarnRamp yarn_ramp(double dimensions, double base, double context, double fast_turns, double slow_turns) {
  const auto pair_turning = [&](double turns) {
    return dimensions * std::log(context / (turns * 2 * std::numbers::pi)) / (2 * std::log(base));
  };
  return {std::max(0.0, std::floor(pair_turning(fast_turns))),
          std::min(dimensions - 1, std::ceil(pair_turning(slow_turns)))};
}

/// Llama 3's scaling is a tensor of divisors.
void divide_by_file_factors(Reader& reader, std::vector<double>& frequencies) {
  const std::string name = "rope_freqs.weight";
  if (!reader.has(name)) return;
  const std::vector<float> divisors = reader.vector(name, frequencies.size());
  for (size_t i = 0; i < divisors.size(); ++i) {
    if (!(divisors[i] > 0)) {
      fail("{}: tensor {} holds {}; download or convert the model again", reader.metadata().source(), name,
           divisors[i]);
    }
    frequencies[i] /= divisors[i];
  }
}

}  // namespace

ops::Rope read_rope(Reader& reader, const RopeOptions& options, ops::Rope::Pairing pairing, size_t head_size,
                    size_t& trained_context) {
  const size_t dimensions = reader.find_count("rope.dimension_count", 2, head_size).value_or(head_size);
  if (dimensions % 2 != 0) {
    reader.reject(dimensions == head_size ? "attention.key_length" : "rope.dimension_count",
                  fmt::format("comes to {}, but RoPE turns dimensions in pairs", dimensions));
  }
  const double base = options.base.value_or(reader.find_real("rope.freq_base", 1.001, kLargest).value_or(10000));

  const RopeScaling scaling = options.scaling.value_or(scaling_in_file(reader));
  double factor = setting(reader, options.factor, "rope.scaling.factor", setting(reader, {}, "rope.scale_linear", 1));
  if (scaling == RopeScaling::None) {
    if (options.factor.value_or(1) != 1) log::warn("--rope-scale has no effect, since the scaling type is none");
    factor = 1;
  }
  const double original_context = setting(reader, options.original_context, "rope.scaling.original_context_length",
                                          static_cast<double>(trained_context));
  const double blend = options.extrapolation.value_or(scaling == RopeScaling::Yarn ? 1 : 0);
  const YarnRamp ramp = yarn_ramp(static_cast<double>(dimensions), base, original_context,
                                  setting(reader, options.beta_fast, "rope.scaling.yarn_beta_fast", 32),
                                  setting(reader, options.beta_slow, "rope.scaling.yarn_beta_slow", 1));

  ops::Rope rope{pairing};
  for (size_t pair = 0; pair < dimensions / 2; ++pair) {
    const double unscaled = blend * ramp.unscaled_share(pair);
    const double frequency = std::pow(base, -2.0 * static_cast<double>(pair) / static_cast<double>(dimensions));
    rope.frequencies.push_back(frequency * (unscaled + (1 - unscaled) / factor));
  }
  divide_by_file_factors(reader, rope.frequencies);

  rope.magnitude = options.attention_factor.value_or(1);
  if (blend != 0) {
    if (rope.magnitude != 1) log::warn("--yarn-attn-factor has no effect, since YaRN sets that factor itself");
    // Some files have the key rope.scaling.yarn_attn_factor, which llama.cpp and transformers ignore too.
    rope.magnitude = 1 + 0.1 * std::log(std::max(1.0, factor));
  }
  rope.magnitude *= setting(reader, {}, "rope.scaling.attn_factor", 1);

  if (options.factor) {
    const double extended = std::min(original_context * factor, static_cast<double>(INT32_MAX));
    trained_context = std::max(trained_context, static_cast<size_t>(extended));
  }
  return rope;
}

}  // namespace tandem::model

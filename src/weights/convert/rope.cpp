#include "weights/convert/rope.h"

#include <cmath>
#include <limits>
#include <numbers>
#include <numeric>

#include <fmt/format.h>

#include "base/text.h"

namespace tandem::convert {
namespace {

constexpr double kMaxFactor = 1e6;
constexpr int64_t kMaxSection = 1 << 12;
constexpr int64_t kMaxOriginalContext = std::numeric_limits<int32_t>::max();

/// As in transformers, the older spelling wins: it is the one that model cards tell users to add.
Field scaling_of(const Config& config) {
  return config["rope_scaling"].size() > 0 ? config["rope_scaling"] : config["rope_parameters"];
}

uint64_t original_context(const Config& config, uint64_t context) {
  constexpr std::string_view kName = "original_max_position_embeddings";
  const Field value = config[kName].or_else(scaling_of(config)[kName]);
  return static_cast<uint64_t>(value.integer_or(static_cast<int64_t>(context), 1, kMaxOriginalContext));
}

void read_yarn(const Config& config, uint64_t context, ArchitectureKeys& keys) {
  const Field scaling = scaling_of(config);
  const uint64_t original = original_context(config, context);
  const double ratio = static_cast<double>(context) / static_cast<double>(original);
  const double factor = scaling["factor"] || ratio < 1 ? scaling["factor"].real(1, kMaxFactor) : ratio;
  if (!scaling["truncate"].boolean_or(true)) scaling["truncate"].reject("is false", kUnsupported);
  keys.set("rope.scaling.type", std::string("yarn"));
  keys.set_real("rope.scaling.factor", factor);
  keys.set_count("rope.scaling.original_context_length", original);

  for (const std::string beta : {"beta_fast", "beta_slow"}) {
    const double value = scaling[beta].real_or(0, 0, kMaxFactor);
    if (value > 0) keys.set_real("rope.scaling.yarn_" + beta, value);
  }

  // The config's attention factor replaces YaRN's own, while the key multiplies it.
  const auto magnitude = [factor](double weight) { return 1 + 0.1 * weight * std::log(factor); };
  const double mscale = scaling["mscale"].real_or(0, 0, kMaxFactor);
  const double mscale_all = scaling["mscale_all_dim"].real_or(0, 0, kMaxFactor);
  const double implied = mscale > 0 && mscale_all > 0 ? magnitude(mscale) / magnitude(mscale_all) : magnitude(1);
  const double wanted = scaling["attention_factor"].real_or(implied, 1 / kMaxFactor, kMaxFactor);
  if (wanted != magnitude(1)) keys.set_real("rope.scaling.attn_factor", wanted / magnitude(1));
}

/// Frequencies that turn seldom within the original context are slowed by the whole factor, those that turn often
/// are kept, and those between are blended.
std::vector<float> llama3_divisors(const Field& scaling, double base, uint64_t rotated_dims, uint64_t original) {
  const double factor = scaling["factor"].real(1, kMaxFactor);
  const double low = scaling["low_freq_factor"].real(0, kMaxFactor);
  const double high = scaling["high_freq_factor"].real(low, kMaxFactor);
  std::vector<float> divisors;
  for (uint64_t i = 0; i < rotated_dims; i += 2) {
    const double frequency = std::pow(base, -static_cast<double>(i) / static_cast<double>(rotated_dims));
    const double turns = static_cast<double>(original) * frequency / (2 * std::numbers::pi);
    const double kept = turns <= low ? 0 : turns >= high ? 1 : (turns - low) / (high - low);
    divisors.push_back(static_cast<float>(1 / ((1 - kept) / factor + kept)));
  }
  return divisors;
}

}  // namespace

Field rope_setting(const Config& config, std::string_view name) {
  return scaling_of(config)[name].or_else(config[name]).or_else(config["rope_parameters"][name]);
}

std::vector<float> read_rope(const Config& config, uint64_t rotated_dims, uint64_t context, ArchitectureKeys& keys) {
  const Field scaling = scaling_of(config);
  for (const auto& [name, value] : scaling.members()) {
    if (value.is_object()) value.reject("sets rope for one kind of layer", kUnsupported);
  }
  const double base = rope_setting(config, "rope_theta").real_or(10000, 1, 1e30);
  keys.set_real("rope.freq_base", base);

  const Field type = scaling["rope_type"].or_else(scaling["type"]);
  const std::string name = type.string_or("default");
  if (name == "llama3") return llama3_divisors(scaling, base, rotated_dims, original_context(config, context));
  if (name == "yarn") {
    read_yarn(config, context, keys);
  } else if (name == "linear") {
    keys.set("rope.scaling.type", std::string("linear"));
    keys.set_real("rope.scaling.factor", scaling["factor"].real(1 / kMaxFactor, kMaxFactor));
  } else if (name != "default") {
    type.reject(fmt::format("is {}, and the known rope types are default, linear, yarn and llama3", quote(name)),
                kUnsupported);
  }
  return {};
}

void read_rope_without_divisors(const Config& config, uint64_t rotated_dims, uint64_t context, ArchitectureKeys& keys) {
  if (read_rope(config, rotated_dims, context, keys).empty()) return;
  rope_setting(config, "rope_type").reject("is 'llama3', which only the llama architecture has", kUnsupported);
}

uint64_t read_rotated_dims(const Config& config, uint64_t head_size, double usual_share, ArchitectureKeys& keys) {
  const Field share = rope_setting(config, "partial_rotary_factor");
  const auto dims = static_cast<uint64_t>(static_cast<double>(head_size) * share.real_or(usual_share, 0, 1));
  if (dims == 0 || dims % 2 != 0) {
    share.or_else(config["head_dim"])
        .reject(fmt::format("leaves {} of a head's {} dimensions to rope, which needs whole pairs", dims, head_size));
  }
  keys.set_count("rope.dimension_count", dims);
  return dims;
}

void read_rope_sections(const Config& config, uint64_t rotated_dims, ArchitectureKeys& keys) {
  const auto pairs = static_cast<int32_t>(rotated_dims / 2);
  // llama.cpp requires the key, with a fourth axis. Unless told otherwise, the three take the pairs in turn.
  std::vector<int32_t> sections{(pairs + 2) / 3, (pairs + 1) / 3, pairs / 3, 0};
  if (const Field given = rope_setting(config, "mrope_section")) {
    const std::vector<Field> axes = given.items();
    if (axes.size() != 3) given.reject("must be a list of three numbers");
    for (size_t i = 0; i < axes.size(); ++i) sections[i] = static_cast<int32_t>(axes[i].integer(0, kMaxSection));
    if (const int32_t sum = std::accumulate(sections.begin(), sections.end(), 0); sum != pairs) {
      given.reject(fmt::format("adds up to {}, but head_dim and partial_rotary_factor give {} pairs", sum, pairs));
    }
  }
  keys.set("rope.dimension_sections", std::move(sections));
}

}  // namespace tandem::convert

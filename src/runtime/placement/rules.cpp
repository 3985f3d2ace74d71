#include "runtime/placement/rules.h"

#include "base/error.h"
#include "base/log.h"
#include "base/text.h"
#include "runtime/placement/tensor_names.h"

namespace tandem::placement {
namespace {

constexpr int64_t kMostGpus = 1024;

void apply(const TensorRule& rule, std::span<const std::string> tensors, Pins& pins) {
  const std::string origin = fmt::format("-ot {}", quote(rule.pattern.text()));
  bool matches = false;
  bool decides = false;
  for (const std::string& tensor : tensors) {
    if (!rule.pattern.occurs_in(tensor)) continue;
    matches = true;
    decides = pins.try_emplace(tensor, Pin{rule.device, origin}).second || decides;
  }
  if (!matches) log::warn("{} matches no tensor{}", origin, suggest_names(rule.pattern.text(), tensors));
  if (matches && !decides) log::warn("{} has no effect, since earlier rules take every tensor that it matches", origin);
}

void apply(const HostExperts& rule, std::span<const std::string> tensors, Pins& pins) {
  bool matches = rule.layers == 0;
  for (const std::string& tensor : tensors) {
    if (!is_routed_experts(tensor) || layer_of(tensor) >= rule.layers) continue;
    matches = true;
    pins.try_emplace(tensor, Pin{kHost, "--n-cpu-moe"});
  }
  if (!matches) log::warn("--cpu-moe and --n-cpu-moe match no tensor, since this model has no experts");
}

void apply(const HostFeedForward& rule, std::span<const std::string> tensors, Pins& pins) {
  bool matches = rule.layers == 0;
  for (const std::string& tensor : tensors) {
    const bool is_dense = tensor.ends_with(".ffn_gate.weight") || tensor.ends_with(".ffn_up.weight") ||
                          tensor.ends_with(".ffn_down.weight");
    if (!is_dense || layer_of(tensor) >= rule.layers) continue;
    matches = true;
    pins.try_emplace(tensor, Pin{kHost, "--n-cpu-ffn"});
  }
  if (!matches) log::warn("--n-cpu-ffn matches no tensor; for a model with experts, use --n-cpu-moe");
}

void apply(const RuleFile& file, std::span<const std::string> tensors, Pins& pins) {
  pins.merge(apply_module_rules(file, tensors));
}

}  // namespace

std::optional<size_t> parse_device(std::string_view name) {
  const std::string lower = to_lower(name);
  if (lower == "cpu" || lower == "cuda_host") return kHost;
  const std::optional<int64_t> ordinal = lower.starts_with("cuda") ? parse_integer(lower.substr(4)) : std::nullopt;
  return ordinal >= 0 && ordinal < kMostGpus ? std::optional(static_cast<size_t>(*ordinal) + 1) : std::nullopt;
}

/// A rule ends at the first separator after an equals sign that opens no look-around, so "{1,2}" stays whole.
std::vector<Rule> parse_tensor_rules(std::string_view text, const std::string& flag) {
  std::vector<Rule> rules;
  do {
    size_t equals = text.find('=');
    const auto opens_look_around = [&] {
      return text.substr(0, equals).ends_with("(?") || text.substr(0, equals).ends_with("(?<");
    };
    while (equals != std::string_view::npos && opens_look_around()) equals = text.find('=', equals + 1);
    if (equals == std::string_view::npos)
      fail<UsageError>("{} takes PATTERN=DEVICE, such as exps=CPU, not {}", flag, quote(text));
    const size_t end = std::min(text.find_first_of(",;", equals), text.size());
    const std::string_view name = text.substr(equals + 1, end - equals - 1);
    const std::optional<size_t> device = parse_device(name);
    if (!device) fail<UsageError>("{}: {} is no device; use CPU, CUDA0, CUDA1 and so on", flag, quote(name));
    rules.emplace_back(TensorRule{Pattern(std::string(text.substr(0, equals)), flag), *device});
    text.remove_prefix(std::min(end + 1, text.size()));
  } while (!text.empty());
  return rules;
}

Pins apply_rules(std::span<const Rule> rules, std::span<const std::string> tensors) {
  Pins pins;
  for (const Rule& rule : rules) std::visit([&](const auto& kind) { placement::apply(kind, tensors, pins); }, rule);
  return pins;
}

}  // namespace tandem::placement

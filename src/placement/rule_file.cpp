#include "placement/rule_file.h"

#include <algorithm>
#include <array>

#include <yaml-cpp/yaml.h>

#include "base/error.h"
#include "base/log.h"
#include "base/text.h"

namespace tandem::placement {
namespace {

using Keys = std::span<const std::string_view>;

constexpr std::array<std::string_view, 3> kRuleKeys{"match", "replace", "recursive"};
constexpr std::array<std::string_view, 2> kMatchKeys{"name", "class"};
constexpr std::array<std::string_view, 3> kReplaceKeys{"class", "kwargs", "device"};
constexpr std::array<std::string_view, 4> kPlacingKeys{"generate_device", "generate_op", "prefill_device",
                                                       "prefill_op"};

/// Merges may refer to each other without end.
constexpr int kMostMerges = 64;

class Reader {
 public:
  explicit Reader(const std::string& path) : path_(path) {}

  ModuleRule rule(const YAML::Node& node) const {
    ModuleRule result{.origin = place_of(node)};
    check_keys(node, "a rule", kRuleKeys, true);
    const auto match = child(node, "match");
    const auto replace = child(node, "replace");
    if (!match || !replace) fail("{}: a rule needs both `match` and `replace`", result.origin);
    check_keys(*match, "`match`", kMatchKeys, true);
    check_keys(*replace, "`replace`", kReplaceKeys, true);
    if (const auto name = child(*match, "name")) result.name.emplace(text_of(*name), place_of(*name));
    result.class_name = last_component(text_at(*match, "class"));
    if (!result.name && result.class_name.empty()) fail("{}: `match` needs a `name` or a `class`", result.origin);
    if (const auto flag = child(node, "recursive"); flag && !YAML::convert<bool>::decode(*flag, result.is_recursive)) {
      fail("{}: `recursive` takes true or false, not {}", place_of(*flag), quote(text_of(*flag)));
    }
    result.device = device_of(*replace);
    return result;
  }

 private:
  std::string place_of(const YAML::Node& node) const { return fmt::format("{}:{}", path_, node.Mark().line + 1); }

  static std::string last_component(const std::string& name) { return name.substr(name.rfind('.') + 1); }

  std::string text_of(const YAML::Node& node) const {
    if (!node.IsScalar())
      fail("{}: a text is expected here; put one that starts with [ or {{ in quotes", place_of(node));
    return node.Scalar();
  }

  std::string text_at(const YAML::Node& map, std::string_view key) const {
    const auto node = child(map, key);
    return node ? text_of(*node) : "";
  }

  /// As Python's loader has it: the last of equal keys wins, and "<<" merges.
  std::optional<YAML::Node> child(const YAML::Node& map, std::string_view key) const {
    std::vector<YAML::Node> maps{map};
    for (size_t index = 0; index < maps.size(); ++index) {
      const YAML::Node next = maps[index];
      if (maps.size() > kMostMerges || !next.IsMap()) fail("{}: `<<` must merge a few mappings", place_of(map));
      std::optional<YAML::Node> found;
      for (const auto& entry : next) {
        if (entry.first.Scalar() == key && !entry.second.IsNull()) found.emplace(entry.second);
        if (entry.first.Scalar() != "<<") continue;
        if (!entry.second.IsSequence()) maps.push_back(entry.second);
        for (size_t i = 0; entry.second.IsSequence() && i < entry.second.size(); ++i) maps.push_back(entry.second[i]);
      }
      if (found) return found;
    }
    return std::nullopt;
  }

  /// Operators take many further arguments, so among those only a likely misspelling is worth a warning.
  void check_keys(const YAML::Node& map, std::string_view what, Keys known, bool is_complete) const {
    if (!map.IsMap()) fail("{}: {} must be a mapping, with keys such as `{}`", place_of(map), what, known.front());
    for (const auto& entry : map) {
      const std::string& key = entry.first.Scalar();
      if (key == "<<" || std::ranges::find(known, key) != known.end()) continue;
      const auto near = nearest_word(key, known);
      if (!near && !is_complete) continue;
      log::warn("{}: {} has no effect in {}{}", place_of(entry.first), quote(key), what,
                near ? fmt::format("; did you mean {}?", *near) : "");
    }
  }

  /// An operator only says where its weights live.
  size_t device_of(const YAML::Node& replace) const {
    const auto arguments = child(replace, "kwargs");
    if (arguments) check_keys(*arguments, "`kwargs`", kPlacingKeys, false);
    const std::string operation = arguments ? text_at(*arguments, "generate_op") : "";
    const auto named = arguments ? child(*arguments, "generate_device") : std::nullopt;
    const size_t device = named ? parse_torch_device(*named) : kHost + 1;
    if (operation.find("CPU") != std::string::npos) return kHost;
    if (named) return device;
    const bool wraps_experts = last_component(text_at(replace, "class")).starts_with("KTransformersExperts");
    return wraps_experts && operation.empty() ? kHost : device;
  }

  /// Files for Intel's GPUs say "xpu", and mean the same by it.
  size_t parse_torch_device(const YAML::Node& node) const {
    const std::string text = to_lower(text_of(node));
    const std::string kind = text.substr(0, text.find(':'));
    const std::string ordinal = kind == text ? "0" : text.substr(kind.size() + 1);
    const std::optional<size_t> device = parse_device(kind == "cuda" || kind == "xpu" ? "cuda" + ordinal : text);
    if (!device) fail("{}: {} is no device; use cpu, cuda or cuda:N", place_of(node), quote(node.Scalar()));
    return *device;
  }

  const std::string& path_;
};

}  // namespace

RuleFile parse_rule_file(const std::string& text, const std::string& path) {
  RuleFile rules;
  try {
    for (const YAML::Node& document : YAML::LoadAll(text)) {
      if (document.IsNull()) continue;
      if (!document.IsSequence())
        fail("{}:{}: a rule file is a list, whose entries start with `- match:`", path, document.Mark().line + 1);
      for (const YAML::Node& node : document) rules.push_back(Reader(path).rule(node));
    }
  } catch (const YAML::Exception& error) {
    const bool has_tabs = text.find("\n\t") != std::string::npos;
    const bool is_escape = error.msg.find("escape") != std::string::npos;
    fail("{}:{}: not valid YAML: {}{}", path, error.mark.line + 1, error.msg,
         is_escape  ? "; double each backslash, or use single quotes"
         : has_tabs ? "; indent with spaces, not tabs"
                    : "");
  }
  if (rules.empty()) log::warn("{} holds no rules", path);
  return rules;
}

}  // namespace tandem::placement

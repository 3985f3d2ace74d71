#include <algorithm>
#include <array>

#include "base/error.h"
#include "base/log.h"
#include "base/text.h"
#include "base/yaml.h"
#include "runtime/placement/rules.h"

namespace tandem::placement {
namespace {

using Keys = std::span<const std::string_view>;

constexpr std::array<std::string_view, 3> kRuleKeys{"match", "replace", "recursive"};
constexpr std::array<std::string_view, 2> kMatchKeys{"name", "class"};
constexpr std::array<std::string_view, 3> kReplaceKeys{"class", "kwargs", "device"};
constexpr std::array<std::string_view, 4> kPlacingKeys{"generate_device", "generate_op", "prefill_device",
                                                       "prefill_op"};

class Reader {
 public:
  explicit Reader(const std::string& path) : path_(path) {}

  ModuleRule rule(const yaml::Node& node) const {
    ModuleRule result{.origin = place_of(node)};
    check_keys(node, "a rule", kRuleKeys, true);
    const auto* match = node.find("match");
    const auto* replace = node.find("replace");
    if (!match || !replace) fail("{}: a rule needs both `match` and `replace`", result.origin);
    check_keys(*match, "`match`", kMatchKeys, true);
    check_keys(*replace, "`replace`", kReplaceKeys, true);
    if (const auto* name = match->find("name")) result.name.emplace(text_of(*name), place_of(*name));
    result.class_name = last_component(text_at(*match, "class"));
    if (!result.name && result.class_name.empty()) fail("{}: `match` needs a `name` or a `class`", result.origin);
    if (const auto* flag = node.find("recursive")) {
      if (!flag->boolean()) fail("{}: `recursive` takes true or false, not {}", place_of(*flag), quote(text_of(*flag)));
      result.is_recursive = *flag->boolean();
    }
    result.device = device_of(*replace);
    return result;
  }

 private:
  std::string place_of(const yaml::Node& node) const { return fmt::format("{}:{}", path_, node.line); }

  static std::string last_component(const std::string& name) { return name.substr(name.rfind('.') + 1); }

  std::string text_of(const yaml::Node& node) const {
    if (node.kind != yaml::Node::Kind::Scalar)
      fail("{}: a text is expected here; put one that starts with [ or {{ in quotes", place_of(node));
    return node.text;
  }

  std::string text_at(const yaml::Node& map, std::string_view key) const {
    const auto* node = map.find(key);
    return node ? text_of(*node) : "";
  }

  /// Operators take many further arguments, so among those only a likely misspelling is worth a warning.
  void check_keys(const yaml::Node& map, std::string_view what, Keys known, bool is_complete) const {
    if (map.kind != yaml::Node::Kind::Map)
      fail("{}: {} must be a mapping, with keys such as `{}`", place_of(map), what, known.front());
    for (const yaml::Node& entry : map.children) {
      const std::string& key = entry.key;
      if (std::ranges::find(known, key) != known.end()) continue;
      const auto near = nearest_word(key, known);
      if (!near && !is_complete) continue;
      log::warn("{}: {} has no effect in {}{}", place_of(entry), quote(key), what,
                near ? fmt::format("; did you mean {}?", *near) : "");
    }
  }

  /// An operator only says where its weights live.
  size_t device_of(const yaml::Node& replace) const {
    const auto* arguments = replace.find("kwargs");
    if (arguments) check_keys(*arguments, "`kwargs`", kPlacingKeys, false);
    const std::string operation = arguments ? text_at(*arguments, "generate_op") : "";
    const auto* named = arguments ? arguments->find("generate_device") : nullptr;
    const size_t device = named ? parse_torch_device(*named) : kHost + 1;
    if (operation.find("CPU") != std::string::npos) return kHost;
    if (named) return device;
    const bool wraps_experts = last_component(text_at(replace, "class")).starts_with("KTransformersExperts");
    return wraps_experts && operation.empty() ? kHost : device;
  }

  /// Files for Intel's GPUs say "xpu", and mean the same by it.
  size_t parse_torch_device(const yaml::Node& node) const {
    const std::string text = to_lower(text_of(node));
    const std::string kind = text.substr(0, text.find(':'));
    const std::string ordinal = kind == text ? "0" : text.substr(kind.size() + 1);
    const std::optional<size_t> device = parse_device(kind == "cuda" || kind == "xpu" ? "cuda" + ordinal : text);
    if (!device) fail("{}: {} is no device; use cpu, cuda or cuda:N", place_of(node), quote(node.text));
    return *device;
  }

  const std::string& path_;
};

}  // namespace

RuleFile parse_rule_file(const std::string& text, const std::string& path) {
  RuleFile rules;
  for (const yaml::Node& document : yaml::parse(text, path)) {
    if (document.kind != yaml::Node::Kind::List)
      fail("{}:{}: a rule file is a list, whose entries start with `- match:`", path, document.line);
    for (const yaml::Node& node : document.children) rules.push_back(Reader(path).rule(node));
  }
  if (rules.empty()) log::warn("{} holds no rules", path);
  return rules;
}

}  // namespace tandem::placement

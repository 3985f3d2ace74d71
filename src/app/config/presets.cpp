#include "app/config/presets.h"

#include "base/error.h"
#include "base/text.h"

namespace tandem::config {
namespace {

yaml::Node member(std::string_view key, std::string_view text, size_t line) {
  return {.kind = yaml::Node::Kind::Scalar, .key = std::string(key), .text = std::string(text), .line = line};
}

}  // namespace

std::vector<yaml::Node> parse_presets(std::string_view text, const std::string& path) {
  std::vector<yaml::Node> sections;
  yaml::Node shared;
  yaml::Node* section = &shared;
  size_t number = 0;
  for (std::string_view line : split(text, '\n')) {
    ++number;
    line = trim(line.substr(0, std::min(line.find(" ;"), line.find(" #"))));
    const size_t equals = line.find('=');
    if (line.empty() || line.starts_with(';') || line.starts_with('#')) continue;
    if (line == "[*]") {
      section = &shared;
    } else if (line.starts_with('[') && line.ends_with(']')) {
      section = &sections.emplace_back(yaml::Node{.kind = yaml::Node::Kind::Map, .line = number});
      section->children.push_back(member("name", trim(line.substr(1, line.size() - 2)), number));
    } else if (equals == std::string_view::npos) {
      fail("{}:{}: a line is either [NAME] or KEY = VALUE", path, number);
    } else if (std::string_view key = trim(line.substr(0, equals)); key != "version") {
      if (key.starts_with("LLAMA_ARG_")) key.remove_prefix(std::string_view("LLAMA_ARG_").size());
      section->children.push_back(member(key, trim(line.substr(equals + 1)), number));
    }
  }
  for (yaml::Node& own : sections)
    own.children.insert(own.children.begin(), shared.children.begin(), shared.children.end());
  return sections;
}

}  // namespace tandem::config

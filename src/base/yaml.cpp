#include "base/yaml.h"

#include <algorithm>
#include <set>

#include <yaml-cpp/yaml.h>

#include "base/error.h"
#include "base/log.h"
#include "base/sizes.h"
#include "base/text.h"

namespace tandem::yaml {
namespace {

// Aliases may refer to each other without end, or multiply a few lines into gigabytes.
constexpr size_t kDeepest = 64;
constexpr uint64_t kMostBytes = 32 * kMiB;

constexpr std::string_view kNoBreakSpace = "\xC2\xA0";

bool starts_block_text(std::string_view line) {
  line = line.substr(0, line.find(" #"));
  const size_t last = line.find_last_not_of(" \t\r+-0123456789");
  return last != std::string_view::npos && (line[last] == '|' || line[last] == '>');
}

/// Refuses indentation by tabs or no-break spaces: yaml-cpp reads some such lines as unindented, and moves their keys.
void require_spaces(std::string_view text, const std::string& path) {
  if (text.starts_with("\xEF\xBB\xBF")) text.remove_prefix(3);
  if (text.starts_with('{') || text.starts_with('[')) return;
  std::optional<size_t> block_indent;
  size_t number = 0;
  for (const std::string_view line : split(text, '\n')) {
    ++number;
    const size_t first = line.find_first_not_of(" \t\r");
    const size_t indent = line.find_first_not_of(' ');
    if (first == std::string_view::npos || line[first] == '#' || (block_indent && indent > *block_indent)) continue;
    if (line[indent] == '\t' || line.substr(indent).starts_with(kNoBreakSpace)) {
      fail("{}:{}: the indentation has a {}; indent with spaces, not tabs or other blanks", path, number,
           line[indent] == '\t' ? "tab" : "no-break space");
    }
    block_indent = starts_block_text(line) ? std::optional(indent) : std::nullopt;
  }
}

class Expander {
 public:
  explicit Expander(const std::string& path) : path_(path) {}

  Node expand(const YAML::Node& source, size_t depth) {
    Node node{.line = line_of(source)};
    bytes_ += sizeof(Node) + source.Scalar().size();
    if (depth > kDeepest || bytes_ > kMostBytes) {
      fail("{}:{}: this is nested too deeply, or its aliases and `<<` expand too far; write it out more plainly", path_,
           node.line);
    }
    if (source.IsScalar()) {
      node.kind = Node::Kind::Scalar;
      node.text = source.Scalar();
      node.is_quoted = source.Tag() == "!";
      // Text copied from a web page may have no-break spaces after a colon.
      size_t start = 0;
      while (!node.is_quoted && node.text.compare(start, kNoBreakSpace.size(), kNoBreakSpace) == 0)
        start += kNoBreakSpace.size();
      node.text.erase(0, start);
    } else if (source.IsSequence()) {
      node.kind = Node::Kind::List;
      for (const YAML::Node& item : source) node.children.push_back(expand(item, depth + 1));
    } else if (source.IsMap()) {
      node.kind = Node::Kind::Map;
      node.children = members_of(source, depth + 1);
    }
    return node;
  }

 private:
  static size_t line_of(const YAML::Node& node) { return static_cast<size_t>(std::max(node.Mark().line, 0)) + 1; }

  /// Resolves a map's keys as PyYAML does: the last of equal keys wins, and those that "<<" merges come second.
  std::vector<Node> members_of(const YAML::Node& map, size_t depth) {
    std::vector<Node> own, merged;
    for (const auto& entry : map) {
      if (!entry.first.IsScalar())
        fail("{}:{}: a key must be a word; put a text with {{ or [ in quotes", path_, line_of(entry.first));
      Node member = expand(entry.second, depth);
      member.key = entry.first.Scalar();
      member.line = line_of(entry.first);
      bytes_ += member.key.size();
      if (member.key != "<<") {
        own.push_back(std::move(member));
        continue;
      }
      for (Node& other : member.kind == Node::Kind::List ? std::span(member.children) : std::span(&member, 1)) {
        if (other.kind != Node::Kind::Map) fail("{}:{}: `<<` must merge mappings", path_, member.line);
        std::ranges::move(other.children, std::back_inserter(merged));
      }
    }
    std::set<std::string> seen;
    std::vector<Node> members;
    std::ranges::reverse(own);
    for (Node& member : own) {
      if (seen.insert(member.key).second) {
        members.push_back(std::move(member));
      } else if (repeated_lines_.insert(member.line).second) {
        log::warn("{}:{}: {} has no effect here, since it is given again below", path_, member.line, quote(member.key));
      }
    }
    std::ranges::reverse(members);
    for (Node& member : merged) {
      if (seen.insert(member.key).second) members.push_back(std::move(member));
    }
    return members;
  }

  const std::string& path_;
  uint64_t bytes_ = 0;
  std::set<size_t> repeated_lines_;
};

}  // namespace

const Node* Node::find(std::string_view name) const {
  const auto found = std::ranges::find(children, name, &Node::key);
  return found == children.end() || found->kind == Kind::Null ? nullptr : &*found;
}

std::optional<bool> Node::boolean() const {
  const std::string word = to_lower(text);
  if (word == "true" || word == "yes" || word == "y" || word == "on") return true;
  if (word == "false" || word == "no" || word == "n" || word == "off") return false;
  return std::nullopt;
}

std::vector<Node> parse(std::string text, const std::string& path) {
  if (text.find_first_of(std::string_view("\n\0", 2)) == std::string::npos) std::ranges::replace(text, '\r', '\n');
  require_spaces(text, path);
  std::vector<Node> documents;
  try {
    Expander expander(path);
    for (const YAML::Node& document : YAML::LoadAll(text)) {
      if (!document.IsNull()) documents.push_back(expander.expand(document, 0));
    }
  } catch (const YAML::Exception& error) {
    const bool is_escape = error.msg.find("escape") != std::string::npos;
    fail("{}:{}: not valid YAML: {}{}", path, error.mark.line + 1, error.msg,
         is_escape ? "; double each backslash, or use single quotes" : "");
  }
  return documents;
}

}  // namespace tandem::yaml

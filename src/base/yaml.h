#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

/// YAML as a plain tree, with aliases and merges expanded.
namespace tandem::yaml {

struct Node {
  enum class Kind { Null, Scalar, List, Map };

  Kind kind = Kind::Null;
  std::string key;  ///< Set if the node is a member of a map.
  std::string text;
  bool is_quoted = false;
  size_t line = 0;             ///< The line of a member's key, or else of the value.
  std::vector<Node> children;  ///< A map has each key once.

  /// Null for a member that is absent or has no value.
  const Node* find(std::string_view name) const;
  /// Reads true, yes, y, on and their opposites.
  std::optional<bool> boolean() const;
};

/// Returns the documents that are not empty. Malformed text is an Error that begins "PATH:LINE:".
std::vector<Node> parse(std::string text, const std::string& path);

}  // namespace tandem::yaml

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
  std::string key;  ///< For a member of a map.
  std::string text;
  bool is_quoted = false;
  size_t line = 0;             ///< Of a member's key, or else of the value.
  std::vector<Node> children;  ///< A map has each key once.

  /// Null for a member that is absent or has no value.
  const Node* find(std::string_view name) const;
  /// true, yes, on and their opposites.
  std::optional<bool> boolean() const;
};

/// The documents that are not empty. A fault is an Error that begins "PATH:LINE:".
std::vector<Node> parse(std::string text, const std::string& path);

}  // namespace tandem::yaml

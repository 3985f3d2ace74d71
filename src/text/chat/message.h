#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <variant>
#include <vector>

namespace tandem::chat {

struct Part {
  enum class Kind { Text, Media };

  Kind kind = Kind::Text;
  /// For media, what it is, such as "image" or "audio". The model gets a placeholder, and the caller a warning.
  std::string text;

  bool operator==(const Part&) const = default;
};

/// A message's content: absent, null, a string or a list. Templates tell these apart, so the client's form is kept.
using Content = std::variant<std::monostate, std::nullptr_t, std::string, std::vector<Part>>;

struct ToolCall {
  std::string id;
  std::string name;
  std::string arguments;  ///< JSON text. In a history it may be empty or broken.
  bool complete = true;   ///< In a reply: whether `arguments` is a whole JSON object.

  bool operator==(const ToolCall&) const = default;
};

struct Message {
  std::string role;  ///< "system", "developer", "user", "assistant", "tool" or any other.
  Content content = {};
  std::optional<std::string> reasoning = {};
  std::vector<ToolCall> tool_calls = {};
  std::string tool_call_id = {};
  std::string name = {};
  /// Empty, or the JSON text of an object with the message's other keys, which some templates read.
  std::string other_keys = {};

  /// The content as one string, with a line break between parts.
  std::string text() const;

  bool operator==(const Message&) const = default;
};

/// What the model reads in place of a part that is not text.
std::string placeholder_for(const Part& media);

}  // namespace tandem::chat

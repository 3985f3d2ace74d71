#pragma once

#include <span>
#include <string>
#include <variant>
#include <vector>

#include "text/chat/message.h"

namespace tandem::chat {

// No event's text is empty, and each is valid UTF-8 if the parser's input was.

struct Text {
  std::string text;
  bool operator==(const Text&) const = default;
};

struct Reasoning {
  std::string text;
  bool operator==(const Reasoning&) const = default;
};

/// Begins a tool call. One or more CallArguments and then a CallEnd follow, with no other event between them.
struct CallStart {
  std::string name;
  bool operator==(const CallStart&) const = default;
};

struct CallArguments {
  std::string json;  ///< A fragment.
  bool operator==(const CallArguments&) const = default;
};

struct CallEnd {
  /// True if the fragments join to a JSON object. False if the call was cut short or beyond repair: they do not parse.
  bool complete = true;
  bool operator==(const CallEnd&) const = default;
};

using Event = std::variant<Text, Reasoning, CallStart, CallArguments, CallEnd>;
using Events = std::vector<Event>;

/// Adds `event` to `events`, as part of the last one if both are fragments of one kind. An empty fragment is dropped.
void append(Events& events, Event event);

/// Joins `events` into an assistant message. Its content is a string, and its calls have no ids.
Message collect(std::span<const Event> events);

}  // namespace tandem::chat

#include "text/chat/events.h"

#include "base/error.h"
#include "base/overloaded.h"

namespace tandem::chat {
namespace {

std::string* fragment_of(Event& event) {
  if (auto* text = std::get_if<Text>(&event)) return &text->text;
  if (auto* reasoning = std::get_if<Reasoning>(&event)) return &reasoning->text;
  if (auto* arguments = std::get_if<CallArguments>(&event)) return &arguments->json;
  return nullptr;
}

}  // namespace

void append(Events& events, Event event) {
  const std::string* fragment = fragment_of(event);
  if (fragment != nullptr && fragment->empty()) return;
  if (fragment != nullptr && !events.empty() && events.back().index() == event.index()) {
    *fragment_of(events.back()) += *fragment;
  } else {
    events.push_back(std::move(event));
  }
}

Message collect(std::span<const Event> events) {
  Message message{.role = "assistant"};
  std::string text;
  std::string reasoning;
  const auto open_call = [&]() -> ToolCall& {
    TANDEM_CHECK(!message.tool_calls.empty());
    return message.tool_calls.back();
  };
  const Overloaded add{
      [&](const Text& event) { text += event.text; },
      [&](const Reasoning& event) { reasoning += event.text; },
      [&](const CallStart& event) { message.tool_calls.push_back({.name = event.name, .complete = false}); },
      [&](const CallArguments& event) { open_call().arguments += event.json; },
      [&](const CallEnd& event) { open_call().complete = event.complete; },
  };
  for (const Event& event : events) std::visit(add, event);
  message.content = std::move(text);
  if (!reasoning.empty()) message.reasoning = std::move(reasoning);
  return message;
}

}  // namespace tandem::chat

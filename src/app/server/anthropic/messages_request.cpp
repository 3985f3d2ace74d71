#include "app/server/anthropic/messages_request.h"

#include "app/server/chat_fields.h"

namespace tandem::server {
namespace {

/// Claude Code opens its system prompt with a line for billing that differs between conversations, and so would keep
/// them from sharing a prefix.
void drop_attribution(std::string& text) {
  if (!text.starts_with("x-anthropic-billing-header:")) return;
  text.erase(0, text.find_first_not_of('\n', text.find('\n')));
}

void add_system(const Field& system, std::vector<chat::Message>& messages) {
  std::string text = chat::Message{.content = read_content(system)}.text();
  drop_attribution(text);
  if (!text.empty()) messages.push_back({"system", std::move(text)});
}

/// Templates want each tool result as a message of its own, straight after the call. The rest of the turn follows them.
void add_turn(const Field& turn, std::vector<chat::Message>& messages) {
  const std::string& role = turn["role"].string();
  const Field content = turn["content"];
  if (!content.is_array()) return messages.push_back({role, simplified(read_content(content))});

  chat::Message message{role};
  std::vector<chat::Part> parts;
  bool has_results = false;
  for (const Field& block : content.items()) {
    const std::string type = block.is_string() ? "text" : block["type"].string_or("text");
    if (type == "tool_result") {
      has_results = true;
      messages.push_back({.role = "tool",
                          .content = simplified(read_content(block["content"])),
                          .tool_call_id = block["tool_use_id"].string_or("")});
    } else if (type == "tool_use") {
      message.tool_calls.push_back({block["id"].string_or(""), block["name"].string(), read_arguments(block["input"])});
    } else if (type == "thinking") {
      if (!message.reasoning) message.reasoning.emplace();
      *message.reasoning += block["thinking"].string_or("");
    } else if (type != "redacted_thinking") {
      parts.push_back(read_part(block));
    }
  }
  if (has_results && parts.empty() && message.tool_calls.empty()) return;
  message.content = simplified(std::move(parts));
  messages.push_back(std::move(message));
}

}  // namespace

chat::Conversation read_messages_request(const session::Session& session, Call& call) {
  const Field body = call.body();
  chat::Conversation conversation = read_conversation_settings(session, body);
  add_system(body["system"], conversation.messages);
  const std::vector<Field> turns = body["messages"].items();
  if (turns.empty()) body["messages"].reject("must be a list of at least one message");
  for (const Field& turn : turns) add_turn(turn, conversation.messages);
  conversation.continue_final_message = true;

  for (const Field& tool : body["tools"].items()) {
    if (const std::string type = tool["type"].string_or("custom"); type != "custom" && !tool["input_schema"]) {
      warn_of_skipped_tool(call, type);
    } else {
      conversation.tools.push_back(read_tool(tool, tool["input_schema"]));
    }
  }
  const Field choice = body["tool_choice"];
  conversation.tool_choice = read_tool_choice(choice);
  if (choice.is_object() && choice["disable_parallel_tool_use"].boolean_or(false)) {
    conversation.parallel_calls = false;
  }
  return with_system_prompt(session, std::move(conversation));
}

}  // namespace tandem::server

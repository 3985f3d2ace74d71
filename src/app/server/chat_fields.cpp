#include "app/server/chat_fields.h"

#include "base/text.h"

namespace tandem::server {
namespace {

using Format = chat::OutputFormat::Kind;
using Choice = chat::ToolChoice::Kind;

/// Reads a boolean, a word or an object, as clients variously send under "thinking", "think" and "reasoning".
void read_thinking_switch(const Field& field, chat::Thinking& thinking) {
  if (!field) return;
  if (field.json().is_boolean()) {
    thinking.enabled = field.boolean_or(false);
  } else if (field.is_string()) {
    const std::string& word = field.string();
    if (word == "off" || word == "disabled") {
      thinking.enabled = false;
    } else if (word == "on" || word == "enabled" || word == "adaptive") {
      thinking.enabled = true;
    } else if (word != "auto") {
      thinking.effort = word;
    }
  } else {
    if (field["type"]) thinking.enabled = field["type"].string() != "disabled";
    if (field["enabled"]) thinking.enabled = field["enabled"].boolean_or(false);
    thinking.effort = field["effort"].string_or(thinking.effort);
    if (const Field budget = field["budget_tokens"].or_else(field["max_tokens"])) thinking.budget = budget.limit();
  }
}

chat::Thinking read_thinking(const session::ChatOptions& options, const Field& body) {
  chat::Thinking thinking{.budget = options.thinking_budget};
  for (const char* name : {"think", "reasoning", "thinking"}) read_thinking_switch(body[name], thinking);
  if (const Field enabled = body["enable_thinking"]) thinking.enabled = enabled.boolean_or(false);
  thinking.effort = body["reasoning_effort"].string_or(thinking.effort);
  // Anthropic's effort applies with thinking off too, so it must not turn thinking on.
  if (thinking.enabled == true) thinking.effort = body["output_config"]["effort"].string_or(thinking.effort);
  for (const char* name : {"thinking_budget", "thinking_token_budget", "reasoning_budget", "reasoning_budget_tokens",
                           "thinking_budget_tokens"}) {
    if (const Field budget = body[name]) thinking.budget = budget.limit();
  }
  if (thinking.budget == SIZE_MAX) thinking.budget.reset();
  if (!thinking.enabled.has_value() && thinking.effort.empty()) {
    thinking.enabled = options.thinking;
    thinking.effort = options.thinking_effort;
  }
  return thinking;
}

chat::OutputFormat schema_format(const Field& schema) {
  return {Format::JsonSchema, schema.json().is_boolean() ? schema.json() : schema.object()};
}

chat::OutputFormat read_response_format(const Field& format) {
  const std::string type = format["type"].string_or("text");
  if (type == "text") return {};
  if (type != "json_object" && type != "json_schema") format["type"].reject("must be text, json_object or json_schema");
  const Field schema = format["json_schema"]["schema"].or_else(format["schema"]);
  return schema ? schema_format(schema) : chat::OutputFormat{Format::JsonObject};
}

/// The text of a part that wraps other text: Anthropic's text documents and search results.
std::optional<std::string> wrapped_text(const std::string& type, const Field& part) {
  if (type == "document" && part["source"]["type"].json() == "text") return part["source"]["data"].string();
  const Field content = type == "document" ? part["source"]["content"] : part["content"];
  if (!content || (type != "document" && type != "search_result")) return std::nullopt;
  return chat::Message{.content = read_content(content)}.text();
}

}  // namespace

chat::Conversation read_conversation_settings(const session::Session& session, const Field& body) {
  chat::Conversation conversation;
  conversation.thinking = read_thinking(session.options().chat, body);
  conversation.format = read_output_format(session, body);
  if (const Field parallel = body["parallel_tool_calls"]) conversation.parallel_calls = parallel.boolean_or(true);
  if (const Field kwargs = body["chat_template_kwargs"]) {
    // The string "false" would count as true in the template.
    kwargs["enable_thinking"].boolean_or(false);
    conversation.template_kwargs = kwargs.object();
  }
  return conversation;
}

chat::Conversation with_system_prompt(const session::Session& session, chat::Conversation conversation) {
  const auto instructs = [](const chat::Message& message) {
    return message.role == "system" || message.role == "developer";
  };
  if (session.options().chat.system_prompt && std::ranges::none_of(conversation.messages, instructs))
    conversation.messages.insert(conversation.messages.begin(), {"system", *session.options().chat.system_prompt});
  return conversation;
}

chat::OutputFormat read_output_format(const session::Session& session, const Field& body) {
  std::vector<chat::OutputFormat> formats;
  const Field shape = body["response_format"]
                          .or_else(body["text"].is_object() ? body["text"]["format"] : body["response_format"])
                          .or_else(body["output_config"]["format"])
                          .or_else(body["output_format"]);
  if (auto format = read_response_format(shape); format.kind != Format::Text) formats.push_back(std::move(format));
  if (const Field schema = body["json_schema"]) formats.push_back(schema_format(schema));
  if (std::string gbnf = body["grammar"].string_or(""); !gbnf.empty()) {
    formats.push_back({.kind = Format::Gbnf, .gbnf = std::move(gbnf)});
  }
  if (formats.size() > 1) body.reject("has more than one of a response format, json_schema and grammar; give one");
  if (!formats.empty()) return std::move(formats.front());
  return shape || body["grammar"] ? chat::OutputFormat() : session.default_format();
}

chat::ToolChoice read_tool_choice(const Field& field) {
  if (!field) return {};
  if (!field.is_string()) {
    if (const Field name = field["function"]["name"].or_else(field["name"])) return {Choice::Named, name.string()};
  }
  const std::string& word = (field.is_string() ? field : field["type"]).string();
  if (word == "auto") return {Choice::Auto};
  if (word == "none") return {Choice::None};
  if (word != "required" && word != "any") field.reject("must be auto, none or required, or name a tool");
  return {Choice::Required};
}

chat::Part read_part(const Field& part) {
  using Kind = chat::Part::Kind;
  if (part.is_string()) return {Kind::Text, part.string()};
  const std::string type = part["type"].string_or("text");
  if (type.ends_with("text")) return {Kind::Text, part["text"].string()};
  if (type == "refusal") return {Kind::Text, part["refusal"].string()};
  if (type == "tool_reference") return {Kind::Text, part["tool_name"].string()};
  if (auto text = wrapped_text(type, part)) return {Kind::Text, std::move(*text)};
  for (const char* medium : {"image", "audio", "video", "file", "document"}) {
    if (type.find(medium) != std::string::npos) return {Kind::Media, medium};
  }
  return {Kind::Media, "attachment"};
}

chat::Content read_content(const Field& field) {
  if (!field) return nullptr;
  if (field.is_string()) return field.string();
  if (field.is_object()) return std::vector{read_part(field)};
  if (!field.is_array()) field.reject("must be a string or a list of parts");
  std::vector<chat::Part> parts;
  for (const Field& part : field.items()) parts.push_back(read_part(part));
  return parts;
}

chat::Content simplified(chat::Content content) {
  const auto* parts = std::get_if<std::vector<chat::Part>>(&content);
  if (parts != nullptr && std::ranges::count(*parts, chat::Part::Kind::Media, &chat::Part::kind) != 0) return content;
  return chat::Message{.content = std::move(content)}.text();
}

chat::Tool read_tool(const Field& field, const Field& schema) {
  if (field["name"].string().empty()) field["name"].reject("is empty; name the tool");
  return {field["name"].string(), field["description"].string_or(""), schema.json()};
}

void warn_of_skipped_tool(Call& call, std::string_view type) {
  call.warn(
      fmt::format("tools of type {} are not offered to the model, since only their vendor runs them", quote(type)));
}

std::string read_arguments(const Field& field) {
  return !field || field.is_string() ? field.string_or("") : to_text(field.json());
}

}  // namespace tandem::server

#include "text/chat/prompt/template_input.h"

#include "base/text.h"

namespace tandem::chat {
namespace {

/// Gives a discarded value for text that is malformed, or too large to copy safely.
Json parse(std::string_view json) {
  try {
    return parse_json(json, "a message", {.depth = 64, .repairs_surrogates = false});
  } catch (const Error&) {
    return Json::value_t::discarded;
  }
}

/// A call's arguments as the object that templates expect. Invalid ones are shown, so that the model sees its error.
Json arguments_of(const ToolCall& call) {
  Json value = parse(call.arguments);
  if (value.is_string()) value = parse(value.get_ref<const std::string&>());
  if (value.is_object()) return value;
  if (value.is_null() || trim(call.arguments).empty()) return Json::object();
  return Json::object({{"invalid_arguments", call.arguments}});
}

Json json_of(const std::vector<Part>& parts) {
  Json list = Json::array();
  for (const Part& part : parts) {
    list.push_back({{"type", "text"}, {"text", part.kind == Part::Kind::Text ? part.text : placeholder_for(part)}});
  }
  return list;
}

Json json_of(const ToolCall& call) {
  Json json = Json::object();
  if (!call.id.empty()) json["id"] = call.id;
  json["type"] = "function";
  json["function"]["name"] = call.name;
  json["function"]["arguments"] = arguments_of(call);
  return json;
}

Json json_of(const Message& message) {
  Json json = Json::object();
  json["role"] = message.role;
  if (std::holds_alternative<std::nullptr_t>(message.content)) json["content"] = nullptr;
  if (const auto* text = std::get_if<std::string>(&message.content)) json["content"] = *text;
  if (const auto* parts = std::get_if<std::vector<Part>>(&message.content)) json["content"] = json_of(*parts);
  if (message.reasoning) json["reasoning_content"] = *message.reasoning;
  for (const ToolCall& call : message.tool_calls) json["tool_calls"].push_back(json_of(call));
  if (!message.tool_call_id.empty()) json["tool_call_id"] = message.tool_call_id;
  if (!message.name.empty()) json["name"] = message.name;
  if (message.other_keys.empty()) return json;
  if (Json others = parse(message.other_keys); others.is_object()) {
    for (auto& [key, value] : others.get_ref<Json::object_t&>()) {
      if (key != "content" && key != "tool_calls") json.emplace(key, std::move(value));
    }
  }
  return json;
}

}  // namespace

Json definition_of(const Tool& tool) {
  if (!tool.definition.is_null()) return tool.definition;
  Json definition = Json::object({{"type", "function"}});
  Json& function = definition["function"];
  function["name"] = tool.name;
  if (!tool.description.empty()) function["description"] = tool.description;
  if (!tool.parameters.is_null()) function["parameters"] = tool.parameters;
  return definition;
}

jinja::Rendered render_input(const jinja::Template& source, const TemplateInput& input, const Variables& variables,
                             jinja::Limits limits) {
  Json messages = Json::array();
  for (const Message& message : input.messages) messages.push_back(json_of(message));

  Json data = variables.untrusted;
  // Growing an ordered object copies its values.
  data.get_ref<Json::object_t&>().reserve(data.size() + 4);
  const auto offer = [&](const std::string& name, Json value) {
    if (!variables.trusted.contains(name)) data.emplace(name, std::move(value));
  };
  offer("add_generation_prompt", input.add_generation_prompt);
  offer("tools", input.tools);
  offer("messages", std::move(messages));
  return source.render(variables.trusted, data, limits);
}

}  // namespace tandem::chat

#include "text/chat/prompt/template_input.h"

#include <algorithm>
#include <utility>

#include "base/text.h"
#include "text/chat/prompt/probe.h"
#include "text/chat/prompt/splicer.h"

namespace tandem::chat {
namespace {

/// U+FDD3, a noncharacter. Two stand around a number before the name of a call that has text to be inserted.
constexpr std::string_view kInsertionMark = "\xEF\xB7\x93";
/// The most bytes from a call's opening tag to the tool's name.
constexpr size_t kLongestCallHead = 128;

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

Json json_of(const std::vector<Part>& parts, bool takes_images) {
  Json list = Json::array();
  for (const Part& part : parts) {
    if (takes_images && is_image_mark(part)) list.push_back(Json::object({{"type", "image"}}));
    list.push_back({{"type", "text"}, {"text", part.kind == Part::Kind::Text ? part.text : placeholder_for(part)}});
  }
  return list;
}

Json json_of(const ToolCall& call, const Dialect& dialect) {
  Json json = Json::object();
  if (!call.id.empty()) json["id"] = call.id;
  json["type"] = "function";
  json["function"]["name"] = call.name;
  Json arguments = arguments_of(call);
  if (dialect.arguments_as_text) arguments = parse(call.arguments).is_object() ? call.arguments : to_text(arguments);
  json["function"]["arguments"] = std::move(arguments);
  return json;
}

void add_reasoning(Json& json, const Message& message, const Dialect& dialect) {
  json["reasoning_content"] = *message.reasoning;
  if (message.reasoning->empty()) return;
  if (dialect.reasoning == Dialect::Reasoning::Thinking) json["thinking"] = *message.reasoning;
  if (dialect.reasoning != Dialect::Reasoning::ContentPart) return;
  json["content"] = Json::array();
  json["content"].push_back({{"type", "thinking"}, {"thinking", *message.reasoning}});
  json["content"].push_back({{"type", "text"}, {"text", message.text()}});
}

/// Moves the text beside calls from `json` to `insertions`, and marks the first call with its index there.
void hold_text_back(Json& json, const Message& message, const Dialect& dialect, std::vector<std::string>& insertions) {
  const bool reasons = message.reasoning && !message.reasoning->empty();
  const bool inserts = dialect.inserts_text == Dialect::Insertion::Always ||
                       (dialect.inserts_text == Dialect::Insertion::BesideReasoning && reasons);
  if (!inserts && !dialect.null_beside_calls) return;
  std::string text = message.text();
  if (!trim(text).empty()) {
    if (!inserts) return;
    json["tool_calls"][0]["function"]["name"] =
        fmt::format("{0}{1}{0}{2}", kInsertionMark, insertions.size(), message.tool_calls[0].name);
    insertions.push_back(std::move(text));
  }
  json["content"] = dialect.null_beside_calls ? Json() : Json("");
}

Json json_of(const Message& message, const Dialect& dialect, std::vector<std::string>& insertions) {
  Json json = Json::object();
  json["role"] = message.role;
  if (std::holds_alternative<std::nullptr_t>(message.content)) json["content"] = nullptr;
  if (const auto* text = std::get_if<std::string>(&message.content)) {
    if (dialect.needs_lists) {
      json["content"] = json_of(std::vector<Part>{{.text = *text}}, false);
    } else {
      json["content"] = *text;
    }
  }
  if (const auto* parts = std::get_if<std::vector<Part>>(&message.content))
    json["content"] = json_of(*parts, dialect.takes_images.at(static_cast<size_t>(turn_of(message))));
  if (message.reasoning) add_reasoning(json, message, dialect);
  for (const ToolCall& call : message.tool_calls) json["tool_calls"].push_back(json_of(call, dialect));
  if (!message.tool_calls.empty()) hold_text_back(json, message, dialect, insertions);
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

/// Adds kHidingMark to the properties in `schema` that are named like keywords. Returns whether there were any.
bool hide_parameter_names(Json& schema) {
  constexpr std::string_view kKeywords[] = {"description", "type", "properties", "required", "nullable"};
  if (!schema.is_object()) return false;
  bool hid = schema.contains("items") && hide_parameter_names(schema["items"]);
  if (!schema.contains("properties") || !schema["properties"].is_object()) return hid;
  Json renamed = Json::object();
  auto& members = renamed.get_ref<Json::object_t&>();
  members.reserve(schema["properties"].size());
  for (auto& [name, property] : schema["properties"].get_ref<Json::object_t&>()) {
    const bool is_keyword = std::ranges::find(kKeywords, name) != std::end(kKeywords);
    hid = hide_parameter_names(property) || is_keyword || hid;
    members.emplace_back(is_keyword ? name + std::string(kHidingMark) : name, std::move(property));
  }
  schema["properties"] = std::move(renamed);
  return hid;
}

jinja::Rendered without_hiding_marks(jinja::Rendered prompt) {
  Splicer splicer(std::move(prompt));
  const std::string_view text = splicer.source();
  for (size_t at = text.find(kHidingMark); at != std::string_view::npos; at = text.find(kHidingMark, at + 1)) {
    splicer.copy_to(at);
    splicer.skip(kHidingMark.size());
  }
  return splicer.finish();
}

/// Puts each of `insertions` before the opening tag of the call that has its mark, and removes the marks.
jinja::Rendered with_insertions(jinja::Rendered prompt, std::vector<std::string> insertions,
                                const ReplyFormat& format) {
  constexpr size_t kMostDigits = 10;
  Splicer splicer(std::move(prompt));
  const std::string_view text = splicer.source();
  size_t copied = 0;
  for (size_t at = text.find(kInsertionMark); at != std::string_view::npos;
       at = text.find(kInsertionMark, std::max(at + 1, copied))) {
    const std::string_view rest = text.substr(at + kInsertionMark.size(), kMostDigits + kInsertionMark.size());
    const size_t digits = rest.find(kInsertionMark);
    const auto index = static_cast<size_t>(parse_integer(rest.substr(0, digits)).value_or(-1));
    if (digits == std::string_view::npos || index >= insertions.size()) continue;
    const size_t head = std::max(copied, at - std::min(at, kLongestCallHead));
    // Some templates leave the outer tag out of every call but a conversation's first.
    for (const std::string_view tag : {format.call.open, format.notations.front().body.open}) {
      const size_t found = tag.empty() ? std::string_view::npos : text.substr(head, at - head).rfind(tag);
      if (found == std::string_view::npos || insertions[index].empty() || splicer.is_literal(head + found)) continue;
      splicer.copy_to(head + found);
      splicer.add(format.preamble.open, false);
      splicer.add(std::exchange(insertions[index], {}), true);
      splicer.add(format.preamble.close, false);
    }
    splicer.copy_to(at);
    copied = at + digits + 2 * kInsertionMark.size();
    splicer.skip(copied - at);
  }
  return splicer.finish();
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
  std::vector<std::string> insertions;
  for (const Message& message : input.messages) messages.push_back(json_of(message, input.dialect, insertions));
  Json tools = input.tools;
  bool has_hiding_marks = input.has_hiding_marks;
  for (Json& tool : tools) {
    if (input.dialect.hides_parameter_names && tool.contains("function") && tool["function"].contains("parameters")) {
      has_hiding_marks = hide_parameter_names(tool["function"]["parameters"]) || has_hiding_marks;
    }
  }

  Json data = variables.untrusted;
  // Growing an ordered object copies its values.
  data.get_ref<Json::object_t&>().reserve(data.size() + 4);
  const auto offer = [&](const std::string& name, Json value) {
    if (!variables.trusted.contains(name)) data.emplace(name, std::move(value));
  };
  offer("add_generation_prompt", input.add_generation_prompt);
  offer("tools", std::move(tools));
  offer("messages", std::move(messages));
  jinja::Rendered prompt = source.render(variables.trusted, data, limits);
  if (!insertions.empty()) prompt = with_insertions(std::move(prompt), std::move(insertions), *input.dialect.format);
  if (has_hiding_marks) prompt = without_hiding_marks(std::move(prompt));
  return prompt;
}

}  // namespace tandem::chat

#include "app/server/openai/responses_tools.h"

#include "app/server/chat_fields.h"
#include "app/server/request_limits.h"
#include "base/text.h"

namespace tandem::server {
namespace {

chat::Tool read_custom_tool(const Field& field) {
  const Json schema{{"type", "object"}, {"properties", {{"input", {{"type", "string"}}}}}, {"required", {"input"}}};
  chat::Tool tool = read_tool(field, Field(schema));
  if (const Field definition = field["format"]["definition"]) {
    tool.description += fmt::format("\n\nThe input must match this {} grammar:\n{}",
                                    field["format"]["syntax"].string_or("lark"), definition.string());
  }
  return tool;
}

std::optional<Json> try_parse(std::string_view text) {
  try {
    return parse_json(text, "a call");
  } catch (const Error&) {
    return std::nullopt;
  }
}

/// The length of the escape that starts `text`, with both halves of a surrogate pair. 0 if more has to arrive.
size_t escape_length(std::string_view text) {
  constexpr size_t kUnit = 6;
  if (text.size() < 2) return 0;
  if (text[1] != 'u') return 2;
  if (text.size() < kUnit) return 0;
  const std::string digits = to_lower(text.substr(2, 2));
  if (digits < "d8" || digits > "db" || !std::string_view("\\u").starts_with(text.substr(kUnit, 2))) return kUnit;
  return text.size() < 2 * kUnit ? 0 : 2 * kUnit;
}

}  // namespace

ResponsesTools::ResponsesTools(Call& call) {
  std::vector<Origin> origins;
  std::map<std::string, size_t> uses;
  for (const Field& entry : call.body()["tools"].items()) {
    const bool is_namespace = entry["type"].json() == "namespace";
    const size_t first = functions_.size();
    for (const Field& tool : is_namespace ? entry["tools"].items() : std::vector{entry}) {
      const std::string type = tool["type"].string_or("function");
      if (type != "function" && type != "custom") {
        warn_of_skipped_tool(call, type);
        continue;
      }
      const Field function = tool["function"].or_else(tool);
      functions_.push_back(type == "custom" ? read_custom_tool(tool) : read_tool(function, function["parameters"]));
      origins.push_back({functions_.back().name, is_namespace ? entry["name"].string() : "", type == "custom"});
      if (origins.back().space.size() > kMaxNamespaceBytes) entry["name"].reject("is too long for a namespace");
      ++uses[functions_.back().name];
    }
    // Only a namespace's first tool gets its description, since its tools are listed together.
    if (is_namespace && first < functions_.size() && !entry["description"].string_or("").empty()) {
      functions_[first].description.insert(0, entry["description"].string() + "\n\n");
    }
  }
  for (size_t i = 0; i < functions_.size(); ++i) {
    const Origin& origin = origins[i];
    std::string& name = functions_[i].name;
    if (uses[name] > 1 && !origin.space.empty()) {
      name = fmt::format("{}{}{}", origin.space, origin.space.ends_with("__") ? "" : "__", name);
      if (uses[name]++ > 0) name += fmt::format("_{}", i);
    }
    origins_[name] = origin;
    model_names_[{origin.name, origin.space}] = name;
  }
}

std::string ResponsesTools::model_name(const std::string& name, const std::string& space) const {
  const auto found = model_names_.find({name, space});
  return found == model_names_.end() ? name : found->second;
}

ResponsesTools::Origin ResponsesTools::origin(const std::string& function) const {
  const auto found = origins_.find(function);
  return found == origins_.end() ? Origin{function} : found->second;
}

std::string wrap_custom_input(const std::string& input) { return to_text({{"input", input}}); }

bool CustomInput::find_start() {
  size_t position = 0;
  for (const std::string_view word : {"{", "\"input\"", ":", "\""}) {
    position = arguments_.find_first_not_of(" \t\r\n", position);
    if (position == std::string::npos || arguments_.compare(position, word.size(), word) != 0) return false;
    position += word.size();
  }
  read_ = position;
  return true;
}

std::string CustomInput::add(std::string_view fragment) {
  arguments_ += fragment;
  if (read_ == 0 && !find_start()) return {};
  const size_t first = read_;
  while (read_ < arguments_.size() && arguments_[read_] != '"') {
    const size_t length = arguments_[read_] == '\\' ? escape_length(std::string_view(arguments_).substr(read_)) : 1;
    if (length == 0) break;
    read_ += length;
  }
  const std::string escaped = arguments_.substr(first, read_ - first);
  return try_parse('"' + escaped + '"').value_or(escaped).get<std::string>();
}

std::string CustomInput::finish() const {
  if (read_ != 0) return {};
  const Json arguments = try_parse(arguments_).value_or(nullptr);
  if (!arguments.is_object()) return arguments_;
  if (arguments.empty()) return {};
  const auto input = arguments.size() == 1 ? arguments.begin() : arguments.find("input");
  return input != arguments.end() && input->is_string() ? input->get<std::string>() : arguments_;
}

}  // namespace tandem::server

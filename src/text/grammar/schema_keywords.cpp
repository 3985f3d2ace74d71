#include <algorithm>
#include <cmath>

#include <nlohmann/json.hpp>

#include "base/text.h"
#include "text/grammar/json_pointer.h"
#include "text/grammar/schema_reader.h"

namespace tandem::grammar {
namespace {

std::string_view string_or_empty(const Json& json) {
  return json.is_string() ? json.get_ref<const std::string&>() : std::string_view();
}

Types types_named(const Json& name) {
  constexpr std::pair<std::string_view, Types> kNames[] = {
      {"null", kNull},     {"boolean", kTrue | kFalse}, {"integer", kInteger}, {"number", kNumber},
      {"string", kString}, {"array", kArray},           {"object", kObject}};
  const std::string lower = to_lower(string_or_empty(name));  // Gemini's clients write capitals.
  for (const auto& [known, types] : kNames) {
    if (lower == known) return types;
  }
  return 0;
}

}  // namespace

bool SchemaReader::read_general(const Keyword& keyword) {
  Subschema& target = keyword.target;
  if (keyword.name == "type") {
    read_type(keyword);
  } else if (keyword.name == "enum") {
    read_enum(keyword);
  } else if (keyword.name == "const") {
    target.all_of.push_back(constant_at(keyword.value));
  } else if (keyword.name == "$ref") {
    read_reference(keyword);
  } else if (keyword.name == "allOf") {
    for (const SchemaId id : schema_list(keyword)) target.all_of.push_back(id);
  } else if (keyword.name == "anyOf" || keyword.name == "oneOf") {
    Branches choice{schema_list(keyword), keyword.name == "oneOf"};
    if (keyword.value.is_array()) target.choices.push_back(std::move(choice));
  } else {
    return false;
  }
  return true;
}

bool SchemaReader::read_number(const Keyword& keyword) {
  if (keyword.name == "format") {  // OpenAPI's widths are annotations.
    const std::string_view format = string_or_empty(keyword.value);
    return format.starts_with("int") || format.starts_with("uint") || format == "float" || format == "double";
  }
  const bool lower = keyword.name == "minimum" || keyword.name == "exclusiveMinimum";
  if (!lower && keyword.name != "maximum" && keyword.name != "exclusiveMaximum") return false;
  const bool exclusive = keyword.name.starts_with("exclusive");
  if (const std::optional<Number> value = number_of(keyword.value)) {
    // In draft 4 and OpenAPI 3.0, a flag beside the bound makes it exclusive.
    const Bound bound{*value,
                      exclusive || member(keyword.schema, lower ? "exclusiveMinimum" : "exclusiveMaximum") == true};
    lower ? keyword.target.interval.raise(bound) : keyword.target.interval.cap(bound);
  } else if (!exclusive || !keyword.value.is_boolean()) {
    malformed(keyword.name, "it must be a number");
  }
  return true;
}

bool SchemaReader::read_string(const Keyword& keyword) {
  if (keyword.name == "minLength" || keyword.name == "maxLength") {
    read_count(keyword, keyword.target.length);
  } else if (keyword.name == "pattern") {
    read_pattern(keyword);
  } else if (keyword.name != "format") {
    return false;
  } else if (SharedPattern pattern = format_pattern(string_or_empty(keyword.value))) {
    keyword.target.patterns.push_back(std::move(pattern));
  } else {
    job_.relax(keyword.name, fmt::format("{} is not a supported format", quote(string_or_empty(keyword.value))));
  }
  return true;
}

bool SchemaReader::read_array(const Keyword& keyword) {
  Subschema& target = keyword.target;
  if (keyword.name == "minItems" || keyword.name == "maxItems") {
    read_count(keyword, target.item_count);
  } else if (keyword.name == "prefixItems" || (keyword.name == "items" && keyword.value.is_array())) {
    target.first_items = schema_list(keyword);
  } else if (keyword.name == "items") {
    target.other_items = schema_at(keyword.value, keyword.name);
  } else if (keyword.name == "additionalItems") {
    if (member(keyword.schema, "items").is_array()) target.other_items = schema_at(keyword.value, keyword.name);
  } else {
    return keyword.name == "uniqueItems" && keyword.value == false;
  }
  return true;
}

bool SchemaReader::read_object(const Keyword& keyword) {
  Subschema& target = keyword.target;
  const Json& value = keyword.value;
  if (keyword.name == "minProperties" || keyword.name == "maxProperties") {
    read_count(keyword, target.property_count);
  } else if (keyword.name == "properties") {
    target.lists_properties = value.is_object();
    if (!value.is_object()) malformed(keyword.name, "it must be an object");
    for (auto entry = value.begin(); value.is_object() && entry != value.end(); ++entry) {
      target.properties[text_of(entry.key())] = schema_at(*entry, keyword.name);
    }
  } else if (keyword.name == "required") {
    if (value.is_array() &&
        std::all_of(value.begin(), value.end(), [](const Json& name) { return name.is_string(); })) {
      for (const Json& name : value) target.required.insert(text_of(string_or_empty(name)));
    } else {
      malformed(keyword.name, "it must be a list of names");
    }
  } else if (keyword.name == "additionalProperties") {
    target.mentions_other_properties = true;
    // This keyword excludes the names that patternProperties matches, so the two are relaxed together.
    if (member(keyword.schema, "patternProperties").empty()) target.other_properties = schema_at(value, keyword.name);
  } else if (keyword.name != "patternProperties") {
    return false;
  } else if (!value.empty()) {
    target.mentions_other_properties = true;
    job_.relax(keyword.name, "it is not supported, so any unlisted property is allowed");
  }
  return true;
}

void SchemaReader::read_type(const Keyword& keyword) {
  job_.budget.spend(keyword.value.size());
  Types types = 0;
  bool known = !keyword.value.empty() && !keyword.value.is_object();
  for (const Json& name : keyword.value) {  // A lone name iterates over itself.
    types |= types_named(name);
    known = known && types_named(name) != 0;
  }
  if (!known) return malformed(keyword.name, "the types are null, boolean, integer, number, string, array and object");
  keyword.target.types = types;
  keyword.target.names_types = true;
}

void SchemaReader::read_enum(const Keyword& keyword) {
  if (!keyword.value.is_array()) return malformed(keyword.name, "it must be a list");
  Branches choice;
  std::optional<SchemaId> scalars;
  for (const Json& value : keyword.value) {
    if (value.is_structured()) {
      choice.schemas.push_back(constant_at(value));
    } else {
      if (!scalars) scalars = choice.schemas.emplace_back(add_part());
      allow_scalar(value, schema_.parts[*scalars]);
    }
  }
  keyword.target.choices.push_back(std::move(choice));
}

void SchemaReader::read_reference(const Keyword& keyword) {
  if (!keyword.value.is_string()) return malformed(keyword.name, "it must be a string");
  const std::string_view reference = string_or_empty(keyword.value);
  const Json* found = follow_reference(document_, reference, job_.budget);
  if (found == nullptr)
    return malformed(keyword.name, fmt::format("{} is no path within the schema", quote(reference)));
  keyword.target.all_of.push_back(schema_at(*found, keyword.name));
}

void SchemaReader::read_pattern(const Keyword& keyword) {
  if (!keyword.value.is_string()) return malformed(keyword.name, "it must be a string");
  const auto [entry, is_new] = patterns_.try_emplace(string_or_empty(keyword.value));
  if (is_new) {
    try {
      Budget budget = job_.optional_budget.share();
      entry->second = compile_regex(entry->first, budget);
    } catch (const Error& error) {
      job_.relax(keyword.name, fmt::format("as to {}, {}", quote(entry->first), error.what()));
    }
  }
  if (entry->second) keyword.target.patterns.push_back(entry->second);
}

void SchemaReader::read_count(const Keyword& keyword, Count& count) {
  const std::optional<Number> value = number_of(keyword.value);
  if (!value || *value < 0 || *value != std::floor(*value)) return malformed(keyword.name, "it must be a whole number");
  // No output gets this long, and without a maximum nothing has to be counted.
  constexpr Number kOutOfReach = INT32_MAX;
  if (keyword.name.starts_with("min")) {
    count.min = static_cast<uint64_t>(std::min(*value, kOutOfReach));
  } else if (*value < kOutOfReach) {
    count.max = static_cast<uint64_t>(*value);
  }
}

std::vector<SchemaId> SchemaReader::schema_list(const Keyword& keyword) {
  std::vector<SchemaId> ids;
  if (keyword.value.is_array()) {
    for (const Json& schema : keyword.value) ids.push_back(schema_at(schema, keyword.name));
  } else {
    malformed(keyword.name, "it must be a list of schemas");
  }
  return ids;
}

}  // namespace tandem::grammar

#include "text/jinja/from_json.h"

#include <algorithm>

#include <nlohmann/json.hpp>

#include "text/jinja/unicode.h"

namespace tandem::jinja {
namespace {

Value convert(const Json& json, bool literal) {
  const Nesting nesting;
  if (json.is_string()) return Text::borrow({json.get_ref<const std::string&>(), literal});
  if (json.is_boolean()) return json.get<bool>();
  if (json.is_number_unsigned()) return json.get<uint64_t>();
  if (json.is_number_integer()) return json.get<int64_t>();
  if (json.is_number_float()) return json.get<double>();
  if (json.is_array()) {
    Vector<Value> items;
    items.reserve(json.size());
    for (const Json& item : json) items.push_back(convert(item, literal));
    return Value::list(std::move(items));
  }
  if (!json.is_object()) return Value::none();
  Dict members;
  add_variables(members, json, literal);
  return make_dict(std::move(members));
}

bool is_plain_word(const Json& json) {
  return json.is_string() && std::ranges::all_of(json.get_ref<const std::string&>(),
                                                 [](char byte) { return is_ascii_letter(byte) || byte == '_'; });
}

}  // namespace

void add_variables(Dict& variables, const Json& object, bool literal) {
  if (object.is_null()) return;
  if (!object.is_object()) fail("the variables must be a JSON object, not {}", object.type_name());
  for (const auto& [key, value] : object.get_ref<const Json::object_t&>()) {
    const bool plain_role = key == "role" && is_plain_word(value);
    variables.set(Text::borrow({key, literal}), convert(value, literal && !plain_role));
  }
}

}  // namespace tandem::jinja

#include "text/jinja/template.h"

#include <algorithm>

#include <nlohmann/json.hpp>

#include "base/text.h"
#include "text/jinja/interpreter.h"
#include "text/jinja/parser.h"
#include "text/jinja/unicode.h"

namespace tandem::jinja {
namespace {

void add_variables(Dict& variables, const Json& object, bool literal);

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

/// Adds the members of `object` to `variables`. Their strings are borrowed, so `object` must outlive the heap.
void add_variables(Dict& variables, const Json& object, bool literal) {
  if (object.is_null()) return;
  if (!object.is_object()) fail("the variables must be a JSON object, not {}", object.type_name());
  for (const auto& [key, value] : object.get_ref<const Json::object_t&>()) {
    const bool plain_role = key == "role" && is_plain_word(value);
    variables.set(Text::borrow({key, literal}), convert(value, literal && !plain_role));
  }
}

/// The syntax takes a few hundred times the size of the densest source. Real templates are under 20 KiB.
constexpr uint64_t kLongestSource = kMiB;

Rendered to_rendered(const Piece& output) {
  Rendered rendered{std::string(output.bytes())};
  for (size_t at = 0; at < output.size(); ++at) {
    if (!output.literal_at(at)) continue;
    const size_t begin = at;
    while (at < output.size() && output.literal_at(at)) ++at;
    Heap::take(1, sizeof(ByteRange));
    rendered.literal.push_back({begin, at});
  }
  return rendered;
}

}  // namespace

Template::Template(std::string_view source) {
  if (source.size() > kLongestSource) {
    fail("the template has {}, and may have {}; check that it is a chat template", format_bytes(source.size()),
         format_bytes(kLongestSource));
  }
  auto syntax = std::make_shared<Syntax>();
  Parser(source, *syntax).parse();
  bind_names(*syntax);
  syntax_ = std::move(syntax);
}

Rendered Template::render(const Json& trusted, const Json& data, Limits limits) const {
  Heap heap(limits);
  Dict variables;
  add_variables(variables, trusted, false);
  add_variables(variables, data, true);
  Interpreter interpreter(*syntax_, std::move(variables));
  TextBuilder out(limits.output_bytes);
  try {
    interpreter.render(out);
  } catch (const Raised&) {
    throw;
  } catch (const Error& error) {
    fail("the template failed on line {}: {}", interpreter.line(), error.what());
  }
  return to_rendered(out.text().piece());
}

}  // namespace tandem::jinja

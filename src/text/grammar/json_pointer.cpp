#include "text/grammar/json_pointer.h"

#include <nlohmann/json.hpp>

#include "base/text.h"

namespace tandem::grammar {
namespace {

const Json* child(const Json& parent, std::string_view step) {
  if (parent.is_array()) {
    const auto index = static_cast<size_t>(parse_integer(step).value_or(-1));
    return index < parent.size() ? &parent[index] : nullptr;
  }
  std::string key;
  for (size_t i = 0; i < step.size(); ++i) {
    const bool escaped = step[i] == '~' && i + 1 < step.size();
    key += !escaped ? step[i] : step[++i] == '1' ? '/' : '~';
  }
  const auto found = parent.find(key);
  return found == parent.end() ? nullptr : &*found;
}

}  // namespace

const Json& member(const Json& object, const std::string& key) {
  static const Json absent;
  const auto found = object.find(key);
  return found == object.end() ? absent : *found;
}

const Json* follow_reference(const Json& document, std::string_view reference, Budget& budget) {
  budget.spend(reference.size() / 8 + document.size() / 8);
  const size_t hash = std::min(reference.find('#'), reference.size());
  if (hash > 0 && member(document, "$id") != std::string(reference.substr(0, hash))) return nullptr;
  const std::string pointer = percent_decode(reference.substr(std::min(hash + 1, reference.size())));
  if (pointer.empty()) return &document;
  if (pointer[0] != '/') return nullptr;
  const Json* found = &document;
  for (const std::string_view step : split(std::string_view(pointer).substr(1), '/')) {
    budget.spend(found->size() / 8);
    found = child(*found, step);
    if (found == nullptr) break;
  }
  return found;
}

}  // namespace tandem::grammar

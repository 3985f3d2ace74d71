#pragma once

#include <cstdint>
#include <deque>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "base/json.h"
#include "text/grammar/number_rule.h"
#include "text/grammar/pattern.h"

namespace tandem::grammar {

/// A set of kinds of JSON value.
using Types = uint32_t;
constexpr Types kNull = 1, kTrue = 2, kFalse = 4, kInteger = 8, kFraction = 16, kString = 32, kArray = 64,
                kObject = 128;
constexpr Types kNumber = kInteger | kFraction;
constexpr Types kAllTypes = 255;

/// An index into a table of schemas, whose first two entries are kAnything and kNothing.
using SchemaId = uint32_t;
constexpr SchemaId kAnything = 0;
constexpr SchemaId kNothing = 1;

/// The constraints of a schema on a value itself, and the schemas of its items and properties.
struct Constraints {
  Types types = kAllTypes;

  Interval interval;
  std::optional<std::map<Number, std::string>> numbers;  ///< From enum or const, with their spellings.

  Count length;
  std::vector<SharedPattern> patterns;
  std::optional<std::set<std::string>> strings;  ///< From enum or const.

  Count item_count;
  std::vector<SchemaId> first_items;
  SchemaId other_items = kAnything;

  Count property_count;
  std::map<std::string, SchemaId> properties;
  std::set<std::string> required;
  SchemaId other_properties = kAnything;

  SchemaId item(size_t index) const { return index < first_items.size() ? first_items[index] : other_items; }

  SchemaId property(const std::string& name) const {
    const auto found = properties.find(name);
    return found == properties.end() ? other_properties : found->second;
  }
};

/// The alternatives of one anyOf or oneOf.
struct Branches {
  std::vector<SchemaId> schemas;
  bool exclusive = false;  ///< From oneOf.
};

/// One schema as written. `$ref` has become `all_of`, while `enum`, `const` and `nullable` have become `choices`.
struct Subschema : Constraints {
  bool names_types = false;
  Types hinted_types = 0;  ///< The types that its keywords apply to.
  bool lists_properties = false;
  bool mentions_other_properties = false;
  std::vector<SchemaId> all_of;
  std::vector<Branches> choices;
};

/// The work budgets and warnings of compiling one schema.
struct SchemaJob {
  Budget budget;
  Budget& optional_budget;  ///< For work that can be skipped with a warning.
  bool lenient = false;     ///< Whether a malformed keyword is a warning rather than an Error.
  std::set<std::string> warnings;

  void relax(std::string_view keyword, std::string_view reason);
};

struct Schema {
  std::deque<Subschema> parts;
  SchemaId root = kAnything;
};

/// Checks and reads every part of `schema` that its root can reach.
Schema read_schema(const Json& schema, SchemaJob& job);

}  // namespace tandem::grammar

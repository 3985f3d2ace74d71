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

/// An index into a table of schemas, whose first two entries are always these.
using SchemaId = uint32_t;
constexpr SchemaId kAnything = 0;
constexpr SchemaId kNothing = 1;

/// What a schema asks of a value itself, and which schemas it gives to the values within.
struct Constraints {
  Types types = kAllTypes;

  Interval interval;
  std::optional<std::map<Number, std::string>> numbers;  ///< The only ones allowed, with their spellings.

  Count length;
  std::vector<SharedPattern> patterns;
  std::optional<std::set<std::string>> strings;  ///< The only ones allowed.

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

struct Branches {
  std::vector<SchemaId> schemas;
  bool exclusive = false;  ///< From oneOf.
};

/// One schema as written. `$ref` has become `all_of`, while `enum`, `const` and `nullable` have become `choices`.
struct Subschema : Constraints {
  bool names_types = false;
  Types hinted_types = 0;  ///< Those that its keywords apply to.
  bool lists_properties = false;
  bool mentions_other_properties = false;
  std::vector<SchemaId> all_of;
  std::vector<Branches> choices;
};

/// What the steps of compiling one schema share.
struct SchemaJob {
  Budget budget;
  Budget& optional_budget;  ///< For work that a warning can replace.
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

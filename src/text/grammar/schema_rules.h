#pragma once

#include <nlohmann/json_fwd.hpp>

#include "text/grammar/rule.h"
#include "text/grammar/schema.h"

namespace tandem::grammar {

/// What a schema describes.
enum class SchemaUse { JsonValue, JsonArguments, XmlArguments };

/// For all the schemas of one grammar.
struct SchemaBudgets {
  Budget needed{8'000'000, "the schema is too large, or has too many combinations of branches; simplify it"};
  Budget optional{8'000'000, "it is too complex"};
};

/// Adds the rules for `schema` to `program`. Their size is that of the schema, whatever its counts and bounds.
const Rule* compile_schema(const nlohmann::ordered_json& schema, SchemaUse use, SchemaJob& job, Program& program);

}  // namespace tandem::grammar

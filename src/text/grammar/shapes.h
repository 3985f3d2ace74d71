#pragma once

#include <deque>
#include <map>
#include <memory>
#include <vector>

#include "text/grammar/schema.h"
#include "text/grammar/text_set.h"

namespace tandem::grammar {

/// One alternative of a schema in disjunctive normal form: a branch of each choice, merged with all that applies beside
/// it. `types` are the types to generate, and `properties` include all that are required.
struct Shape : Constraints {
  Types valid_types = kAllTypes;                         ///< What a validator accepts: a superset of `types`.
  SchemaId valid_other_properties = kAnything;           ///< What a validator accepts for unlisted names.
  std::shared_ptr<const TextSet> texts;                  ///< Set if `valid_types` has strings.
  std::map<const Branches*, size_t> exclusive_branches;  ///< The branch taken in each oneOf.
};

/// A schema without combinators. The ids within shapes are indices into `values`.
struct ShapeTable {
  std::deque<std::vector<Shape>> values;
  SchemaId root = kAnything;
};

/// Expands a schema's combinators into shapes, and drops the scalar types that no value can satisfy.
ShapeTable merge_shapes(const Schema& schema, Types root_types, SchemaJob& job);

/// Keeps the branches of each oneOf from overlapping, or warns that it cannot.
void separate_branches(ShapeTable& table, SchemaJob& job);

/// Removes the shapes that no finite value fits, so that an unsatisfiable schema is left with none.
void prune_shapes(ShapeTable& table, Budget& budget);

}  // namespace tandem::grammar

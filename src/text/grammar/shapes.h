#pragma once

#include <deque>
#include <map>
#include <memory>
#include <vector>

#include "text/grammar/schema.h"
#include "text/grammar/text_set.h"

namespace tandem::grammar {

/// One way to satisfy a schema: a branch of each choice, merged with all that applies beside it. `types` are those to
/// produce, and `properties` include all that are required.
struct Shape : Constraints {
  Types valid_types = kAllTypes;                         ///< Those that a validator might take, which can be more.
  SchemaId valid_other_properties = kAnything;           ///< Likewise.
  std::shared_ptr<const TextSet> texts;                  ///< Set if `valid_types` has strings.
  std::map<const Branches*, size_t> exclusive_branches;  ///< Which one it took of each oneOf.
};

/// A schema without combinators. The ids within shapes are indices into `values`.
struct ShapeTable {
  std::deque<std::vector<Shape>> values;
  SchemaId root = kAnything;
};

/// The scalar types that are left in the shapes can all be produced.
ShapeTable merge_shapes(const Schema& schema, Types root_types, SchemaJob& job);

/// Keeps the branches of each oneOf from overlapping, or warns that it cannot.
void separate_branches(ShapeTable& table, SchemaJob& job);

/// Removes all that no finite value fits, so that an impossible value is left with no shapes.
void prune_shapes(ShapeTable& table, Budget& budget);

}  // namespace tandem::grammar

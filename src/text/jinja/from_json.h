#pragma once

#include "base/json.h"
#include "text/jinja/containers.h"

namespace tandem::jinja {

/// Adds the members of `object` to `variables`. Their strings are borrowed, so `object` must outlive the heap.
void add_variables(Dict& variables, const Json& object, bool literal);

}  // namespace tandem::jinja

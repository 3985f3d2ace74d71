#pragma once

#include <string_view>

#include "base/json.h"
#include "text/grammar/budget.h"

namespace tandem::grammar {

/// The value under `key`, or JSON null if there is none or `object` is no object.
const Json& member(const Json& object, const std::string& key);

/// What a `$ref` names within `document` by a path, an `$anchor` or an `$id`, or null. No other document is opened.
const Json* follow_reference(const Json& document, std::string_view reference, Budget& budget);

}  // namespace tandem::grammar

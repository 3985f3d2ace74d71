#pragma once

#include <string_view>

#include <nlohmann/json_fwd.hpp>

#include "text/grammar/budget.h"

namespace tandem::grammar {

/// What a `$ref` such as "#/$defs/node" names within `document`, or null. No other document is ever opened.
const nlohmann::ordered_json* follow_reference(const nlohmann::ordered_json& document, std::string_view reference,
                                               Budget& budget);

}  // namespace tandem::grammar

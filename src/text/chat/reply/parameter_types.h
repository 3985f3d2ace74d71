#pragma once

#include <string_view>

#include "base/json.h"

namespace tandem::chat {

/// The JSON types that a value may have.
struct Types {
  enum Bit : unsigned { String = 1, Number = 2, Boolean = 4, Null = 8, Object = 16, Array = 32, Any = 63 };

  unsigned bits = Any;

  bool has(Bit bit) const { return (bits & bit) != 0; }
};

struct Parameter {
  bool declared = false;
  Types types = {};
};

/// Looks up the parameter `name` in a tool's schema, following references and alternatives.
Parameter find_parameter(const Json& schema, std::string_view name);

}  // namespace tandem::chat

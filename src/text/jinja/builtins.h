#pragma once

#include <span>
#include <string_view>

#include "text/jinja/arguments.h"

namespace tandem::jinja {

/// A filter, a test or a method.
using Builtin = Value (*)(const Value& self, Arguments& arguments);

struct NamedBuiltin {
  std::string_view name;
  Builtin body;
};

/// This and the other find functions return null for an unknown name.
inline Builtin find_in(std::span<const NamedBuiltin> table, std::string_view name) {
  for (const NamedBuiltin& entry : table) {
    if (entry.name == name) return entry.body;
  }
  return nullptr;
}
Builtin find_filter(std::string_view name);
Builtin find_text_filter(std::string_view name);
Builtin find_sequence_filter(std::string_view name);
Builtin find_test(std::string_view name);
Builtin find_string_method(std::string_view name);

/// The error message for an unknown filter or test.
std::string no_such(std::string_view filter_or_test, std::string_view name);

/// The global function of that name, or Absent.
Value find_global(std::string_view name);

/// The tojson filter, as transformers defines it.
Value to_json(const Value& self, Arguments& arguments);

}  // namespace tandem::jinja

#pragma once

#include <array>
#include <span>
#include <string_view>

#include "text/jinja/containers.h"

namespace tandem::jinja {

/// The arguments of a call to a macro, filter, test or method.
struct Arguments {
  Vector<Value> positional;
  Dict named;

  /// Matches the arguments to the parameters `names`. An omitted one is Absent, or an Error among the first `required`.
  template <class... Names>
  std::array<Value, sizeof...(Names)> bind(size_t required, Names... names) const {
    std::array<Value, sizeof...(Names)> values;
    bind_to(required, std::array<std::string_view, sizeof...(Names)>{names...}, values);
    return values;
  }

  void expect_none() const { bind_to(0, {}, {}); }
  /// Removes the first positional argument, which must be there.
  Value shift(std::string_view name);

 private:
  void bind_to(size_t required, std::span<const std::string_view> names, std::span<Value> values) const;
};

Value call(const Value& callee, Arguments& arguments);

}  // namespace tandem::jinja

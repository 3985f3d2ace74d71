#include "text/jinja/arguments.h"

#include <algorithm>

#include "base/text.h"
#include "text/jinja/loop.h"

namespace tandem::jinja {

Value Arguments::shift(std::string_view name) {
  if (positional.empty()) fail("the argument '{}' is missing", name);
  Value first = positional.front();
  positional.erase(positional.begin());
  return first;
}

void Arguments::bind_to(size_t required, std::span<const std::string_view> names, std::span<Value> values) const {
  if (positional.size() > names.size()) fail("expected at most {} arguments, not {}", names.size(), positional.size());
  std::ranges::copy(positional, values.begin());
  for (const auto& [key, value] : named.entries()) {
    const size_t index = std::ranges::find(names, key.text().bytes()) - names.begin();
    if (index == names.size() || !values[index].absent()) fail("unexpected argument {}", quote(key.text().bytes()));
    values[index] = value;
  }
  for (size_t i = 0; i < required; ++i) {
    if (values[i].absent()) fail("the argument '{}' is missing", names[i]);
  }
}

Value call(const Value& callee, Arguments& arguments) {
  const Nesting nesting;
  if (callee.is(Kind::Loop)) return callee.as<Loop>().recurse(arguments);
  if (!callee.is(Kind::Function)) callee.reject("something to call");
  return callee.as<Function>()(arguments);
}

}  // namespace tandem::jinja

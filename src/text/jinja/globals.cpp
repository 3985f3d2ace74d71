#include <chrono>

#include "base/os/local_time.h"
#include "text/jinja/builtins.h"
#include "text/jinja/print.h"

namespace tandem::jinja {
namespace {

Value range(Arguments& arguments) {
  constexpr size_t kSandboxLimit = 100'000;
  const auto [first, second, third] = arguments.bind(1, "start", "stop", "step");
  const int64_t step = third.or_else(1).integer();
  if (step == 0) fail("the step of a range cannot be zero");
  Sequence numbers = Sequence::range(second.absent() ? 0 : first.integer(), second.or_else(first).integer(), step);
  if (numbers.size() > kSandboxLimit) fail("a range may have at most {} items", kSandboxLimit);
  return {Kind::Range, Handle::make(std::move(numbers))};
}

template <Kind kKind>
Value dictionary(Arguments& arguments) {
  if (arguments.positional.size() > 1) fail("expected at most one positional argument");
  Dict dict;
  for (const Value& source : arguments.positional) {
    source.require_defined();
    for (const Value& item : Cursor(source.is(Kind::Dict) ? view_of(source, Kind::Items) : source)) {
      const Vector<Value> pair = unpack(item, 2);
      dict.set(pair[0], pair[1]);
    }
  }
  for (const auto& [key, value] : arguments.named.entries()) dict.set(key, value);
  return make_dict(std::move(dict), kKind);
}

Value joiner(Arguments& arguments) {
  const Value separator = arguments.bind(0, "sep")[0].or_else(Text::borrow(", "));
  return Value::function([separator, next = Value(Text())](Arguments& none) mutable {
    none.expect_none();
    return std::exchange(next, separator);
  });
}

Value cycler(Arguments& arguments) {
  if (arguments.positional.empty()) fail("a cycler needs items to cycle through");
  const Value items = Value::tuple(arguments.positional);
  Value self = make_dict({}, Kind::Namespace);
  const auto move_to = [self, items](size_t position) {
    self.as<Dict>().set(Text::borrow("pos"), position % items.length());
    self.as<Dict>().set(Text::borrow("current"), items.as<Sequence>()[position % items.length()]);
  };
  move_to(0);
  self.as<Dict>().set(Text::borrow("reset"), Value::function([move_to](Arguments& /*none*/) {
                        move_to(0);
                        return Value::none();
                      }));
  self.as<Dict>().set(Text::borrow("next"), Value::function([self, move_to](Arguments& /*none*/) {
                        Value current = self.as<Dict>().find(Text::borrow("current"));
                        move_to(static_cast<size_t>(self.as<Dict>().find(Text::borrow("pos")).integer()) + 1);
                        return current;
                      }));
  return self;
}

Value raise_exception(Arguments& arguments) {
  throw Raised(std::string(to_text(arguments.bind(1, "message")[0]).bytes()));
}

/// Expands the directives that Python handles itself. Its time has no zone.
std::string expand_python_directives(std::string_view format) {
  std::string expanded;
  for (size_t i = 0; i < format.size(); ++i) {
    const std::string_view directive = format.substr(i, format[i] == '%' ? 2 : 1);
    i += directive.size() - 1;
    if (directive == "%f") {
      const auto now = std::chrono::system_clock::now().time_since_epoch();
      expanded += fmt::format("{:06}", std::chrono::duration_cast<std::chrono::microseconds>(now).count() % 1'000'000);
    } else if (directive != "%z" && directive != "%Z") {
      expanded += directive;
    }
  }
  return expanded;
}

Value strftime_now(Arguments& arguments) {
  const auto [format] = arguments.bind(1, "format");
  Heap::step(100 + format.text().size());
  const std::string now = format_local_time(expand_python_directives(format.text().bytes()));
  return Text::copy({now, format.text().piece().any_literal()});
}

}  // namespace

Value find_global(std::string_view name) {
  if (name == "range") return Value::function(range);
  if (name == "dict") return Value::function(dictionary<Kind::Dict>);
  if (name == "namespace") return Value::function(dictionary<Kind::Namespace>);
  if (name == "joiner") return Value::function(joiner);
  if (name == "cycler") return Value::function(cycler);
  if (name == "raise_exception") return Value::function(raise_exception);
  if (name == "strftime_now") return Value::function(strftime_now);
  return {};
}

}  // namespace tandem::jinja

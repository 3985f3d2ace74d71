#include <cmath>

#include "base/text.h"
#include "text/jinja/access.h"
#include "text/jinja/arithmetic.h"
#include "text/jinja/builtins.h"
#include "text/jinja/format.h"
#include "text/jinja/numbers.h"

namespace tandem::jinja {
namespace {

Value default_to(const Value& self, Arguments& arguments) {
  const auto [fallback, if_false] = arguments.bind(0, "default_value", "boolean");
  return self.is(Kind::Undefined) || (if_false.truthy() && !self.truthy()) ? fallback.or_else(Text()) : self;
}

Value length(const Value& self, Arguments& arguments) {
  arguments.expect_none();
  return self.length();
}

Value attribute_filter(const Value& self, Arguments& arguments) {
  const auto [name] = arguments.bind(1, "name");
  return attribute(self, name).or_else(Value::undefined(name));
}

Value absolute(const Value& self, Arguments& arguments) {
  arguments.expect_none();
  if (self.is(Kind::Bool)) return self.integer();
  return std::signbit(self.real()) ? negate(self) : self;
}

std::optional<double> as_float(const Value& value) {
  value.require_defined();
  if (value.is_number()) return value.real();
  if (!value.is(Kind::String)) return std::nullopt;
  Heap::step(value.text().size());
  return read_float(value.text().bytes());
}

Value to_float(const Value& self, Arguments& arguments) {
  const auto [fallback] = arguments.bind(0, "default");
  const auto real = as_float(self);
  return real ? Value(*real) : fallback.or_else(0.0);
}

Value to_integer(const Value& self, Arguments& arguments) {
  const auto [fallback, base] = arguments.bind(0, "default", "base");
  if (self.is(Kind::Integer)) return self;
  const auto real = as_float(self);
  if (self.is(Kind::String)) {
    if (const auto integer = read_integer(self.text().bytes(), base.or_else(10).integer())) return *integer;
    if (real && std::isinf(*real)) return fallback.or_else(0);
  }
  return real && !std::isnan(*real) ? Value(whole_part(*real)) : fallback.or_else(0);
}

/// Rounds to the nearest, and a tie to even.
Value round_to(const Value& number, int64_t digits) {
  constexpr int64_t kBeyondAnyFloat = 330;
  if (number.is_integral() && digits >= 0) return number.is(Kind::Bool) ? number.integer() : number;
  if (!std::isfinite(number.real()) || digits > kBeyondAnyFloat) return number;
  // Only decimal digits show on which side of a tie a float really lies.
  if (digits >= 0) return *read_float(format_field(number, {.precision = digits, .type = 'f'}).bytes());
  const long double unit = std::pow(10.0L, static_cast<long double>(-std::max(digits, -kBeyondAnyFloat)));
  const long double rounded = std::nearbyint(number.exact() / unit) * unit;
  if (number.is(Kind::Float)) return static_cast<double>(rounded);
  if (std::abs(rounded) >= 0x1p63L) fail_with_overflow();
  return static_cast<int64_t>(rounded);
}

Value round_filter(const Value& self, Arguments& arguments) {
  const auto [precision, method] = arguments.bind(0, "precision", "method");
  const std::string_view way = method.absent() ? "common" : method.text().bytes();
  const int64_t digits = precision.or_else(0).integer();
  if (way == "common") return round_to(self, digits);
  if (way != "ceil" && way != "floor") fail("round's method is 'common', 'ceil' or 'floor', not {}", quote(way));
  const double scale = std::pow(10.0, static_cast<double>(digits));
  const double scaled = self.real() * scale;
  // Python goes through an integer, which has no negative zero.
  return calculate(Operator::Divide, (way == "ceil" ? std::ceil(scaled) : std::floor(scaled)) + 0.0, scale);
}

constexpr NamedBuiltin kFilters[] = {
    {"default", default_to}, {"d", default_to},          {"length", length},
    {"count", length},       {"attr", attribute_filter}, {"abs", absolute},
    {"float", to_float},     {"int", to_integer},        {"round", round_filter},
};

}  // namespace

Builtin find_filter(std::string_view name) {
  if (const Builtin filter = find_in(kFilters, name)) return filter;
  if (const Builtin filter = find_text_filter(name)) return filter;
  return find_sequence_filter(name);
}

std::string no_such(std::string_view filter_or_test, std::string_view name) {
  return fmt::format("there is no {} named {}", filter_or_test, quote(name));
}

}  // namespace tandem::jinja

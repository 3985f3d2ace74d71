#include "text/jinja/field.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdio>
#include <string>

#include "base/text.h"
#include "text/jinja/print.h"
#include "text/jinja/unicode.h"

namespace tandem::jinja {
namespace {

constexpr int64_t kMostDigits = 1000;

bool is_one_of(char type, std::string_view types) { return types.find(type) != kNowhere; }

[[noreturn]] void reject_type(const Value& value, char type) {
  value.require_defined();
  fail("the format {} does not suit {}", quote({&type, 1}), value.type_name());
}

Text lay_out(std::string_view prefix, const Text& body, const Field& field, char usual_align) {
  const char align = field.align != 0 ? field.align : usual_align;
  const int64_t missing = std::max<int64_t>(0, field.width - static_cast<int64_t>(prefix.size() + body.length()));
  const int64_t before = align == '<' ? 0 : align == '^' ? missing / 2 : missing;
  TextBuilder out;
  if (align == '=') out << trusted(prefix);
  out.repeat(field.fill.piece(), before);
  if (align != '=') out << trusted(prefix);
  out << body;
  out.repeat(field.fill.piece(), missing - before);
  return out.text();
}

std::string integer_digits(uint64_t magnitude, const Field& field) {
  std::string digits = field.type == 'x'   ? fmt::format("{:x}", magnitude)
                       : field.type == 'X' ? fmt::format("{:X}", magnitude)
                       : field.type == 'o' ? fmt::format("{:o}", magnitude)
                       : field.type == 'b' ? fmt::format("{:b}", magnitude)
                                           : std::to_string(magnitude);
  if (field.precision > std::ssize(digits)) digits.insert(0, field.precision - digits.size(), '0');
  return digits;
}

std::string printf_float(double magnitude, char type, int64_t precision, bool alternate) {
  std::array<char, 2 * kMostDigits> text{};
  const std::string format = fmt::format("%{}.*{}", alternate ? "#" : "", type);
  const int size = std::snprintf(text.data(), text.size(), format.c_str(), static_cast<int>(precision), magnitude);
  Heap::step(size);
  return {text.data(), static_cast<size_t>(size)};
}

std::string float_digits(double magnitude, const Field& field) {
  const int64_t precision = field.precision < 0 ? 6 : field.precision;
  if (field.type == '%') return printf_float(magnitude * 100, 'f', precision, field.alternate) + '%';
  if (field.type != 0) return printf_float(magnitude, field.type, precision, field.alternate);
  if (field.precision < 0) return represent_float(magnitude);
  // With no type, a whole number keeps ".0" if the precision has room for it, and takes an exponent if not.
  std::string digits = printf_float(magnitude, 'g', precision, field.alternate);
  if (digits.find_first_of(".en") != kNowhere) return digits;
  if (std::ssize(digits) < precision) return digits + ".0";
  const size_t significant = digits.find_last_not_of('0');
  return printf_float(magnitude, 'e', significant == kNowhere ? 0 : static_cast<int64_t>(significant), false);
}

void group(std::string& digits, const Field& field) {
  const bool decimal = !is_one_of(field.type, "xXob");
  const size_t size = decimal ? 3 : 4;
  size_t at = decimal ? std::min(digits.find_first_not_of("0123456789"), digits.size()) : digits.size();
  for (; at > size; at -= size) digits.insert(at - size, 1, field.grouping);
}

}  // namespace

Text format_field(const Value& value, const Field& field) {
  if (value.is(Kind::String)) {
    if (field.type != 0 && field.type != 's') reject_type(value, field.type);
    const Text& text = value.text();
    return lay_out("", field.precision < 0 ? text : text.sub(0, text.offset_of(field.precision)), field, '<');
  }
  if (field.type == 'c') {
    const auto code = static_cast<char32_t>(std::min<uint64_t>(value.integer(), UINT32_MAX));
    // Literal, since numbers from users could otherwise spell any text.
    return lay_out("", Text::copy({encode(code), true}), field, '>');
  }
  if (field.precision > kMostDigits) fail("a precision may be at most {}", kMostDigits);
  const long double number = value.exact();
  std::string prefix;
  if (std::signbit(number) && !std::isnan(number)) {
    prefix = "-";
  } else if (field.sign != '-') {
    prefix = field.sign;
  }
  std::string digits;
  if (value.is_integral() && (field.type == 0 || is_one_of(field.type, "dxXob"))) {
    digits = integer_digits(static_cast<uint64_t>(std::abs(number)), field);
    if (field.alternate && is_one_of(field.type, "xXob")) prefix += {'0', field.type};
  } else {
    if (field.type != 0 && !is_one_of(field.type, "eEfFgG%")) reject_type(value, field.type);
    digits = float_digits(std::abs(value.real()), field);
  }
  if (field.grouping != 0) group(digits, field);
  return lay_out(prefix, Text::copy(trusted(digits)), field, '>');
}

}  // namespace tandem::jinja

#include "text/jinja/numbers.h"

#include <cstdlib>
#include <string>

#include "base/text.h"
#include "text/jinja/arithmetic.h"
#include "text/jinja/unicode.h"

namespace tandem::jinja {
namespace {

/// Removes white space and the sign, and returns the sign.
int take_sign(std::string_view& text) {
  text.remove_prefix(leading_space(text));
  text.remove_suffix(trailing_space(text));
  const int sign = text.starts_with('-') ? -1 : 1;
  if (text.starts_with('-') || text.starts_with('+')) text.remove_prefix(1);
  return sign;
}

/// Empty if an underscore stands anywhere but between two digits.
std::string without_underscores(std::string_view text, int64_t base) {
  std::string digits;
  for (size_t i = 0; i < text.size(); ++i) {
    if (text[i] != '_') {
      digits += text[i];
    } else if (i == 0 || i + 1 == text.size() || digit_value(text[i - 1]) >= base || digit_value(text[i + 1]) >= base) {
      return {};
    }
  }
  return digits;
}

}  // namespace

std::optional<int64_t> read_integer(std::string_view text, int64_t base) {
  const int sign = take_sign(text);
  const std::string prefix = to_lower(text.substr(0, 2));
  const int named_base = prefix == "0x" ? 16 : prefix == "0o" ? 8 : prefix == "0b" ? 2 : -1;
  if (named_base > 0 && (base == 0 || base == named_base)) {
    base = named_base;
    text.remove_prefix(text.substr(2).starts_with('_') ? 3 : 2);
  }
  if (base == 0) base = 10;
  const std::string digits = without_underscores(text, base);
  if (digits.empty() || base < 2 || base > 36) return std::nullopt;
  for (const char digit : digits) {
    if (digit_value(digit) >= base) return std::nullopt;
  }
  int64_t number = 0;
  for (const char digit : digits) number = sum_of(product_of(number, base), int64_t{sign} * digit_value(digit));
  return number;
}

std::optional<double> read_float(std::string_view text) {
  const int sign = take_sign(text);
  const std::string digits = to_lower(without_underscores(text, 10));
  const bool named = digits == "inf" || digits == "infinity" || digits == "nan";
  const bool decimal = digits.find_first_of("0123456789.") == 0 && digits.find('x') == std::string::npos;
  if (!named && !decimal) return std::nullopt;
  // Unlike from_chars, strtod gives infinity or zero for what is out of range, as Python does.
  char* end = nullptr;
  const double number = std::strtod(digits.c_str(), &end);
  return end == digits.c_str() + digits.size() ? std::optional(sign * number) : std::nullopt;
}

}  // namespace tandem::jinja

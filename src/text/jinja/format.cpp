#include "text/jinja/format.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdio>
#include <string>

#include "base/text.h"
#include "text/jinja/access.h"
#include "text/jinja/arithmetic.h"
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

/// Takes a format string apart from the front.
class Reader {
 public:
  explicit Reader(const Text& text) : rest_(text.with_markup(false)) { Heap::step(text.size()); }

  bool done() const { return rest_.empty(); }
  std::string_view rest() const { return rest_.bytes(); }

  Text take(size_t size) {
    size = std::min(size, rest_.size());
    return std::exchange(rest_, rest_.sub(size)).sub(0, size);
  }
  Text take_until(std::string_view stops) { return take(rest().find_first_of(stops)); }

  /// The next byte if it is one of `choices`, and otherwise zero.
  char accept(std::string_view choices) {
    return !done() && choices.find(rest()[0]) != kNowhere ? take(1).bytes()[0] : '\0';
  }
  char expect(std::string_view choices) {
    const char found = accept(choices);
    if (found == 0) fail("the format string is malformed at {}", quote(rest()));
    return found;
  }

  int64_t number() {
    int64_t number = 0;
    while (const char digit = accept("0123456789")) number = sum_of(product_of(number, 10), digit - '0');
    return number;
  }

 private:
  Text rest_;
};

Text convert(const Value& value, char conversion) {
  if (conversion == 's') return to_text(value);
  Text text = represent(value);
  if (conversion == 'r') return text;
  TextBuilder out;
  write_escaped(out, text.piece(), [](char32_t code) { return code < 0x80 ? "" : hex_escape(code); });
  return out.text();
}

Field read_percent_field(Reader& reader, Cursor& values) {
  Field field{.align = '>'};
  bool zeros = false;
  while (const char flag = reader.accept("-+ #0")) {
    if (flag == '-') field.align = '<';
    if (flag == '+' || (flag == ' ' && field.sign != '+')) field.sign = flag;
    field.alternate |= flag == '#';
    zeros |= flag == '0';
  }
  const auto number = [&] { return reader.accept("*") != 0 ? values.next().integer() : reader.number(); };
  field.width = number();
  if (field.width < 0) {
    field.align = '<';
    field.width = product_of(field.width, -1);
  }
  if (reader.accept(".") != 0) field.precision = std::max<int64_t>(0, number());
  reader.accept("hlL");
  field.type = reader.expect("sracdiuxXoeEfFgG");
  if (field.type == 'i' || field.type == 'u') field.type = 'd';
  if (zeros && field.align == '>' && std::string_view("srac").find(field.type) == kNowhere) {
    field.align = '=';
    field.fill = Text::borrow("0");
  }
  return field;
}

Text format_percent_field(const Value& value, Field field, bool markup) {
  if (field.type == 's' || field.type == 'r' || field.type == 'a') {
    const Text text = convert(value, std::exchange(field.type, 's'));
    return format_field(markup ? escape(text) : text, field);
  }
  if (field.type == 'c' && value.is(Kind::String) && value.length() == 1) field.type = 's';
  return format_field(field.type == 'd' && value.is(Kind::Float) ? whole_part(value.real()) : value, field);
}

Field read_specification(const Text& specification, bool numeric) {
  constexpr std::string_view kAlignments = "<>^=";
  Reader reader(specification);
  Field field;
  const size_t first = character_at(reader.rest(), 0).length;
  const bool filled = first < reader.rest().size() && kAlignments.find(reader.rest()[first]) != kNowhere;
  if (filled) field.fill = reader.take(first);
  field.align = reader.accept(kAlignments);
  if (const char sign = reader.accept("+- ")) field.sign = sign;
  field.alternate = reader.accept("#") != 0;
  if (!filled && reader.accept("0") != 0) {
    field.fill = Text::borrow("0");
    if (field.align == 0 && numeric) field.align = '=';
  }
  field.width = reader.number();
  field.grouping = reader.accept(",_");
  if (reader.accept(".") != 0) field.precision = reader.number();
  field.type = reader.accept("scdxXobeEfFgG%");
  if (!reader.done()) fail("{} is not a format specification", quote(specification.bytes()));
  return field;
}

class BraceFormatter {
 public:
  BraceFormatter(const Arguments& arguments, bool markup) : arguments_(arguments), markup_(markup) {}

  /// Reads to the end, or to the closing brace if this is a field's specification.
  Text expand(Reader& reader, bool in_field) {
    const Nesting nesting;
    TextBuilder out;
    while (true) {
      out << reader.take_until("{}");
      if (reader.done() || (in_field && reader.rest().starts_with('}'))) return out.text(markup_);
      if (reader.rest().starts_with("{{") || reader.rest().starts_with("}}")) {
        out << reader.take(2).sub(1);
      } else {
        out << read_field(reader);
      }
    }
  }

 private:
  static Value as_key(const Text& name) {
    const bool numeric = !name.empty() && std::ranges::all_of(name.bytes(), is_ascii_digit);
    return numeric ? Value(Reader(name).number()) : Value(name);
  }

  Value argument(const Text& name) {
    const Value key = name.empty() ? Value(automatic_++) : as_key(name);
    if (key.is(Kind::Integer) && key.integer() < std::ssize(arguments_.positional)) {
      return arguments_.positional[key.integer()];
    }
    Value value = arguments_.named.find(key);
    if (value.absent()) fail("the format string has no argument {}", quote(to_text(key).bytes()));
    return value;
  }

  Text read_field(Reader& reader) {
    reader.expect("{");
    Value value = argument(reader.take_until(".[!:}"));
    while (const char access = reader.accept(".[")) {
      const Text name = reader.take_until(access == '.' ? ".[!:}" : "]");
      if (access == '[') reader.expect("]");
      value = access == '.' ? attribute_or_item(value, name) : item_or_attribute(value, as_key(name));
    }
    if (reader.accept("!") != 0) value = convert(value, reader.expect("sra"));
    const Text specification = reader.accept(":") != 0 ? expand(reader, true) : Text();
    reader.expect("}");
    const Text text = specification.empty() ? to_text(value)
                                            : format_field(value, read_specification(specification, value.is_number()));
    return markup_ ? escape(text) : text;
  }

  const Arguments& arguments_;
  bool markup_;
  int64_t automatic_ = 0;
};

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

Text format_with_percent(const Text& format, const Value& values) {
  Reader reader(format);
  Cursor unused(values.is(Kind::Tuple) ? values : Value::tuple({values}));
  TextBuilder out;
  while (out << reader.take_until("%"), reader.accept("%") != 0) {
    if (reader.rest().starts_with('%')) {
      out << reader.take(1);
      continue;
    }
    Value value;
    if (reader.accept("(") != 0) {
      if (!values.is(Kind::Dict)) values.reject("a mapping for the format string");
      const Text key = reader.take_until(")");
      reader.expect(")");
      value = values.as<Dict>().find(key);
      if (value.absent()) fail("the format string has no argument {}", quote(key.bytes()));
    }
    const Field field = read_percent_field(reader, unused);
    if (value.absent()) value = unused.next();
    if (value.absent()) fail("too few arguments for the format string");
    out << format_percent_field(value, field, format.markup());
  }
  // Python treats any other subscriptable value as a mapping, and does not report a mapping as unused.
  const bool mapping =
      values.is(Kind::Dict) || values.is(Kind::List) || values.is(Kind::Range) || values.is(Kind::Undefined);
  if (!mapping && !unused.next().absent()) fail("too many arguments for the format string");
  return out.text(format.markup());
}

Text format_with_braces(const Text& format, const Arguments& arguments) {
  Reader reader(format);
  return BraceFormatter(arguments, format.markup()).expand(reader, false);
}

}  // namespace tandem::jinja

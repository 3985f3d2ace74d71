#include "text/jinja/access.h"
#include "text/jinja/builtins.h"
#include "text/jinja/format.h"
#include "text/jinja/print.h"
#include "text/jinja/string_operations.h"
#include "text/jinja/unicode.h"

namespace tandem::jinja {
namespace {

/// An argument that is about to become part of `self`.
Text absorbed(const Value& self, const Text& text) { return self.is_markup() ? escape(text) : text; }

/// The part of `self` between a method's optional bounds, or Absent if they cross.
Value window(const Value& self, const Value& start, const Value& end) {
  if (!start.given() && !end.given()) return self;
  const size_t skipped = start.given() && start.integer() < 0 ? slice(self, {}, start, {}).length()
                         : start.given()                      ? start.integer()
                                                              : 0;
  return skipped > slice(self, {}, end, {}).length() ? Value() : slice(self, start, end, {});
}

bool has_affix(const Text& text, const Text& affix, Side side) {
  Heap::scan(affix.size());
  return side == Side::Left ? text.bytes().starts_with(affix.bytes()) : text.bytes().ends_with(affix.bytes());
}

template <Side kSide>
Value test_affix(const Value& self, Arguments& arguments) {
  const auto [affixes, start, end] = arguments.bind(1, "affix", "start", "end");
  const Value part = window(self, start, end);
  if (part.absent()) return false;
  if (!affixes.is(Kind::Tuple)) return has_affix(part.text(), affixes.text(), kSide);
  for (const Value& affix : Cursor(affixes)) {
    if (has_affix(part.text(), affix.text(), kSide)) return true;
  }
  return false;
}

template <Side kSide>
Value remove_affix(const Value& self, Arguments& arguments) {
  const auto [affix] = arguments.bind(1, "affix");
  if (!has_affix(self.text(), affix.text(), kSide)) return self;
  const size_t size = affix.text().size();
  return self.text().sub(kSide == Side::Left ? size : 0, self.text().size() - size);
}

size_t find_from(Side side, const Text& text, const Text& wanted) {
  return side == Side::Left ? find(text.bytes(), wanted.bytes()) : find_last(text.bytes(), wanted.bytes());
}

template <Side kFrom, bool kRequired>
Value search(const Value& self, Arguments& arguments) {
  const auto [wanted, start, end] = arguments.bind(1, "sub", "start", "end");
  const Value part = window(self, start, end);
  const size_t at = part.absent() ? kNowhere : find_from(kFrom, part.text(), wanted.text());
  if (at == kNowhere && kRequired) fail("the substring was not found");
  if (at == kNowhere) return -1;
  return (start.given() ? slice(self, {}, start, {}).length() : 0) + part.text().sub(0, at).length();
}

Value count_method(const Value& self, Arguments& arguments) {
  const auto [wanted, start, end] = arguments.bind(1, "sub", "start", "end");
  const Value part = window(self, start, end);
  if (part.absent()) return 0;
  const std::string_view text = part.text().bytes();
  const std::string_view sub = wanted.text().bytes();
  if (sub.empty()) return part.length() + 1;
  int64_t found = 0;
  for (size_t at = find(text, sub); at != kNowhere; at = find(text, sub, at + sub.size())) ++found;
  return found;
}

template <Side kFrom>
Value partition(const Value& self, Arguments& arguments) {
  const auto [separator] = arguments.bind(1, "sep");
  const Text& text = self.text();
  size_t size = separator.text().size();
  if (size == 0) fail("cannot split at an empty separator");
  size_t at = find_from(kFrom, text, separator.text());
  if (at == kNowhere) {
    at = kFrom == Side::Left ? text.size() : 0;
    size = 0;
  }
  const Text middle = text.sub(at, size).with_markup(text.markup() || (size > 0 && separator.is_markup()));
  return Value::tuple({text.sub(0, at), middle, text.sub(at + size)});
}

template <Side kSide>
Value strip_method(const Value& self, Arguments& arguments) {
  return strip(self.text(), arguments.bind(0, "chars")[0], kSide);
}

template <Side kFrom>
Value split_method(const Value& self, Arguments& arguments) {
  const auto [separator, most] = arguments.bind(0, "sep", "maxsplit");
  return Value::list(split(self.text(), separator, most.or_else(-1).integer(), kFrom));
}

Value split_lines_method(const Value& self, Arguments& arguments) {
  return Value::list(split_lines(self.text(), arguments.bind(0, "keepends")[0].truthy()));
}

Value replace_method(const Value& self, Arguments& arguments) {
  const auto [old, replacement, most] = arguments.bind(2, "old", "new", "count");
  const Text inserted = self.is_markup() ? escape(to_text(replacement)) : replacement.text();
  return replace(self.text(), old.text(), inserted, most.or_else(-1).integer());
}

Value join_method(const Value& self, Arguments& arguments) {
  TextBuilder out;
  Piece separator;
  for (const Value& item : Cursor(arguments.bind(1, "iterable")[0])) {
    out << std::exchange(separator, self.text().piece()) << (self.is_markup() ? escape(to_text(item)) : item.text());
  }
  return out.text(self.is_markup());
}

template <Side kSide>
Value pad_method(const Value& self, Arguments& arguments) {
  const auto [width, fill] = arguments.bind(1, "width", "fillchar");
  return pad(self.text(), width.integer(), fill.absent() ? Text::borrow(" ") : absorbed(self, fill.text()), kSide);
}

Value zero_fill(const Value& self, Arguments& arguments) {
  const Text& text = self.text();
  const int sign = text.bytes().starts_with('-') || text.bytes().starts_with('+') ? 1 : 0;
  const int64_t width = std::max<int64_t>(0, arguments.bind(1, "width")[0].integer());
  const Text digits = pad(text.sub(sign), width - sign, Text::borrow("0"), Side::Left);
  return (text.sub(0, sign) + digits).with_markup(text.markup());
}

Value expand_tabs(const Value& self, Arguments& arguments) {
  const int64_t size = arguments.bind(0, "tabsize")[0].or_else(8).integer();
  TextBuilder out;
  int64_t column = 0;
  for (const Value& character : Cursor(self)) {
    const Piece& piece = character.text().piece();
    if (piece.bytes() == "\t") {
      if (size > 0) out.repeat({" ", piece.literal_at(0)}, size - column % size);
    } else {
      out << piece;
    }
    column = piece.bytes().find_first_of("\t\n\r") == 0 ? 0 : column + 1;
  }
  return out.text(self.is_markup());
}

Value format_method(const Value& self, Arguments& arguments) { return format_with_braces(self.text(), arguments); }

template <Casing kCasing>
Value recase_method(const Value& self, Arguments& arguments) {
  arguments.expect_none();
  return recase(self.text(), kCasing);
}

template <bool (*kTest)(char32_t), bool kIfEmpty = false>
Value all_characters(const Value& self, Arguments& arguments) {
  arguments.expect_none();
  return self.text().empty() ? kIfEmpty : count_characters(self.text(), kTest) == self.length();
}

template <bool (*kTest)(const Text&)>
Value whole_text(const Value& self, Arguments& arguments) {
  arguments.expect_none();
  return kTest(self.text());
}

bool is_ascii(char32_t code) { return code < 0x80; }

constexpr NamedBuiltin kMethods[] = {
    {"startswith", test_affix<Side::Left>},
    {"endswith", test_affix<Side::Right>},
    {"removeprefix", remove_affix<Side::Left>},
    {"removesuffix", remove_affix<Side::Right>},
    {"strip", strip_method<Side::Both>},
    {"lstrip", strip_method<Side::Left>},
    {"rstrip", strip_method<Side::Right>},
    {"split", split_method<Side::Left>},
    {"rsplit", split_method<Side::Right>},
    {"splitlines", split_lines_method},
    {"partition", partition<Side::Left>},
    {"rpartition", partition<Side::Right>},
    {"find", search<Side::Left, false>},
    {"rfind", search<Side::Right, false>},
    {"index", search<Side::Left, true>},
    {"rindex", search<Side::Right, true>},
    {"count", count_method},
    {"replace", replace_method},
    {"join", join_method},
    {"format", format_method},
    {"center", pad_method<Side::Both>},
    {"ljust", pad_method<Side::Right>},
    {"rjust", pad_method<Side::Left>},
    {"zfill", zero_fill},
    {"expandtabs", expand_tabs},
    {"lower", recase_method<Casing::Lower>},
    {"upper", recase_method<Casing::Upper>},
    {"casefold", recase_method<Casing::Folded>},
    {"swapcase", recase_method<Casing::Swapped>},
    {"capitalize", recase_method<Casing::Capitalized>},
    {"title", recase_method<Casing::Title>},
    {"isalpha", all_characters<is_letter>},
    {"isalnum", all_characters<is_alphanumeric>},
    {"isdecimal", all_characters<is_decimal>},
    {"isdigit", all_characters<is_digit>},
    {"isnumeric", all_characters<is_numeric>},
    {"isspace", all_characters<is_space>},
    {"isascii", all_characters<is_ascii, true>},
    {"isprintable", all_characters<is_printable, true>},
    {"islower", whole_text<is_all_lower>},
    {"isupper", whole_text<is_all_upper>},
};

}  // namespace

Builtin find_string_method(std::string_view name) { return find_in(kMethods, name); }

}  // namespace tandem::jinja

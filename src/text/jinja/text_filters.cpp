#include "text/jinja/arithmetic.h"
#include "text/jinja/builtins.h"
#include "text/jinja/format.h"
#include "text/jinja/print.h"
#include "text/jinja/string_operations.h"
#include "text/jinja/unicode.h"

namespace tandem::jinja {
namespace {

/// A filter that takes no arguments and starts from the value's string.
template <Text (*kChange)(const Text&)>
Value on_text(const Value& self, Arguments& arguments) {
  arguments.expect_none();
  return kChange(to_text(self));
}

template <Casing kCasing>
Text recased(const Text& text) {
  return recase(text, kCasing);
}

Text unchanged(const Text& text) { return text; }
Text mark_safe(const Text& text) { return text.with_markup(true); }
Text force_escape(const Text& text) { return escape(text.with_markup(false)); }

/// Unlike str.title(), this starts words only after white space, hyphens and opening brackets.
Text title(const Text& text) {
  TextBuilder out;
  const auto write_word = [&](size_t begin, size_t end) {
    const size_t first = begin < end ? character_at(text.bytes(), begin).length : 0;
    out << recase(text.sub(begin, first), Casing::Upper)
        << recase(text.sub(begin + first, end - begin - first), Casing::Lower);
  };
  size_t word = 0;
  for (size_t at = 0; at < text.size();) {
    const auto [code, size] = character_at(text.bytes(), at);
    if (is_space(code) || std::u32string_view(U"-({[<").find(code) != kNowhere) {
      write_word(word, at);
      out << text.sub(at, size);
      word = at + size;
    }
    at += size;
  }
  write_word(word, text.size());
  return out.text();
}

Value trim(const Value& self, Arguments& arguments) {
  return strip(to_text(self), arguments.bind(0, "chars")[0], Side::Both);
}

Value center(const Value& self, Arguments& arguments) {
  return pad(to_text(self), arguments.bind(0, "width")[0].or_else(80).integer(), Text::borrow(" "), Side::Both);
}

Value replace_filter(const Value& self, Arguments& arguments) {
  const auto [old, replacement, most] = arguments.bind(2, "old", "new", "count");
  return replace(to_text(self), to_text(old), to_text(replacement), most.given() ? most.integer() : -1)
      .with_markup(false);
}

Value format(const Value& self, Arguments& arguments) {
  if (arguments.named.entries().empty()) return format_with_percent(to_text(self), Value::tuple(arguments.positional));
  if (!arguments.positional.empty()) fail("format takes either positional or named arguments, not both");
  return format_with_percent(to_text(self), make_dict(arguments.named));
}

Value indent(const Value& self, Arguments& arguments) {
  const auto [width, first, blank] = arguments.bind(0, "width", "first", "blank");
  const Text margin = indentation(width.or_else(4));
  const Vector<Value> lines = split_lines(self.text() + Text::borrow("\n"), true);
  TextBuilder out;
  if (first.truthy()) out << margin;
  Piece line_break;
  for (const Value& line : lines) {
    const Piece& whole = line.text().piece();
    const size_t ending = whole.bytes().ends_with("\r\n") ? 2 : character_before(whole.bytes(), whole.size()).length;
    const Piece body = whole.sub(0, whole.size() - ending);
    if (!line_break.empty()) out << line_break << (blank.truthy() || !body.empty() ? margin : Text());
    out << body;
    line_break = {"\n", whole.literal_at(body.size())};
  }
  return out.text(self.is_markup());
}

Value truncate(const Value& self, Arguments& arguments) {
  const auto [length, kill_words, end, leeway] = arguments.bind(0, "length", "killwords", "end", "leeway");
  const Value ending = end.or_else(Text::borrow("..."));
  const int64_t most = length.or_else(255).integer();
  const int64_t spare = leeway.given() ? leeway.integer() : 5;
  if (std::cmp_less(most, ending.length()) || spare < 0) fail("truncate's length or leeway is too small");
  if (std::cmp_less_equal(self.length(), sum_of(most, spare))) return self;
  Text kept = self.text().sub(0, self.text().offset_of(most - ending.length()));
  if (!kill_words.truthy()) kept = kept.sub(0, find_last(kept.bytes(), " "));
  return calculate(Operator::Add, kept, ending);
}

Value word_count(const Value& self, Arguments& arguments) {
  arguments.expect_none();
  int64_t words = 0;
  bool in_word = false;
  for (const Value& character : Cursor(to_text(self))) {
    const char32_t code = character_at(character.text().bytes(), 0).code;
    const bool was_in_word = std::exchange(in_word, code == '_' || is_alphanumeric(code));
    if (in_word && !was_in_word) ++words;
  }
  return words;
}

void write_url_part(TextBuilder& out, const Value& value, bool in_query) {
  const Text text = to_text(value);
  write_escaped(out, text.piece(), [in_query](char32_t code) -> std::string {
    const bool unreserved = is_alphanumeric(code) || std::u32string_view(U"_.-~").find(code) != kNowhere;
    if ((code < 0x80 && unreserved) || (code == '/' && !in_query)) return {};
    if (code == ' ' && in_query) return "+";
    std::string escaped;
    for (const char byte : encode(code)) escaped += fmt::format("%{:02X}", static_cast<uint8_t>(byte));
    return escaped;
  });
}

Value url_encode(const Value& self, Arguments& arguments) {
  arguments.expect_none();
  TextBuilder out;
  if (self.is(Kind::String) || !self.is_iterable()) {
    write_url_part(out, self, false);
    return out.text();
  }
  const char* separator = "";
  for (const Value& item : Cursor(self.is(Kind::Dict) ? view_of(self, Kind::Items) : self)) {
    const Vector<Value> pair = unpack(item, 2);
    write_url_part(out << std::exchange(separator, "&"), pair[0], true);
    write_url_part(out << "=", pair[1], true);
  }
  return out.text();
}

constexpr NamedBuiltin kTextFilters[] = {
    {"string", on_text<unchanged>},
    {"safe", on_text<mark_safe>},
    {"escape", on_text<escape>},
    {"e", on_text<escape>},
    {"forceescape", on_text<force_escape>},
    {"lower", on_text<recased<Casing::Lower>>},
    {"upper", on_text<recased<Casing::Upper>>},
    {"capitalize", on_text<recased<Casing::Capitalized>>},
    {"title", on_text<title>},
    {"trim", trim},
    {"center", center},
    {"replace", replace_filter},
    {"format", format},
    {"indent", indent},
    {"truncate", truncate},
    {"wordcount", word_count},
    {"urlencode", url_encode},
    {"tojson", to_json},
};

}  // namespace

Builtin find_text_filter(std::string_view name) { return find_in(kTextFilters, name); }

}  // namespace tandem::jinja

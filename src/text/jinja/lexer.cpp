#include "text/jinja/lexer.h"

#include <algorithm>

#include "base/error.h"
#include "base/text.h"
#include "text/jinja/unicode.h"

namespace tandem::jinja {
namespace {

constexpr size_t kNone = std::string_view::npos;

/// Jinja2 reads every line ending as "\n", and drops the last.
std::string normalize_lines(std::string_view source) {
  std::string text;
  for (size_t i = 0; i < source.size(); ++i) {
    if (!source.substr(i).starts_with("\r\n")) text += source[i] == '\r' ? '\n' : source[i];
  }
  if (text.ends_with('\n')) text.pop_back();
  return text;
}

class Lexer {
 public:
  explicit Lexer(std::string_view source) : rest_(source) {}

  std::vector<Lexeme> run() {
    while (!rest_.empty()) {
      size_t at = rest_.find('{');
      while (at != kNone && rest_.substr(at + 1, 1).find_first_of("{%#") != 0) at = rest_.find('{', at + 1);
      read_text(std::min(at, rest_.size()));
      if (!rest_.empty()) read_markup();
    }
    emit(LexemeKind::End, "");
    return std::move(tokens_);
  }

 private:
  void emit(LexemeKind kind, std::string_view text) { tokens_.push_back({kind, std::string(text), line_}); }

  std::string_view take(size_t size) {
    const std::string_view taken = rest_.substr(0, size);
    rest_.remove_prefix(taken.size());
    line_ += std::ranges::count(taken, '\n');
    if (!taken.empty()) at_line_start_ = taken.back() == '\n';
    return taken;
  }

  bool accept(std::string_view text) { return rest_.starts_with(text) && !take(text.size()).empty(); }

  /// Reads `size` bytes of text, less the white space that the following tag removes.
  void read_text(size_t size) {
    std::string_view text = rest_.substr(0, size);
    const std::string_view opener = rest_.substr(size, 3);
    const char sign = opener.size() == 3 ? opener[2] : ' ';
    if (sign == '-') {
      text.remove_suffix(trailing_space(text));
    } else if (sign != '+' && !opener.empty() && opener[1] != '{') {
      const size_t line = text.rfind('\n') + 1;
      const std::string_view margin = text.substr(line);
      if ((line > 0 || at_line_start_) && leading_space(margin) == margin.size()) text = text.substr(0, line);
    }
    if (!text.empty()) emit(LexemeKind::Text, text);
    take(size);
  }

  /// Reads "%}", "#}" or "}}", with its sign and the white space that it removes.
  bool accept_closer(std::string_view closer) {
    const bool is_signed = (rest_.starts_with('-') || (rest_.starts_with('+') && closer != "}}"));
    if (!rest_.substr(is_signed ? 1 : 0).starts_with(closer)) return false;
    const char first = take(is_signed ? 3 : 2)[0];
    if (first == '-') take(leading_space(rest_));
    if (!is_signed && closer != "}}") accept("\n");
    return true;
  }

  /// If `text` starts with a tag that holds only `name`, the offset of its closer.
  static size_t match_bare_tag(std::string_view text, std::string_view name) {
    size_t at = text.substr(2, 1).find_first_of("+-") == 0 ? 3 : 2;
    at += leading_space(text.substr(at));
    if (!text.substr(at).starts_with(name)) return kNone;
    at += name.size();
    at += leading_space(text.substr(at));
    const std::string_view closer = text.substr(at);
    return closer.starts_with("%}") || closer.starts_with("-%}") || closer.starts_with("+%}") ? at : kNone;
  }

  void read_markup() {
    const char kind = rest_[1];
    if (const size_t closer = match_bare_tag(rest_, "raw"); kind == '%' && closer != kNone) return read_raw(closer);
    take(2);
    if (!accept("-")) accept("+");
    if (kind == '#') return read_comment();
    const size_t first_line = line_;
    const std::string_view closer = kind == '%' ? "%}" : "}}";
    emit(kind == '%' ? LexemeKind::TagBegin : LexemeKind::OutputBegin, "");
    while (take(leading_space(rest_)), open_brackets_ > 0 || !accept_closer(closer)) {
      if (rest_.empty()) fail_with_syntax(first_line, fmt::format("the closing '{}' is missing", closer));
      read_token();
    }
    tokens_.push_back(
        {kind == '%' ? LexemeKind::TagEnd : LexemeKind::OutputEnd, std::string(closer), tokens_.back().line});
  }

  void read_comment() {
    const size_t end = rest_.find("#}");
    if (end == kNone) fail_with_syntax(line_, "the closing '#}' is missing");
    take(end > 0 && (rest_[end - 1] == '-' || rest_[end - 1] == '+') ? end - 1 : end);
    accept_closer("#}");
  }

  void read_raw(size_t closer) {
    take(closer);
    if (!accept("%}")) accept_closer("%}");
    size_t end = rest_.find("{%");
    while (end != kNone && match_bare_tag(rest_.substr(end), "endraw") == kNone) end = rest_.find("{%", end + 1);
    if (end == kNone) fail_with_syntax(line_, "'endraw' is missing");
    read_text(end);
    take(match_bare_tag(rest_, "endraw"));
    accept_closer("%}");
  }

  void read_token() {
    if (is_ascii_digit(rest_[0])) return read_number();
    if (rest_[0] == '"' || rest_[0] == '\'') return read_string();
    size_t size = 0;
    while (size < rest_.size()) {
      const Utf8Char next = character_at(rest_, size);
      if (next.code != '_' && !is_letter(next.code) && !is_decimal(next.code)) break;
      size += next.length;
    }
    if (size > 0) return emit(LexemeKind::Name, take(size));
    for (const std::string_view pair : {"//", "**", "==", "!=", "<=", ">="}) {
      if (accept(pair)) return emit(LexemeKind::Symbol, pair);
    }
    const std::string_view symbol = take(character_at(rest_, 0).length);
    if (symbol.find_first_of("([{") == 0) {
      ++open_brackets_;
    } else if (symbol.find_first_of(")]}") == 0 && open_brackets_ > 0) {
      --open_brackets_;
    } else if (symbol.find_first_of("+-*/%~<>=.:|,") != 0) {
      fail_with_syntax(line_, "unexpected " + quote(symbol));
    }
    emit(LexemeKind::Symbol, symbol);
  }

  char peek(size_t offset) const { return offset < rest_.size() ? rest_[offset] : '\0'; }

  /// The end of the digits from `at`, which single underscores may separate.
  size_t skip_digits(size_t at, int base = 10) const {
    while (digit_value(peek(at)) < base || (peek(at) == '_' && digit_value(peek(at + 1)) < base)) ++at;
    return at;
  }

  void read_number() {
    const int letter = rest_[0] == '0' ? peek(1) | 0x20 : 0;
    const int base = letter == 'x' ? 16 : letter == 'o' ? 8 : 2;
    if ((letter == 'x' || letter == 'o' || letter == 'b') && skip_digits(2, base) > 2) {
      return emit(LexemeKind::Integer, take(skip_digits(2, base)));
    }
    const size_t whole = skip_digits(0);
    size_t end = whole;
    // In "rows.0.1" the digits are two indices.
    if (tokens_.back().kind != LexemeKind::Symbol || tokens_.back().text != ".") {
      if (peek(end) == '.' && is_ascii_digit(peek(end + 1))) end = skip_digits(end + 1);
      const size_t exponent = end + (peek(end + 1) == '+' || peek(end + 1) == '-' ? 2 : 1);
      if ((peek(end) | 0x20) == 'e' && is_ascii_digit(peek(exponent))) end = skip_digits(exponent);
    }
    emit(end == whole ? LexemeKind::Integer : LexemeKind::Float, take(end));
  }

  void read_string() {
    const size_t first_line = line_;
    const std::string_view mark = take(1);
    std::string text;
    while (!accept(mark)) {
      if (rest_.empty()) fail_with_syntax(first_line, "the string has no closing quote");
      const std::string_view next = take(1);
      text += next == "\\" && !rest_.empty() ? read_escape() : std::string(next);
    }
    tokens_.push_back({LexemeKind::String, std::move(text), first_line});
  }

  std::string read_escape() {
    if (const size_t simple = std::string_view("\\'\"abfnrtv").find(rest_[0]); simple != kNone) {
      take(1);
      return {"\\'\"\a\b\f\n\r\t\v"[simple]};
    }
    if (accept("\n")) return {};
    if (accept("x")) return read_code(16, 2, 2);
    if (accept("u")) return read_code(16, 4, 4);
    if (accept("U")) return read_code(16, 8, 8);
    if (digit_value(rest_[0]) < 8) return read_code(8, 1, 3);
    if (accept("N")) fail_with_syntax(line_, "characters cannot be given by name");
    const Utf8Char next = character_at(rest_, 0);
    if (next.code < 0x80) return "\\";
    // Jinja2 has by now written such a character as an escape, whose backslash pairs with this one.
    take(next.length);
    return hex_escape(next.code);
  }

  std::string read_code(int base, int fewest, int most) {
    char32_t code = 0;
    int digits = 0;
    for (; digits < most && digit_value(peek(0)) < base; ++digits) code = code * base + digit_value(take(1)[0]);
    if (digits < fewest) fail_with_syntax(line_, "an escape has too few digits");
    try {
      return encode(code);
    } catch (const Error& error) {
      fail_with_syntax(line_, error.what());
    }
  }

  std::string_view rest_;
  size_t line_ = 1;
  bool at_line_start_ = true;
  size_t open_brackets_ = 0;
  std::vector<Lexeme> tokens_;
};

}  // namespace

std::vector<Lexeme> tokenize(std::string_view source) { return Lexer(normalize_lines(source)).run(); }

void fail_with_syntax(size_t line, std::string_view cause) {
  fail("the template has a syntax error on line {}: {}", line, cause);
}

}  // namespace tandem::jinja

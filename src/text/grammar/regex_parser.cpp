#include "text/grammar/regex_parser.h"

#include "base/text.h"

namespace tandem::grammar {
namespace {

/// The set that \d, \w or \s stands for, or their capitals.
std::optional<CharSet> shorthand(char32_t letter) {
  switch (letter) {
    case 'd': return CharSet({{'0', '9'}});
    case 'w': return CharSet({{'0', '9'}, {'A', 'Z'}, only('_'), {'a', 'z'}});
    case 's':
      return CharSet({{'\t', '\r'},
                      only(' '),
                      only(0xA0),
                      only(0x1680),
                      {0x2000, 0x200A},
                      {0x2028, 0x2029},
                      only(0x202F),
                      only(0x205F),
                      only(0x3000),
                      only(0xFEFF)});
    case 'D':
    case 'W':
    case 'S': return shorthand(letter - 'A' + 'a')->complement();
    default: return std::nullopt;
  }
}

class RegexParser {
 public:
  RegexParser(std::string_view pattern, Budget& budget) : rest_(pattern), budget_(budget) {}

  std::vector<Expression> parse() {
    if (!is_utf8(rest_)) fail("it is not UTF-8");
    budget_.spend(16 * rest_.size());
    alternatives(0);
    if (!rest_.empty()) fail("it has a ')' too many");
    return std::move(nodes_);
  }

 private:
  bool take(std::string_view prefix) {
    if (!rest_.starts_with(prefix)) return false;
    rest_.remove_prefix(prefix.size());
    return true;
  }

  char32_t next_char() {
    if (rest_.empty()) fail("it ends too soon");
    return take_char(rest_);
  }

  size_t add(Expression node) {
    nodes_.push_back(std::move(node));
    return nodes_.size() - 1;
  }

  size_t add(CharSet chars) { return add({.kind = Expression::Chars, .chars = std::move(chars)}); }

  size_t alternatives(size_t depth) {
    std::vector<size_t> options = {terms(depth)};
    while (take("|")) options.push_back(terms(depth));
    return add({Expression::Choice, std::move(options)});
  }

  size_t terms(size_t depth) {
    std::vector<size_t> parts;
    while (!rest_.empty() && rest_[0] != '|' && rest_[0] != ')') {
      if (quantifier()) fail("it has a quantifier with nothing to repeat");
      parts.push_back(atom(depth));
      if (const std::optional<Count> count = quantifier()) {
        take("?");  // Laziness does not change what matches.
        parts.back() = add({Expression::Repeat, {parts.back()}, *count});
      }
    }
    return add({Expression::Sequence, std::move(parts)});
  }

  /// A brace that starts no count is an ordinary character.
  std::optional<Count> quantifier() {
    if (take("*")) return Count{0, kUnbounded};
    if (take("+")) return Count{1, kUnbounded};
    if (take("?")) return Count{0, 1};
    if (!rest_.starts_with('{')) return std::nullopt;
    const size_t end = rest_.find_first_not_of("0123456789,", 1);
    if (end == std::string_view::npos || end == 1 || rest_[end] != '}') return std::nullopt;
    const std::vector<std::string_view> numbers = split(rest_.substr(1, end - 1), ',');
    const std::optional<int64_t> min = parse_integer(numbers.front());
    const std::optional<int64_t> max = numbers.back().empty() ? min : parse_integer(numbers.back());
    if (numbers.size() > 2 || !min || !max || *min > *max) fail("it has a malformed count");
    rest_.remove_prefix(end + 1);
    return Count{static_cast<uint64_t>(*min), numbers.back().empty() ? kUnbounded : static_cast<uint64_t>(*max)};
  }

  size_t atom(size_t depth) {
    if (take("(")) return group(depth);
    if (take("[")) return add(char_class());
    if (take("^") || take("\\A")) return add({Expression::TextStart});
    if (take("$") || take("\\Z") || take("\\z")) return add({Expression::TextEnd});
    if (take(".")) return add(CharSet({only('\n'), only('\r'), {0x2028, 0x2029}}).complement());
    if (const std::optional<CharSet> set = take_shorthand()) return add(*set);
    return add(CharSet({only(character())}));
  }

  size_t group(size_t depth) {
    if (depth == kMaxGroupDepth) fail("its groups nest too deeply");
    if (take("?=") || take("?!") || take("?<=") || take("?<!")) fail("it uses look-around");
    if (take("?<") || take("?P<")) {
      while (!take(">")) next_char();
    } else if (!take("?:") && take("?")) {
      fail("it uses flags");
    }
    const size_t body = alternatives(depth + 1);
    if (!take(")")) fail("it lacks a ')'");
    return body;
  }

  CharSet char_class() {
    const bool negated = take("^");
    std::vector<CharRange> ranges;
    while (!take("]")) {
      if (rest_.starts_with("[:")) fail("it uses a POSIX class");
      if (const std::optional<CharSet> set = take_shorthand()) {
        ranges.insert(ranges.end(), set->ranges().begin(), set->ranges().end());
        continue;
      }
      CharRange range = only(character());
      if (!rest_.starts_with("-]") && take("-")) range.last = character();
      if (range.empty()) fail("it has a reversed range");
      ranges.push_back(range);
    }
    const CharSet listed(std::move(ranges));
    return negated ? listed.complement() : listed;
  }

  std::optional<CharSet> take_shorthand() {
    if (rest_.size() < 2 || rest_[0] != '\\') return std::nullopt;
    std::optional<CharSet> set = shorthand(static_cast<uint8_t>(rest_[1]));
    if (set) rest_.remove_prefix(2);
    return set;
  }

  char32_t character() {
    if (!take("\\")) return next_char();
    const char32_t c = next_char();
    switch (c) {
      case 'n': return '\n';
      case 'r': return '\r';
      case 't': return '\t';
      case 'f': return '\f';
      case 'v': return '\v';
      case 'x': return hex(2);
      case 'u': return unicode_escape();
      default: break;
    }
    if (c == '0' && rest_.substr(0, 1).find_first_of("01234567") != 0) return 0;
    if (c != '_' && shorthand('w')->contains(c)) fail("it uses \\{}", static_cast<char>(c));
    return c;
  }

  char32_t unicode_escape() {
    const char32_t c = hex(4);
    if (c < kFirstSurrogate || c >= kFirstLowSurrogate || !rest_.starts_with("\\u")) return c;
    std::string_view after = rest_.substr(2);
    const char32_t low = take_hex(after, 4).value_or(0);
    if (low < kFirstLowSurrogate || low > kLastSurrogate) return c;
    rest_ = after;
    return join_surrogates(c, low);
  }

  char32_t hex(size_t digits) {
    const std::optional<char32_t> c = take_hex(rest_, digits);
    if (!c) fail("an escape lacks its {} hexadecimal digits", digits);
    return *c;
  }

  std::string_view rest_;
  Budget& budget_;
  std::vector<Expression> nodes_;
};

}  // namespace

std::vector<Expression> parse_regex(std::string_view pattern, Budget& budget) {
  return RegexParser(pattern, budget).parse();
}

}  // namespace tandem::grammar

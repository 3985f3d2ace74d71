#include "text/grammar/gbnf_parser.h"

#include <algorithm>
#include <map>

#include "base/error.h"
#include "base/text.h"

namespace tandem::grammar {
namespace {

constexpr size_t kMaxExpressions = 250'000;

bool is_digit(char c) { return c >= '0' && c <= '9'; }

bool is_name_char(char c) {
  return is_digit(c) || (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || c == '-' || c == '_';
}

class Parser {
 public:
  explicit Parser(std::string_view text) : rest_(text) {}

  std::vector<Expression> parse() {
    rule_named("root");
    for (skip_space(true); !rest_.empty(); skip_space(true)) definition();
    if (nodes_.front().parts.empty()) fail("the grammar has no rule 'root'; add a line that starts with root ::=");
    for (const Expression& node : nodes_) {
      if (node.kind != Expression::NamedRule || !node.parts.empty()) continue;
      fail("grammar, line {}: the rule {} is not defined; define it or correct the name", node.line, quote(node.text));
    }
    return std::move(nodes_);
  }

 private:
  [[noreturn]] void expected(std::string_view what) const {
    const std::string_view found = rest_.substr(0, std::min<size_t>(rest_.find('\n'), 24));
    fail("grammar, line {}: expected {} at {}", line_, what, found.empty() ? "the end of the line" : quote(found));
  }

  bool take(std::string_view prefix) {
    if (!rest_.starts_with(prefix)) return false;
    rest_.remove_prefix(prefix.size());
    return true;
  }

  std::string_view take_while(bool (*wanted)(char)) {
    const std::string_view taken =
        rest_.substr(0, std::find_if_not(rest_.begin(), rest_.end(), wanted) - rest_.begin());
    rest_.remove_prefix(taken.size());
    return taken;
  }

  bool at_line_end() const { return rest_.empty() || rest_[0] == '\n' || rest_[0] == '\r'; }

  void skip_space(bool newlines) {
    while (true) {
      if (take("#")) {
        while (!at_line_end()) rest_.remove_prefix(1);
      } else if (newlines && take("\n")) {
        ++line_;
      } else if (!take(" ") && !take("\t") && !(newlines && take("\r"))) {
        return;
      }
    }
  }

  size_t add(Expression node) {
    if (nodes_.size() == kMaxExpressions) {
      fail("grammar, line {}: there are more than {} symbols; make the grammar smaller", line_, kMaxExpressions);
    }
    node.line = line_;
    nodes_.push_back(std::move(node));
    return nodes_.size() - 1;
  }

  size_t rule_named(std::string_view name) {
    const auto [entry, is_new] = rules_.try_emplace(name, nodes_.size());
    if (is_new) add({.kind = Expression::NamedRule, .text = std::string(name)});
    return entry->second;
  }

  /// A later definition replaces an earlier one, as in llama.cpp.
  void definition() {
    const std::string_view name = take_while(is_name_char);
    if (name.empty()) expected("a rule's name");
    const size_t rule = rule_named(name);
    nodes_[rule].line = line_;
    skip_space(false);
    if (!take("::=")) expected("'::='");
    skip_space(true);
    const size_t body = alternatives(0);
    nodes_[rule].parts = {body};
    if (!at_line_end()) expected("a symbol or the end of the rule");
  }

  size_t alternatives(size_t depth) {
    std::vector<size_t> options = {symbols(depth)};
    while (take("|")) {
      skip_space(true);
      options.push_back(symbols(depth));
    }
    return options.size() == 1 ? options.front() : add({Expression::Choice, std::move(options)});
  }

  size_t symbols(size_t depth) {
    std::vector<size_t> parts;
    while (std::optional<size_t> part = symbol(depth)) {
      skip_space(depth > 0);
      while (const std::optional<Count> count = repetition(depth)) {
        part = add({Expression::Repeat, {*part}, *count});
        skip_space(depth > 0);
      }
      parts.push_back(*part);
    }
    return parts.size() == 1 ? parts.front() : add({Expression::Sequence, std::move(parts)});
  }

  std::optional<size_t> symbol(size_t depth) {
    if (take("\"")) return literal();
    if (take("[")) return char_class();
    if (take(".")) return add({.kind = Expression::Chars, .chars = CharSet::all()});
    if (take("<")) return terminal(false);
    if (take("!<")) return terminal(true);
    if (take("(")) {
      if (depth == kMaxGroupDepth) fail("grammar, line {}: groups nest over {} deep; name some as rules", line_, depth);
      skip_space(true);
      const size_t group = alternatives(depth + 1);
      if (!take(")")) expected("')'");
      return group;
    }
    const std::string_view name = take_while(is_name_char);
    return name.empty() ? std::nullopt : std::optional(rule_named(name));
  }

  std::optional<Count> repetition(size_t depth) {
    if (take("*")) return Count{0, kUnbounded};
    if (take("+")) return Count{1, kUnbounded};
    if (take("?")) return Count{0, 1};
    if (!take("{")) return std::nullopt;
    skip_space(depth > 0);
    Count count;
    count.min = count.max = number();
    skip_space(depth > 0);
    if (take(",")) {
      skip_space(depth > 0);
      count.max = rest_.starts_with('}') ? kUnbounded : number();
      skip_space(depth > 0);
    }
    if (!take("}")) expected("'}'");
    if (count.min > count.max) fail("grammar, line {}: {{{},{}}} is reversed; swap them", line_, count.min, count.max);
    return count;
  }

  int32_t number() {
    const std::string_view before = rest_;
    const std::optional<int64_t> value = parse_integer(take_while(is_digit));
    if (value && *value <= INT32_MAX) return static_cast<int32_t>(*value);
    rest_ = before;
    expected("a number below 2147483648");
  }

  size_t literal() {
    std::string text;
    const size_t opened = line_;
    while (!take("\"")) {
      if (rest_.empty()) fail("grammar, line {}: a string is never closed; add its closing quote", opened);
      const char32_t c = character();
      if (c >= kFirstSurrogate && c <= kLastSurrogate) {
        fail("grammar, line {}: a surrogate is not a character; write the whole one as \\UXXXXXXXX", line_);
      }
      append_utf8(text, c);
    }
    return add({.kind = Expression::Text, .text = std::move(text)});
  }

  size_t char_class() {
    const size_t opened = line_;
    const bool negated = take("^");
    std::vector<CharRange> ranges;
    while (!take("]")) {
      if (rest_.empty()) fail("grammar, line {}: a character class is never closed; add its ']'", opened);
      CharRange range = only(character());
      if (rest_.size() > 1 && !rest_.starts_with("-]") && take("-")) range.last = character();
      if (range.empty()) fail("grammar, line {}: a character range is reversed; swap its ends", line_);
      ranges.push_back(range);
    }
    const CharSet listed(std::move(ranges));
    return add({.kind = Expression::Chars, .chars = negated ? listed.complement() : listed});
  }

  char32_t character() {
    if (!take("\\")) {
      if (utf8_length(rest_) == 0) expected("UTF-8");
      if (rest_[0] == '\n') ++line_;
      return take_char(rest_);
    }
    if (take("n")) return '\n';
    if (take("r")) return '\r';
    if (take("t")) return '\t';
    if (const size_t digits = take("x") ? 2 : take("u") ? 4 : take("U") ? 8 : 0) {
      const std::optional<char32_t> c = take_hex(rest_, digits);
      if (!c || *c > kLastChar) expected(fmt::format("a character as {} hexadecimal digits", digits));
      return *c;
    }
    if (rest_.substr(0, 1).find_first_of("\\\"[]-") != 0) expected("one of nrtxuU\\\"[]- after a backslash");
    return take_char(rest_);
  }

  size_t terminal(bool negated) {
    TokenName name{.negated = negated, .line = line_};
    if (take("[")) {
      name.id = number();
      if (!take("]>")) expected("']>'");
    } else {
      name.piece = fmt::format("<{}>", take_while([](char c) { return c != '>' && c != '\n'; }));
      if (!take(">")) expected("'>'");
    }
    return add({.kind = Expression::Terminal, .token = std::move(name)});
  }

  std::string_view rest_;
  size_t line_ = 1;
  std::vector<Expression> nodes_;
  std::map<std::string_view, size_t> rules_;
};

}  // namespace

std::vector<Expression> parse_gbnf(std::string_view text) { return Parser(text).parse(); }

}  // namespace tandem::grammar

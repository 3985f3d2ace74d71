#include "text/jinja/parser.h"

#include "base/text.h"

namespace tandem::jinja {

Parser::DepthGuard::DepthGuard(Parser& parser) : depth_(parser.depth_) {
  constexpr size_t kDeepest = 100;
  if (depth_ == kDeepest) {
    fail_with_syntax(parser.peek().line, fmt::format("tags and brackets are nested more than {} deep", kDeepest));
  }
  ++depth_;
}

void Parser::parse() { syntax_.body = parse_statements({}); }

const Lexeme& Parser::peek(size_t ahead) const { return tokens_[std::min(position_ + ahead, tokens_.size() - 1)]; }

const Lexeme& Parser::take() {
  const Lexeme& token = peek();
  ++position_;
  return token;
}

bool Parser::at(std::string_view word, size_t ahead) const {
  const Lexeme& token = peek(ahead);
  return (token.kind == LexemeKind::Name || token.kind == LexemeKind::Symbol) && token.text == word;
}

bool Parser::accept(std::string_view word) {
  if (!at(word)) return false;
  take();
  return true;
}

void Parser::expect(std::string_view word) {
  if (!accept(word)) unexpected(quote(word));
}

const Lexeme& Parser::expect(LexemeKind kind, std::string_view description) {
  if (peek().kind != kind) unexpected(description);
  return take();
}

void Parser::unexpected(std::string_view wanted) const {
  const std::string found = peek().kind == LexemeKind::End ? "the end of the template" : quote(peek().text);
  fail_with_syntax(peek().line, fmt::format("expected {}, not {}", wanted, found));
}

Expression* Parser::make(Form form, std::vector<Expression*> operands) {
  const size_t line = tokens_[std::min(position_ - 1, tokens_.size() - 1)].line;
  return &syntax_.expressions.emplace_back(Expression{.form = form, .line = line, .operands = std::move(operands)});
}

Expression* Parser::make_named(Form form, const std::string& name, std::vector<Expression*> operands) {
  const auto [entry, added] = string_numbers_.try_emplace(name, syntax_.strings.size());
  if (added) syntax_.strings.push_back(name);
  Expression* expression = make(form, std::move(operands));
  expression->string = entry->second;
  return expression;
}

}  // namespace tandem::jinja

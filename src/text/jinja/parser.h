#pragma once

#include <initializer_list>
#include <unordered_map>

#include "text/jinja/lexer.h"
#include "text/jinja/syntax.h"

namespace tandem::jinja {

/// Recursive guard over Jinja2's grammar.
class Parser {
 public:
  Parser(std::string_view source, Syntax& syntax) : tokens_(tokenize(source)), syntax_(syntax) {}

  void parse();

 private:
  using Form = Expression::Form;
  enum class Level { Or, And, Not, Comparison, Sum, Concatenation, Product, Power, Unary };

  /// Counts one level of nesting, and throws beyond the limit.
  class DepthGuard {
   public:
    explicit DepthGuard(Parser& parser);
    DepthGuard(const DepthGuard&) = delete;
    DepthGuard& operator=(const DepthGuard&) = delete;
    ~DepthGuard() { --depth_; }

   private:
    size_t& depth_;
  };

  // parser.cpp
  const Lexeme& peek(size_t ahead = 0) const;
  const Lexeme& take();
  /// at(), accept() and expect() compare `word` with a name or a symbol, never with a string literal.
  bool at(std::string_view word, size_t ahead = 0) const;
  bool accept(std::string_view word);
  void expect(std::string_view word);
  const Lexeme& expect(LexemeKind kind, std::string_view description);
  [[noreturn]] void unexpected(std::string_view wanted) const;
  Expression* make(Form form, std::vector<Expression*> operands = {});
  Expression* make_named(Form form, const std::string& name, std::vector<Expression*> operands = {});
  const std::string& expect_name() { return expect(LexemeKind::Name, "a name").text; }

  // parse_expressions.cpp
  /// Parses one item, or several separated by commas as a tuple.
  Expression* parse_tuple(Expression* (Parser::*parse_item)());
  Expression* parse_expression();
  Expression* parse_disjunction() { return parse_level(Level::Or); }
  Expression* parse_level(Level level);
  std::optional<Operator> accept_operator(Level level);
  Expression* parse_signed();
  Expression* parse_primary();
  Expression* parse_number();
  Expression* parse_collection(Form form, std::string_view closer);
  Expression* parse_postfix(Expression* subject);
  Expression* parse_subscript(Expression* subject);
  Expression* parse_suffixes(Expression* subject);
  Expression* parse_filter(Expression* subject);
  Expression* parse_test(Expression* subject);
  Expression* parse_arguments(Expression* call);
  Expression* parse_target();
  Expression* parse_variable();

  // parse_statements.cpp
  Statement* make_statement(Statement::Form form);
  /// Reads up to a tag that starts with one of `ends`, and stops at that word.
  Body parse_statements(std::initializer_list<std::string_view> ends);
  /// Reads the end of the opening tag, and then calls parse_statements().
  Body parse_body(std::initializer_list<std::string_view> ends);
  Body parse_body_through(std::string_view end);
  Statement* parse_tag();
  Statement* parse_if();
  Statement* parse_for();
  Statement* parse_set();
  Expression* parse_set_target();
  Statement* parse_capture(Expression* target, bool starts_with_filter, std::string_view end);
  Statement* parse_with();
  Statement* parse_generation();
  Statement* parse_macro();
  Statement* parse_call();
  void parse_signature(Statement& macro);
  void parse_macro_body(Statement& macro, std::string_view end);
  /// A new node for `name` if any token since `start` is that name.
  Expression* if_mentioned(const std::string& name, size_t start);

  std::vector<Lexeme> tokens_;
  size_t position_ = 0;
  Syntax& syntax_;
  std::unordered_map<std::string, size_t> string_numbers_;
  /// For each variable, the position after its latest mention.
  std::unordered_map<std::string, size_t> mentions_;
  size_t depth_ = 0;
  bool in_loop_ = false;
};

}  // namespace tandem::jinja

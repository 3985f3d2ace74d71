#include "text/jinja/numbers.h"
#include "text/jinja/parser.h"

namespace tandem::jinja {

Expression* Parser::parse_tuple(Expression* (Parser::*parse_item)()) {
  Expression* first = (this->*parse_item)();
  if (!at(",")) return first;
  Expression* tuple = make(Form::Tuple, {first});
  while (accept(",") && !at(")") && peek().kind != LexemeKind::TagEnd && peek().kind != LexemeKind::OutputEnd) {
    tuple->operands.push_back((this->*parse_item)());
  }
  return tuple;
}

Expression* Parser::parse_expression() {
  Expression* value = parse_disjunction();
  while (accept("if")) {
    const DepthGuard guard(*this);
    value = make(Form::Conditional, {value, parse_disjunction()});
    if (accept("else")) value->operands.push_back(parse_expression());
  }
  return value;
}

Expression* Parser::parse_level(Level level) {
  if (level == Level::Unary) return parse_suffixes(parse_signed());
  if (level == Level::Not && accept("not")) {
    const DepthGuard guard(*this);
    return make(Form::Not, {parse_level(level)});
  }
  const auto tighter = static_cast<Level>(static_cast<int>(level) + 1);
  Expression* first = parse_level(tighter);
  Expression* chain = nullptr;
  while (const auto op = accept_operator(level)) {
    if (chain == nullptr) chain = make(Form::Chain, {first});
    chain->operators.push_back(*op);
    chain->operands.push_back(parse_level(tighter));
  }
  return chain != nullptr ? chain : first;
}

std::optional<Operator> Parser::accept_operator(Level level) {
  struct Spelling {
    std::string_view word;
    Level level;
    Operator op;
  };
  static constexpr Spelling kSpellings[] = {
      {"or", Level::Or, Operator::Or},
      {"and", Level::And, Operator::And},
      {"==", Level::Comparison, Operator::Equal},
      {"!=", Level::Comparison, Operator::NotEqual},
      {"<", Level::Comparison, Operator::Less},
      {"<=", Level::Comparison, Operator::LessOrEqual},
      {">", Level::Comparison, Operator::Greater},
      {">=", Level::Comparison, Operator::GreaterOrEqual},
      {"in", Level::Comparison, Operator::In},
      {"+", Level::Sum, Operator::Add},
      {"-", Level::Sum, Operator::Subtract},
      {"~", Level::Concatenation, Operator::Concatenate},
      {"*", Level::Product, Operator::Multiply},
      {"/", Level::Product, Operator::Divide},
      {"//", Level::Product, Operator::FloorDivide},
      {"%", Level::Product, Operator::Modulo},
      {"**", Level::Power, Operator::Power},
  };
  if (level == Level::Comparison && at("in", 1) && accept("not") && accept("in")) return Operator::NotIn;
  for (const Spelling& spelling : kSpellings) {
    if (spelling.level == level && accept(spelling.word)) return spelling.op;
  }
  return std::nullopt;
}

Expression* Parser::parse_signed() {
  if (!at("-") && !at("+")) return parse_postfix(parse_primary());
  const DepthGuard guard(*this);
  const Form form = take().text == "-" ? Form::Minus : Form::Plus;
  return make(form, {parse_signed()});
}

Expression* Parser::parse_primary() {
  const DepthGuard guard(*this);
  if (accept("none") || accept("None")) return make(Form::None);
  if (accept("false") || accept("False")) return make(Form::Bool);
  if (accept("true") || accept("True")) {
    Expression* truth = make(Form::Bool);
    truth->integer = 1;
    return truth;
  }
  if (accept("[")) return parse_collection(Form::List, "]");
  if (accept("{")) return parse_collection(Form::Dict, "}");
  if (accept("(")) {
    Expression* inner = at(")") ? make(Form::Tuple) : parse_tuple(&Parser::parse_expression);
    expect(")");
    return inner;
  }
  if (peek().kind == LexemeKind::Integer || peek().kind == LexemeKind::Float) return parse_number();
  if (peek().kind == LexemeKind::String) {
    std::string text;
    while (peek().kind == LexemeKind::String) text += take().text;
    return make_named(Form::String, text);
  }
  const std::string& name = expect(LexemeKind::Name, "an expression").text;
  mentions_[name] = position_;
  return make_named(Form::Name, name);
}

Expression* Parser::parse_number() {
  const Lexeme& token = take();
  Expression* number = make(token.kind == LexemeKind::Float ? Form::Float : Form::Integer);
  try {
    if (token.kind == LexemeKind::Float) number->real = read_float(token.text).value();
    if (token.kind == LexemeKind::Integer) number->integer = read_integer(token.text, 0).value();
  } catch (const Error& error) {
    fail_with_syntax(token.line, error.what());
  }
  return number;
}

Expression* Parser::parse_collection(Form form, std::string_view closer) {
  Expression* collection = make(form);
  while (!accept(closer)) {
    collection->operands.push_back(parse_expression());
    if (form == Form::Dict) {
      expect(":");
      collection->operands.push_back(parse_expression());
    }
    if (!at(closer)) expect(",");
  }
  return collection;
}

Expression* Parser::parse_postfix(Expression* subject) {
  while (true) {
    if (accept(".")) {
      subject = peek().kind == LexemeKind::Integer ? make(Form::Item, {subject, parse_number()})
                                                   : make_named(Form::Attribute, expect_name(), {subject});
    } else if (accept("[")) {
      subject = parse_subscript(subject);
      expect("]");
    } else if (at("(")) {
      subject = parse_arguments(make(Form::Call, {subject}));
    } else {
      return subject;
    }
  }
}

Expression* Parser::parse_subscript(Expression* subject) {
  const DepthGuard guard(*this);
  const auto bound = [this] { return at(":") || at("]") ? make(Form::None) : parse_expression(); };
  Expression* start = at(":") ? bound() : parse_tuple(&Parser::parse_expression);
  if (!accept(":")) return make(Form::Item, {subject, start});
  Expression* stop = bound();
  return make(Form::Slice, {subject, start, stop, accept(":") ? bound() : make(Form::None)});
}

Expression* Parser::parse_suffixes(Expression* subject) {
  while (true) {
    if (accept("|")) {
      subject = parse_filter(subject);
    } else if (accept("is")) {
      subject = accept("not") ? make(Form::Not, {parse_test(subject)}) : parse_test(subject);
    } else if (at("(")) {
      subject = parse_arguments(make(Form::Call, {subject}));
    } else {
      return subject;
    }
  }
}

Expression* Parser::parse_filter(Expression* subject) {
  Expression* filter = make_named(Form::Filter, expect_name(), {subject});
  return at("(") ? parse_arguments(filter) : filter;
}

Expression* Parser::parse_test(Expression* subject) {
  Expression* test = make_named(Form::Test, expect_name(), {subject});
  if (at("(")) return parse_arguments(test);
  const LexemeKind next = peek().kind;
  const bool literal = next == LexemeKind::String || next == LexemeKind::Integer || next == LexemeKind::Float;
  if (literal || at("[") || at("{") || (next == LexemeKind::Name && !at("else") && !at("or") && !at("and"))) {
    if (at("is")) fail_with_syntax(peek().line, "tests cannot be chained; put the first in parentheses");
    test->operands.push_back(parse_postfix(parse_primary()));
  }
  return test;
}

Expression* Parser::parse_arguments(Expression* call) {
  const DepthGuard guard(*this);
  expect("(");
  bool positional_allowed = true;
  while (!accept(")")) {
    Expression* argument = nullptr;
    if (at("*") || at("**")) {
      argument = make(take().text == "*" ? Form::Spread : Form::SpreadNamed);
    } else if (peek().kind == LexemeKind::Name && at("=", 1)) {
      argument = make_named(Form::Keyword, take().text);
      take();
    } else if (!positional_allowed) {
      unexpected("a named argument");
    }
    if (argument != nullptr) argument->operands.push_back(parse_expression());
    positional_allowed = argument == nullptr;
    call->operands.push_back(argument != nullptr ? argument : parse_expression());
    if (!at(")")) expect(",");
  }
  return call;
}

Expression* Parser::parse_target() {
  if (!accept("(")) return parse_variable();
  const DepthGuard guard(*this);
  Expression* inner = parse_tuple(&Parser::parse_target);
  expect(")");
  return inner;
}

Expression* Parser::parse_variable() {
  for (const std::string_view constant : {"none", "None", "true", "True", "false", "False"}) {
    if (at(constant)) unexpected("a variable");
  }
  return make_named(Form::Name, expect_name());
}

}  // namespace tandem::jinja

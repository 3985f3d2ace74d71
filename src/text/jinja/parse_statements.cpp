#include <algorithm>

#include "base/text.h"
#include "text/jinja/parser.h"

namespace tandem::jinja {

Statement* Parser::make_statement(Statement::Form form) {
  return &syntax_.statements.emplace_back(Statement{.form = form, .line = peek().line});
}

Body Parser::parse_statements(std::initializer_list<std::string_view> ends) {
  const DepthGuard guard(*this);
  const size_t first_line = peek().line;
  Body body;
  while (peek().kind != LexemeKind::End) {
    const Lexeme& token = take();
    if (token.kind == LexemeKind::TagBegin) {
      if (std::ranges::any_of(ends, [this](std::string_view end) { return at(end); })) return body;
      body.push_back(parse_tag());
      expect(LexemeKind::TagEnd, "'%}'");
      continue;
    }
    Statement* output = body.emplace_back(make_statement(Statement::Form::Output));
    if (token.kind == LexemeKind::Text) {
      output->value = make_named(Form::String, token.text);
    } else {
      output->value = parse_tuple(&Parser::parse_expression);
      expect(LexemeKind::OutputEnd, "'}}'");
    }
  }
  if (ends.size() > 0) unexpected(fmt::format("'{}' for the block from line {}", *std::rbegin(ends), first_line));
  return body;
}

Body Parser::parse_body(std::initializer_list<std::string_view> ends) {
  accept(":");
  expect(LexemeKind::TagEnd, "'%}'");
  return parse_statements(ends);
}

Body Parser::parse_body_through(std::string_view end) {
  Body body = parse_body({end});
  take();
  return body;
}

Statement* Parser::parse_tag() {
  const Lexeme& tag = expect(LexemeKind::Name, "the name of a tag");
  if (tag.text == "if") return parse_if();
  if (tag.text == "for") return parse_for();
  if (tag.text == "set") return parse_set();
  if (tag.text == "filter") return parse_capture(nullptr, true, "endfilter");
  if (tag.text == "with") return parse_with();
  if (tag.text == "generation") return parse_generation();
  if (tag.text == "macro") return parse_macro();
  if (tag.text == "call") return parse_call();
  if (tag.text == "break" || tag.text == "continue") {
    if (!in_loop_) fail_with_syntax(tag.line, quote(tag.text) + " is outside a loop");
    return make_statement(tag.text == "break" ? Statement::Form::Break : Statement::Form::Continue);
  }
  const bool misplaced = tag.text.starts_with("end") || tag.text == "else" || tag.text == "elif";
  fail_with_syntax(tag.line, fmt::format("the tag {} {}", quote(tag.text),
                                         misplaced ? "does not match the open block" : "is not supported"));
}

Statement* Parser::parse_if() {
  Statement* choice = make_statement(Statement::Form::If);
  do {
    Expression* condition = parse_tuple(&Parser::parse_disjunction);
    choice->branches.push_back({condition, parse_body({"elif", "else", "endif"})});
  } while (accept("elif"));
  if (take().text == "else") choice->branches.push_back({nullptr, parse_body_through("endif")});
  return choice;
}

Expression* Parser::if_mentioned(const std::string& name, size_t start) {
  return mentions_[name] > start ? make_named(Form::Name, name) : nullptr;
}

Statement* Parser::parse_for() {
  Statement* loop = make_statement(Statement::Form::For);
  loop->target = parse_tuple(&Parser::parse_target);
  expect("in");
  loop->value = parse_tuple(&Parser::parse_disjunction);
  if (accept("if")) loop->condition = parse_expression();
  loop->recursive = accept("recursive");
  const size_t start = position_;
  const bool was_in_loop = std::exchange(in_loop_, true);
  loop->body = parse_body({"else", "endfor"});
  loop->loop = if_mentioned("loop", start);
  in_loop_ = was_in_loop && !loop->recursive;
  if (take().text == "else") loop->otherwise = parse_body_through("endfor");
  in_loop_ = was_in_loop;
  return loop;
}

Statement* Parser::parse_set() {
  Expression* target = parse_tuple(&Parser::parse_set_target);
  if (!accept("=")) return parse_capture(target, false, "endset");
  Statement* set = make_statement(Statement::Form::Set);
  set->target = target;
  set->value = parse_tuple(&Parser::parse_expression);
  return set;
}

Expression* Parser::parse_set_target() {
  Expression* target = parse_target();
  return target->form == Form::Name && accept(".") ? make_named(Form::Attribute, expect_name(), {target}) : target;
}

Statement* Parser::parse_capture(Expression* target, bool starts_with_filter, std::string_view end) {
  Statement* capture = make_statement(Statement::Form::Capture);
  capture->target = target;
  capture->value = make(Form::Captured);
  if (starts_with_filter) capture->value = parse_filter(capture->value);
  while (accept("|")) capture->value = parse_filter(capture->value);
  capture->body = parse_body_through(end);
  return capture;
}

Statement* Parser::parse_with() {
  Statement* with = make_statement(Statement::Form::With);
  while (peek().kind != LexemeKind::TagEnd) {
    if (!with->parameters.empty()) expect(",");
    Expression* target = parse_tuple(&Parser::parse_target);
    expect("=");
    with->parameters.push_back({target, parse_expression()});
  }
  with->body = parse_body_through("endwith");
  return with;
}

/// The generation tag marks text for training. In a prompt, its only effect is to open a scope.
Statement* Parser::parse_generation() {
  Statement* block = make_statement(Statement::Form::With);
  const bool was_in_loop = std::exchange(in_loop_, false);
  block->body = parse_body_through("endgeneration");
  in_loop_ = was_in_loop;
  return block;
}

Statement* Parser::parse_macro() {
  Statement* macro = make_statement(Statement::Form::Macro);
  macro->target = parse_variable();
  parse_signature(*macro);
  parse_macro_body(*macro, "endmacro");
  return macro;
}

Statement* Parser::parse_call() {
  Statement* block = make_statement(Statement::Form::Call);
  if (at("(")) parse_signature(*block);
  block->value = parse_expression();
  if (block->value->form != Form::Call) fail_with_syntax(block->line, "the tag 'call' needs a call");
  parse_macro_body(*block, "endcall");
  return block;
}

void Parser::parse_signature(Statement& macro) {
  expect("(");
  while (!accept(")")) {
    if (!macro.parameters.empty()) expect(",");
    Parameter parameter{parse_variable()};
    if (!macro.parameters.empty() && macro.parameters.back().value != nullptr && !at("=")) unexpected("a default");
    if (accept("=")) parameter.value = parse_expression();
    macro.parameters.push_back(parameter);
  }
}

void Parser::parse_macro_body(Statement& macro, std::string_view end) {
  const size_t start = position_;
  const bool was_in_loop = std::exchange(in_loop_, false);
  macro.body = parse_body_through(end);
  in_loop_ = was_in_loop;
  const auto implicit = [&](const std::string& name) {
    const bool declared = std::ranges::any_of(macro.parameters, [&](const Parameter& parameter) {
      return syntax_.strings[parameter.target->string] == name;
    });
    return declared ? nullptr : if_mentioned(name, start);
  };
  macro.caller = implicit("caller");
  macro.varargs = implicit("varargs");
  macro.kwargs = implicit("kwargs");
}

}  // namespace tandem::jinja

#include "text/jinja/interpreter.h"

#include "base/text.h"
#include "text/jinja/compare.h"
#include "text/jinja/loop.h"
#include "text/jinja/print.h"

namespace tandem::jinja {

Interpreter::Interpreter(const Syntax& syntax, Dict variables)
    : syntax_(syntax),
      variables_(std::move(variables)),
      strings_(syntax.strings.size()),
      globals_(syntax.strings.size()) {}

void Interpreter::render(TextBuilder& out) { run(syntax_.body, enter(syntax_.scope, {}), out); }

const Value& Interpreter::string(size_t number) {
  if (strings_[number].absent()) strings_[number] = Text::borrow(trusted(syntax_.strings[number]));
  return strings_[number];
}

const Value& Interpreter::global(size_t name) {
  Value& value = globals_[name];
  if (value.absent()) value = variables_.find(string(name));
  if (value.absent()) value = find_global(syntax_.strings[name]).or_else(Value::undefined(string(name)));
  return value;
}

Value& Interpreter::variable(const Handle& frame, Binding binding) {
  Frame* owner = &frame.as<Frame>();
  for (size_t i = 0; i < binding.outwards; ++i) owner = &owner->outer.as<Frame>();
  return owner->slots[binding.slot];
}

Handle Interpreter::enter(const Scope& scope, const Handle& outer) {
  Handle frame = Handle::make(Frame{outer, Vector<Value>(scope.size())});
  reset(scope, frame);
  return frame;
}

void Interpreter::reset(const Scope& scope, const Handle& frame) {
  Heap::step(scope.size());
  Vector<Value>& slots = frame.as<Frame>().slots;
  for (size_t i = 0; i < scope.size(); ++i) {
    switch (scope[i].start) {
      case Slot::Start::Unset: slots[i] = {}; break;
      case Slot::Start::Global: slots[i] = global(scope[i].name); break;
      case Slot::Start::Outer: slots[i] = variable(frame, scope[i].outer); break;
    }
  }
}

void Interpreter::assign(const Expression& target, Value value, const Handle& frame) {
  if (target.form == Expression::Form::Name) {
    variable(frame, target.binding) = std::move(value);
  } else if (target.form == Expression::Form::Attribute) {
    const Value owner = evaluate(*target.operands[0], frame);
    if (!owner.is(Kind::Namespace)) owner.reject("a namespace to assign to");
    owner.as<Dict>().set(string(target.string), std::move(value));
  } else {
    const Nesting nesting;
    const Vector<Value> parts = unpack(value, target.operands.size());
    for (size_t i = 0; i < parts.size(); ++i) assign(*target.operands[i], parts[i], frame);
  }
}

Interpreter::Flow Interpreter::run(const Body& body, const Handle& frame, TextBuilder& out) {
  const Nesting nesting;
  for (const Statement* statement : body) {
    Heap::step();
    line_ = statement->line;
    if (const Flow flow = execute(*statement, frame, out); flow != Flow::Next) return flow;
  }
  return Flow::Next;
}

Interpreter::Flow Interpreter::execute(const Statement& statement, const Handle& frame, TextBuilder& out) {
  using enum Statement::Form;
  switch (statement.form) {
    case Output: out << to_text(evaluate(*statement.value, frame)); break;
    case If:
      for (const Branch& branch : statement.branches) {
        if (branch.condition == nullptr || evaluate(*branch.condition, frame).truthy()) {
          return run(branch.body, frame, out);
        }
      }
      break;
    case For: return run_loop(statement, evaluate(*statement.value, frame), 0, frame, out);
    case Break: return Flow::Break;
    case Continue: return Flow::Continue;
    case Set: assign(*statement.target, evaluate(*statement.value, frame), frame); break;
    case Capture: return run_capture(statement, frame, out);
    case With: return run_with(statement, frame, out);
    case Macro: assign(*statement.target, make_macro(statement, frame), frame); break;
    case Call: out << to_text(evaluate_call(*statement.value, frame, make_macro(statement, frame))); break;
  }
  return Flow::Next;
}

Interpreter::Flow Interpreter::run_capture(const Statement& capture, const Handle& frame, TextBuilder& out) {
  const Handle inner = enter(capture.scope, frame);
  TextBuilder text;
  if (const Flow flow = run(capture.body, inner, text); flow != Flow::Next) return flow;
  captured_ = text.text();
  Value result = evaluate(*capture.value, inner);
  if (capture.target != nullptr) {
    assign(*capture.target, std::move(result), frame);
  } else {
    out << result.text();
  }
  return Flow::Next;
}

Interpreter::Flow Interpreter::run_with(const Statement& with, const Handle& frame, TextBuilder& out) {
  const Handle inner = enter(with.scope, frame);
  for (const auto& [target, value] : with.parameters) assign(*target, evaluate(*value, frame), inner);
  return run(with.body, inner, out);
}

Value Interpreter::filtered(const Statement& loop, const Value& items, const Handle& frame) {
  if (loop.condition == nullptr) return items;
  return Value::generator([this, &loop, cursor = Cursor(items), inner = enter(loop.condition_scope, frame)]() mutable {
    for (const Value& item : cursor) {
      // Unpacking may use the item up, so the body gets the parts.
      Value kept = loop.target->form == Expression::Form::Tuple ? Value::tuple(collect(item)) : item;
      assign(*loop.target, kept, inner);
      if (evaluate(*loop.condition, inner).truthy()) return kept;
    }
    return Value();
  });
}

Interpreter::Flow Interpreter::run_loop(const Statement& loop, const Value& items, size_t depth, const Handle& frame,
                                        TextBuilder& out) {
  if (run_search(loop, items, frame, out)) return Flow::Next;
  Value again;
  if (loop.recursive) {
    again = Value::function([this, &loop, depth, frame](Arguments& arguments) -> Value {
      TextBuilder text;
      run_loop(loop, arguments.bind(1, "iterable")[0], depth + 1, frame, text);
      return text.text();
    });
  }
  const Value state(Kind::Loop, Handle::make(Loop(filtered(loop, items, frame), depth, again)));
  const Handle inner = enter(loop.scope, frame);
  // Jinja2 runs `else` unless some pass reached the end of the body.
  bool completed = false;
  for (Value item; item = state.as<Loop>().advance(), !item.absent(); reset(loop.scope, inner)) {
    if (loop.loop != nullptr) assign(*loop.loop, state, inner);
    assign(*loop.target, item, inner);
    const Flow flow = run(loop.body, inner, out);
    if (flow == Flow::Break) break;
    completed |= flow == Flow::Next;
  }
  return completed || loop.otherwise.empty() ? Flow::Next
                                             : run(loop.otherwise, enter(loop.otherwise_scope, frame), out);
}

Value Interpreter::make_macro(const Statement& macro, const Handle& frame) {
  return Value::function([this, &macro, frame](Arguments& arguments) -> Value {
    const Handle inner = enter(macro.scope, frame);
    bind_parameters(macro, arguments, inner);
    TextBuilder out;
    const size_t calling_line = line_;
    run(macro.body, inner, out);
    line_ = calling_line;
    return out.text();
  });
}

void Interpreter::bind_parameters(const Statement& macro, Arguments& arguments, const Handle& frame) {
  Vector<Value>& positional = arguments.positional;
  const size_t filled = std::min(positional.size(), macro.parameters.size());
  for (size_t i = 0; i < filled; ++i) assign(*macro.parameters[i].target, positional[i], frame);
  if (macro.varargs != nullptr) {
    positional.erase(positional.begin(), positional.begin() + static_cast<ptrdiff_t>(filled));
    assign(*macro.varargs, Value::tuple(positional), frame);
  } else if (positional.size() > filled) {
    fail("the macro takes at most {} arguments, not {}", filled, positional.size());
  }
  Dict unknown;
  for (const auto& [name, value] : arguments.named.entries()) {
    const Expression* target = macro.caller != nullptr && name.text().bytes() == "caller" ? macro.caller : nullptr;
    for (size_t i = filled; i < macro.parameters.size() && target == nullptr; ++i) {
      if (equal(string(macro.parameters[i].target->string), name)) target = macro.parameters[i].target;
    }
    if (target != nullptr) {
      assign(*target, value, frame);
    } else if (macro.kwargs != nullptr) {
      unknown.set(name, value);
    } else {
      fail("the macro takes no argument {}", quote(name.text().bytes()));
    }
  }
  if (macro.kwargs != nullptr) assign(*macro.kwargs, make_dict(std::move(unknown)), frame);
  Heap::step(macro.parameters.size());
  for (const auto& [target, fallback] : macro.parameters) {
    if (fallback != nullptr && variable(frame, target->binding).absent()) {
      assign(*target, evaluate(*fallback, frame), frame);
    }
  }
}

}  // namespace tandem::jinja

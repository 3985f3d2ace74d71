#include <unordered_map>

#include "text/jinja/lexer.h"
#include "text/jinja/syntax.h"

namespace tandem::jinja {
namespace {

using Form = Expression::Form;

/// Binds one scope, and when all its names are known, the scopes within.
class Binder {
 public:
  Binder(const Syntax& syntax, Scope& scope, const Binder* outer) : syntax_(syntax), scope_(scope), outer_(outer) {}

  void bind(const Body& body) {
    visit(body, false);
    for (Statement* statement : nested_) bind_inner(*statement);
  }

 private:
  std::optional<Binding> find(size_t name) const {
    size_t outwards = 0;
    for (const Binder* binder = this; binder != nullptr; binder = binder->outer_, ++outwards) {
      if (const auto found = binder->slots_.find(name); found != binder->slots_.end()) {
        return Binding{outwards, found->second};
      }
    }
    return std::nullopt;
  }

  Binding add(const Slot& slot) {
    const auto [entry, added] = slots_.try_emplace(slot.name, scope_.size());
    if (added) scope_.push_back(slot);
    return {0, entry->second};
  }

  void declare(Expression* target) {
    if (target == nullptr) return;
    if (target->form == Form::Name) target->binding = add({target->string});
    for (Expression* part : target->operands) declare(part);
  }

  void store(Expression* target, bool conditional) {
    if (target->form == Form::Attribute) return load(target, conditional);
    for (Expression* part : target->operands) store(part, conditional);
    if (target->form != Form::Name) return;
    const auto outer = find(target->string);
    const auto start = outer ? Slot::Start::Outer : conditional ? Slot::Start::Global : Slot::Start::Unset;
    target->binding = add({target->string, start, outer.value_or(Binding())});
  }

  /// A chain of filters or attributes is as deep as it is long, so this keeps its own stack.
  void load(Expression* root, bool conditional) {
    std::vector<std::pair<Expression*, bool>> pending;
    if (root != nullptr) pending.emplace_back(root, conditional);
    while (!pending.empty()) {
      const auto [expression, guarded] = pending.back();
      pending.pop_back();
      if (expression->form == Form::Name) {
        const auto known = find(expression->string);
        expression->binding = known ? *known : add({expression->string, Slot::Start::Global});
      } else if (expression->form == Form::Filter || expression->form == Form::Test) {
        find_builtin(*expression, guarded);
      }
      for (Expression* operand : expression->operands) {
        pending.emplace_back(operand, guarded || expression->form == Form::Conditional);
      }
    }
  }

  /// Under a condition, an unknown name is an error only when it is reached.
  void find_builtin(Expression& use, bool conditional) const {
    const std::string& name = syntax_.strings[use.string];
    use.builtin = use.form == Form::Filter ? find_filter(name) : find_test(name);
    if (use.builtin == nullptr && !conditional) {
      fail_with_syntax(use.line, no_such(use.form == Form::Filter ? "filter" : "test", name));
    }
  }

  void visit(const Body& body, bool conditional) {
    for (Statement* statement : body) {
      const auto form = statement->form;
      for (const Branch& branch : statement->branches) {
        load(branch.condition, true);
        visit(branch.body, true);
      }
      if (form != Statement::Form::Capture) load(statement->value, conditional);
      if (form == Statement::Form::With) {
        for (const Parameter& parameter : statement->parameters) load(parameter.value, conditional);
      }
      if (statement->target != nullptr && form != Statement::Form::For) store(statement->target, conditional);
      if (has_scope(form)) nested_.push_back(statement);
    }
  }

  static bool has_scope(Statement::Form form) {
    using enum Statement::Form;
    return form == For || form == Capture || form == With || form == Macro || form == Call;
  }

  void bind_inner(Statement& statement) const {
    Binder inner(syntax_, statement.scope, this);
    if (statement.form == Statement::Form::For) {
      // The targets come first in both scopes, so one binding serves for each.
      Binder condition(syntax_, statement.condition_scope, this);
      condition.declare(statement.target);
      condition.load(statement.condition, false);
      inner.declare(statement.target);
      Binder(syntax_, statement.otherwise_scope, this).bind(statement.otherwise);
    }
    for (const Parameter& parameter : statement.parameters) inner.declare(parameter.target);
    for (Expression* name : {statement.loop, statement.caller, statement.varargs, statement.kwargs})
      inner.declare(name);
    if (statement.form != Statement::Form::With) {
      for (const Parameter& parameter : statement.parameters) inner.load(parameter.value, false);
    }
    inner.bind(statement.body);
    if (statement.form == Statement::Form::Capture) inner.load(statement.value, false);
  }

  const Syntax& syntax_;
  Scope& scope_;
  const Binder* outer_;
  std::unordered_map<size_t, size_t> slots_;
  std::vector<Statement*> nested_;
};

}  // namespace

void bind_names(Syntax& syntax) { Binder(syntax, syntax.scope, nullptr).bind(syntax.body); }

}  // namespace tandem::jinja

#pragma once

#include <cstddef>
#include <cstdint>
#include <deque>
#include <string>
#include <vector>

#include "text/jinja/builtins.h"
#include "text/jinja/operator.h"

namespace tandem::jinja {

/// The address of a variable: a slot in the scope that is `outwards` levels out.
struct Binding {
  size_t outwards = 0;
  size_t slot = 0;
};

struct Slot {
  /// The slot's value on entering its scope.
  enum class Start { Unset, Global, Outer };

  size_t name = 0;
  Start start = Start::Unset;
  Binding outer;
};

using Scope = std::vector<Slot>;

/// A node of an expression. The comment beside a form lists its operands.
struct Expression {
  enum class Form {
    None,
    Bool,
    Integer,
    Float,
    String,
    Name,
    List,
    Tuple,
    Dict,         ///< Keys and values alternate.
    Attribute,    ///< object
    Item,         ///< object, key
    Slice,        ///< object, start, stop, step
    Call,         ///< callee, arguments...
    Filter,       ///< subject, arguments...
    Test,         ///< subject, arguments...
    Keyword,      ///< The argument `name=value`.
    Spread,       ///< The argument `*values`.
    SpreadNamed,  ///< The argument `**values`.
    Not,
    Minus,
    Plus,
    Chain,        ///< Operators of one precedence, each between two operands.
    Conditional,  ///< value, condition, and perhaps another value
    Captured,     ///< The text of the block that a filter applies to.
  };

  Form form = Form::None;
  size_t line = 0;
  std::vector<Expression*> operands;
  std::vector<Operator> operators;
  size_t string = 0;  ///< A name or a literal, in Syntax::strings.
  int64_t integer = 0;
  double real = 0;
  Binding binding;
  Builtin builtin = nullptr;
};

struct Statement;
using Body = std::vector<Statement*>;

struct Branch {
  Expression* condition = nullptr;  ///< Null for `else`.
  Body body;
};

struct Parameter {
  Expression* target = nullptr;
  Expression* value = nullptr;  ///< A macro's default, or null.
};

/// A node of a template's body. The comment beside a form lists the fields that it uses.
struct Statement {
  enum class Form {
    Output,  ///< value
    If,      ///< branches
    For,     ///< target, value, condition, body, otherwise
    Break,
    Continue,
    Set,      ///< target, value
    Capture,  ///< body, then `value` of its text: into `target`, or with none, to the output
    With,     ///< parameters, body
    Macro,    ///< target, parameters, body
    Call,     ///< value; parameters and body of `caller`
  };

  Form form = Form::Output;
  size_t line = 0;
  Expression* target = nullptr;
  Expression* value = nullptr;
  Expression* condition = nullptr;
  std::vector<Branch> branches;
  std::vector<Parameter> parameters;
  Body body;
  Body otherwise;
  Scope scope;
  Scope condition_scope;
  Scope otherwise_scope;
  bool recursive = false;
  /// The variables that the statement sets for its body, or null where the body does not mention them.
  Expression* loop = nullptr;
  Expression* caller = nullptr;
  Expression* varargs = nullptr;
  Expression* kwargs = nullptr;
};

/// A parsed template. Nodes point to one another and are owned side by side, so destruction does not recurse.
struct Syntax {
  Body body;
  Scope scope;
  std::vector<std::string> strings;
  std::deque<Expression> expressions;
  std::deque<Statement> statements;
};

/// Gives every variable its slot, and every filter and test its function.
///
/// Jinja2's scopes are static. Loops, macros and blocks have one each, and `if` has none. Assigning to a variable of
/// an outer scope makes a copy. A name that no scope has mentioned before is one of the template's arguments, unless
/// its first mention is an unconditional assignment: then it is undefined up to there, also for the scopes within.
void bind_names(Syntax& syntax);

}  // namespace tandem::jinja

#include "text/jinja/arithmetic.h"
#include "text/jinja/builtins.h"
#include "text/jinja/compare.h"
#include "text/jinja/print.h"
#include "text/jinja/string_operations.h"

namespace tandem::jinja {
namespace {

template <bool (*kTest)(const Value&)>
Value unary(const Value& self, Arguments& arguments) {
  arguments.expect_none();
  return kTest(self);
}

template <Kind... kKinds>
bool is_kind(const Value& value) {
  return (value.is(kKinds) || ...);
}

template <bool kTruth>
bool is_bool(const Value& value) {
  return value.is(Kind::Bool) && value.truthy() == kTruth;
}

template <int kRemainder>
bool has_parity(const Value& value) {
  return equal(calculate(Operator::Modulo, value, 2), kRemainder);
}

template <Builtin (*kFind)(std::string_view)>
bool names_builtin(const Value& value) {
  return value.is(Kind::String) && kFind(value.text().bytes()) != nullptr;
}

bool is_defined(const Value& value) { return !value.is(Kind::Undefined); }
bool is_iterable(const Value& value) { return value.is_iterable(); }
bool is_escaped(const Value& value) { return value.is_markup(); }
bool is_lower_case(const Value& value) { return is_all_lower(to_text(value)); }
bool is_upper_case(const Value& value) { return is_all_upper(to_text(value)); }

template <Operator kOperator>
Value comparison(const Value& self, Arguments& arguments) {
  return compare(kOperator, self, arguments.bind(1, kOperator == Operator::In ? "seq" : "other")[0]);
}

Value same_as(const Value& self, Arguments& arguments) { return identical(self, arguments.bind(1, "other")[0]); }

Value divisible_by(const Value& self, Arguments& arguments) {
  return equal(calculate(Operator::Modulo, self, arguments.bind(1, "num")[0]), 0);
}

constexpr NamedBuiltin kTests[] = {
    {"defined", unary<is_defined>},
    {"undefined", unary<is_kind<Kind::Undefined>>},
    {"none", unary<is_kind<Kind::None>>},
    {"boolean", unary<is_kind<Kind::Bool>>},
    {"true", unary<is_bool<true>>},
    {"false", unary<is_bool<false>>},
    {"integer", unary<is_kind<Kind::Integer>>},
    {"float", unary<is_kind<Kind::Float>>},
    {"number", unary<is_kind<Kind::Bool, Kind::Integer, Kind::Float>>},
    {"string", unary<is_kind<Kind::String>>},
    {"mapping", unary<is_kind<Kind::Dict>>},
    {"sequence", unary<is_kind<Kind::Undefined, Kind::String, Kind::List, Kind::Tuple, Kind::Range, Kind::Dict>>},
    {"callable", unary<is_kind<Kind::Undefined, Kind::Function, Kind::Loop>>},
    {"iterable", unary<is_iterable>},
    {"escaped", unary<is_escaped>},
    {"lower", unary<is_lower_case>},
    {"upper", unary<is_upper_case>},
    {"odd", unary<has_parity<1>>},
    {"even", unary<has_parity<0>>},
    {"filter", unary<names_builtin<find_filter>>},
    {"test", unary<names_builtin<find_test>>},
    {"divisibleby", divisible_by},
    {"sameas", same_as},
    {"in", comparison<Operator::In>},
    {"==", comparison<Operator::Equal>},
    {"eq", comparison<Operator::Equal>},
    {"equalto", comparison<Operator::Equal>},
    {"!=", comparison<Operator::NotEqual>},
    {"ne", comparison<Operator::NotEqual>},
    {"<", comparison<Operator::Less>},
    {"lt", comparison<Operator::Less>},
    {"lessthan", comparison<Operator::Less>},
    {"<=", comparison<Operator::LessOrEqual>},
    {"le", comparison<Operator::LessOrEqual>},
    {">", comparison<Operator::Greater>},
    {"gt", comparison<Operator::Greater>},
    {"greaterthan", comparison<Operator::Greater>},
    {">=", comparison<Operator::GreaterOrEqual>},
    {"ge", comparison<Operator::GreaterOrEqual>},
};

}  // namespace

Builtin find_test(std::string_view name) { return find_in(kTests, name); }

}  // namespace tandem::jinja

#include "text/jinja/value.h"

#include "base/text.h"
#include "text/jinja/containers.h"
#include "text/jinja/loop.h"

namespace tandem::jinja {

Value Value::undefined(const Value& name) { return {Kind::Undefined, name.is(Kind::String) ? name.object_ : Handle()}; }

Value Value::sequence(Kind kind, Vector<Value> items) { return {kind, Handle::make(Sequence(std::move(items)))}; }

bool Value::has_length() const {
  return is(Kind::Undefined) || is(Kind::String) || has_sequence() || is(Kind::Dict) || is(Kind::Loop);
}

bool Value::truthy() const {
  if (kind_ <= Kind::None) return false;
  if (is_integral()) return integer_ != 0;
  if (is(Kind::Float)) return real_ != 0;
  if (is(Kind::String)) return !text().empty();
  return !has_length() || length() != 0;
}

int64_t Value::integer() const {
  if (!is_integral()) reject("an integer");
  if (huge_) fail_with_overflow();
  return integer_;
}

long double Value::exact() const {
  if (is(Kind::Float)) return real_;
  if (!is_integral()) reject("a number");
  return huge_ ? static_cast<long double>(static_cast<uint64_t>(integer_)) : static_cast<long double>(integer_);
}

const Text& Value::text() const {
  if (!is(Kind::String)) reject("a string");
  return as<Text>();
}

size_t Value::length() const {
  if (has_sequence()) return as<Sequence>().size();
  switch (kind_) {
    case Kind::Undefined: return 0;
    case Kind::String: return text().length();
    case Kind::Dict: return as<Dict>().entries().size();
    case Kind::Loop: return as<Loop>().length();
    default: reject("a value with a length");
  }
}

std::string_view Value::type_name() const {
  switch (kind_) {
    case Kind::Absent:
    case Kind::Undefined: return "Undefined";
    case Kind::None: return "NoneType";
    case Kind::Bool: return "bool";
    case Kind::Integer: return "int";
    case Kind::Float: return "float";
    case Kind::String: return "str";
    case Kind::List: return "list";
    case Kind::Tuple: return "tuple";
    case Kind::Range: return "range";
    case Kind::Keys: return "dict_keys";
    case Kind::Values: return "dict_values";
    case Kind::Items: return "dict_items";
    case Kind::Dict: return "dict";
    case Kind::Namespace: return "Namespace";
    case Kind::Generator: return "generator";
    case Kind::Function: return "function";
    case Kind::Loop: return "LoopContext";
  }
  return {};
}

void Value::reject(std::string_view wanted) const {
  require_defined();
  fail("expected {}, not {}", wanted, type_name());
}

void Value::require_defined() const {
  if (is(Kind::Undefined)) fail("{} is undefined", object_ ? quote(as<Text>().bytes()) : "a value");
}

void fail_with_overflow() { fail("integer overflow: the number needs more than 64 bits"); }

}  // namespace tandem::jinja

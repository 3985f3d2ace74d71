#pragma once

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <string_view>

#include "text/jinja/heap.h"
#include "text/jinja/text.h"

namespace tandem::jinja {

enum class Kind : uint8_t {
  Absent,  ///< No value: an omitted argument, an unset variable, the end of an iteration. Templates never see it.
  Undefined,
  None,
  Bool,
  Integer,
  Float,
  String,
  List,  ///< The kinds from here to Items hold a Sequence.
  Tuple,
  Range,
  Keys,
  Values,
  Items,
  Dict,
  Namespace,  ///< Holds a Dict, and is the only container that changes.
  Generator,
  Function,
  Loop,
};

class Value;
struct Arguments;

/// A lazy sequence. It returns Absent once it has run out, and on every later call.
using Generator = std::function<Value()>;
using Function = std::function<Value(Arguments&)>;

/// A Python object, as far as templates can tell.
class Value {
 public:
  Value() = default;
  template <std::same_as<bool> Bool>
  Value(Bool truth) : kind_(Kind::Bool), integer_(truth) {}
  Value(int64_t integer) : kind_(Kind::Integer), integer_(integer) {}
  Value(int integer) : Value(int64_t{integer}) {}
  Value(uint64_t integer) : kind_(Kind::Integer), huge_(integer > INT64_MAX), integer_(static_cast<int64_t>(integer)) {}
  Value(double real) : kind_(Kind::Float), real_(real) {}
  Value(Text text) : Value(Kind::String, Handle::make(std::move(text))) {}
  Value(Kind kind, Handle object) : kind_(kind), object_(std::move(object)) {}

  static Value none() { return {Kind::None, {}}; }
  /// Jinja2's Undefined. If `name` is a string, errors mention it.
  static Value undefined(const Value& name);
  static Value undefined() { return {Kind::Undefined, {}}; }
  static Value sequence(Kind kind, Vector<Value> items);
  static Value list(Vector<Value> items) { return sequence(Kind::List, std::move(items)); }
  static Value tuple(Vector<Value> items) { return sequence(Kind::Tuple, std::move(items)); }
  template <class Next>
  static Value generator(Next next) {
    return closure<Generator>(Kind::Generator, std::move(next));
  }
  template <class Body>
  static Value function(Body body) {
    return closure<Function>(Kind::Function, std::move(body));
  }

  Kind kind() const { return kind_; }
  bool is(Kind kind) const { return kind_ == kind; }
  bool absent() const { return is(Kind::Absent); }
  /// Whether an argument whose default is None was given another value.
  bool given() const { return !absent() && !is(Kind::None); }
  Value or_else(const Value& fallback) const { return absent() ? fallback : *this; }
  bool is_integral() const { return is(Kind::Bool) || is(Kind::Integer); }
  bool is_number() const { return is_integral() || is(Kind::Float); }
  bool has_sequence() const { return kind_ >= Kind::List && kind_ <= Kind::Items; }
  bool is_indexable_sequence() const { return kind_ >= Kind::List && kind_ <= Kind::Range; }
  bool is_markup() const { return is(Kind::String) && text().markup(); }
  bool is_iterable() const { return has_length() || is(Kind::Generator); }
  bool has_length() const;
  bool truthy() const;

  /// The typed getters throw an Error for a value of another type.
  int64_t integer() const;
  double real() const { return static_cast<double>(exact()); }
  /// The number in a type that holds every integer and float without rounding.
  long double exact() const;
  const Text& text() const;
  size_t length() const;

  /// The unchecked contents. `T` must be the type that the kind holds.
  template <class T>
  T& as() const {
    return object_.as<T>();
  }
  const Handle& object() const { return object_; }

  /// Python's name for the type.
  std::string_view type_name() const;
  /// Fails with "expected WANTED, not TYPE", or by naming what is undefined.
  [[noreturn]] void reject(std::string_view wanted) const;
  void require_defined() const;

 private:
  template <class Erased, class Body>
  static Value closure(Kind kind, Body body) {
    return {kind, Handle::make(Erased(std::move(body)), sizeof(Body))};
  }

  Kind kind_ = Kind::Absent;
  /// JSON may hold integers from 2^63 to 2^64. They print and compare, and overflow in arithmetic.
  bool huge_ = false;
  union {
    int64_t integer_ = 0;
    double real_;
  };
  Handle object_;
};

[[noreturn]] void fail_with_overflow();

}  // namespace tandem::jinja

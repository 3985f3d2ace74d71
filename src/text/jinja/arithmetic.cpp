#include "text/jinja/arithmetic.h"

#include <cmath>

#include "text/jinja/containers.h"
#include "text/jinja/format.h"
#include "text/jinja/print.h"

namespace tandem::jinja {
namespace {

int64_t difference_of(int64_t left, int64_t right) {
  int64_t difference = 0;
  if (__builtin_sub_overflow(left, right, &difference)) fail_with_overflow();
  return difference;
}

int64_t power_of(int64_t base, int64_t exponent) {
  int64_t result = 1;
  for (; exponent > 0; exponent /= 2) {
    if (exponent % 2 != 0) result = product_of(result, base);
    if (exponent > 1) base = product_of(base, base);
  }
  return result;
}

int64_t on_integers(Operator op, int64_t left, int64_t right) {
  switch (op) {
    case Operator::Add: return sum_of(left, right);
    case Operator::Subtract: return difference_of(left, right);
    case Operator::Multiply: return product_of(left, right);
    case Operator::Power: return power_of(left, right);
    default: break;
  }
  if (right == -1) return op == Operator::Modulo ? 0 : difference_of(0, left);
  // Python rounds the quotient down, where C++ rounds it towards zero.
  const bool adjust = left % right != 0 && (left < 0) != (right < 0);
  return op == Operator::Modulo ? left % right + (adjust ? right : 0) : left / right - (adjust ? 1 : 0);
}

double on_floats(Operator op, double left, double right) {
  switch (op) {
    case Operator::Add: return left + right;
    case Operator::Subtract: return left - right;
    case Operator::Multiply: return left * right;
    case Operator::Divide: return left / right;
    case Operator::Power: {
      const double power = std::pow(left, right);
      if (!std::isfinite(power) && std::isfinite(left) && std::isfinite(right)) fail("the power is out of range");
      return power;
    }
    default: break;
  }
  const double remainder = std::fmod(left, right);
  const bool adjust = remainder != 0 && (remainder < 0) != (right < 0);
  if (op == Operator::Modulo) return adjust ? remainder + right : std::copysign(remainder, right);
  const double quotient = std::round((left - remainder) / right) - (adjust ? 1 : 0);
  return quotient != 0 ? quotient : std::copysign(0.0, left / right);
}

Value on_numbers(Operator op, const Value& left, const Value& right) {
  const bool divides = op == Operator::Divide || op == Operator::FloorDivide || op == Operator::Modulo;
  if (divides && !right.truthy()) fail("division by zero");
  const bool fractional = op == Operator::Divide || (op == Operator::Power && right.real() < 0);
  if (left.is_integral() && right.is_integral() && !fractional) return on_integers(op, left.integer(), right.integer());
  return on_floats(op, left.real(), right.real());
}

bool is_list_or_tuple(const Value& value) { return value.is(Kind::List) || value.is(Kind::Tuple); }

Value repeat(const Value& value, int64_t count) {
  if (value.is(Kind::String)) {
    TextBuilder out;
    out.repeat(value.text().piece(), count);
    return out.text(value.is_markup());
  }
  if (!is_list_or_tuple(value)) value.reject("something to multiply");
  Vector<Value> items;
  if (count > 0 && value.length() > 0) {
    Heap::require(count, value.length() * sizeof(Value));
    for (int64_t i = 0; i < count; ++i) {
      for (const Value& item : Cursor(value)) items.push_back(item);
    }
  }
  return Value::sequence(value.kind(), std::move(items));
}

}  // namespace

Value calculate(Operator op, const Value& left, const Value& right) {
  if (op == Operator::Concatenate) return to_text(left) + to_text(right);
  if (left.is_number() && right.is_number()) return on_numbers(op, left, right);
  if (op == Operator::Add && left.kind() == right.kind()) {
    if (left.is_markup() || right.is_markup()) return (escape(left.text()) + escape(right.text())).with_markup(true);
    if (left.is(Kind::String)) return left.text() + right.text();
    if (is_list_or_tuple(left)) return {left.kind(), Handle::make(left.as<Sequence>() + right.as<Sequence>())};
  }
  if (op == Operator::Modulo && left.is(Kind::String)) return format_with_percent(left.text(), right);
  if (op == Operator::Multiply && right.is_integral()) return repeat(left, right.integer());
  if (op == Operator::Multiply && left.is_integral()) return repeat(right, left.integer());
  left.require_defined();
  right.require_defined();
  fail("cannot {} {} and {}", op == Operator::Add ? "add" : "do arithmetic on", left.type_name(), right.type_name());
}

Value negate(const Value& number) {
  return number.is_integral() ? Value(difference_of(0, number.integer())) : Value(-number.real());
}

int64_t sum_of(int64_t left, int64_t right) {
  int64_t sum = 0;
  if (__builtin_add_overflow(left, right, &sum)) fail_with_overflow();
  return sum;
}

int64_t product_of(int64_t left, int64_t right) {
  int64_t product = 0;
  if (__builtin_mul_overflow(left, right, &product)) fail_with_overflow();
  return product;
}

int64_t whole_part(double real) {
  if (!(real >= -0x1p63 && real < 0x1p63)) fail_with_overflow();
  return static_cast<int64_t>(real);
}

}  // namespace tandem::jinja

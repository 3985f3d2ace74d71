#include "text/grammar/number_rule.h"

#include <algorithm>
#include <charconv>
#include <cmath>

#include "base/error.h"
#include "text/grammar/combinators.h"

namespace tandem::grammar {
namespace {

// The most digits that a generated number has, unless a bound has more.
constexpr size_t kIntegerDigits = 20;
constexpr size_t kFractionDigits = 24;

/// With a mantissa no wider than this, an exponent of two digits can neither overflow a double nor reach zero.
constexpr size_t kScalableWidth = 200;

// A position's `count` is its side, and `index` the column of its next digit. Its step is one of these, with flags.
enum NumberStep : uint32_t { NumberStart, FirstDigit, AfterDigit, AfterPoint, ExponentSign, Exponent, ExponentRest };
constexpr uint32_t kAtLeast = 0x100;  ///< The digits so far are those of the least magnitude.
constexpr uint32_t kAtMost = 0x200;
constexpr uint32_t kFlags = kAtLeast | kAtMost;

struct Decimal {
  std::string integer, fraction;

  std::string padded(size_t integer_digits, size_t fraction_digits) const {
    return std::string(integer_digits - integer.size(), '0') + integer + fraction +
           std::string(fraction_digits - fraction.size(), '0');
  }
};

/// An integer is exact. A fraction gets the shortest digits that read back as the same double.
Decimal to_decimal(Number magnitude) {
  char buffer[400];
  const auto written =
      magnitude == std::floor(magnitude)
          ? std::to_chars(buffer, std::end(buffer), std::fabs(magnitude), std::chars_format::fixed, 0)
          : std::to_chars(buffer, std::end(buffer), static_cast<double>(magnitude), std::chars_format::fixed);
  TANDEM_CHECK(written.ec == std::errc());
  char* point = std::find(buffer, written.ptr, '.');
  return {{buffer, point}, {std::min(point + 1, written.ptr), written.ptr}};
}

/// The least value that a lower bound allows, to the precision with which a client will read it.
Number least_allowed(Bound lower, bool integers_only) {
  const Number nearest = integers_only ? std::ceil(lower.value) : lower.value;
  if (!lower.exclusive || nearest > lower.value) return nearest;
  if (integers_only && nearest + 1 > nearest && std::fabs(nearest) < 0x1p64L) return nearest + 1;
  return std::nextafter(static_cast<double>(nearest), std::numeric_limits<double>::infinity());
}

Bound negated(Bound bound) { return {-bound.value, bound.exclusive}; }

}  // namespace

void Interval::raise(Bound bound) {
  if (bound.value > lower.value || (bound.value == lower.value && bound.exclusive)) lower = bound;
}

void Interval::cap(Bound bound) {
  if (bound.value < upper.value || (bound.value == upper.value && bound.exclusive)) upper = bound;
}

bool Interval::contains(Number value) const {
  return (lower.exclusive ? value > lower.value : value >= lower.value) &&
         (upper.exclusive ? value < upper.value : value <= upper.value);
}

bool Interval::empty() const { return lower.value >= upper.value && !contains(lower.value); }

NumberRule::NumberRule(const Interval& interval, bool integers_only) {
  add_side(false, interval.lower, interval.upper, integers_only);
  if (least_allowed(interval.lower, integers_only) < 0) {
    add_side(true, negated(interval.upper), negated(interval.lower), integers_only);
  }
}

void NumberRule::add_side(bool negative, Bound lower, Bound upper, bool integers_only) {
  const Number least = std::max<Number>(least_allowed(lower, integers_only), 0);
  const Number most =
      std::min<Number>(-least_allowed(negated(upper), integers_only), std::numeric_limits<double>::max());
  if (least > most) return;

  // The double after zero has hundreds of digits, so a one in the last decimal place stands for it.
  const bool above_zero = !integers_only && lower.value == 0 && lower.exclusive;
  const Decimal low = to_decimal(above_zero ? 0 : least);
  const bool open = std::isinf(upper.value) && low.integer.size() < kScalableWidth;
  const Decimal high =
      open ? Decimal{std::string(std::max(kIntegerDigits, low.integer.size() + 1), '9')} : to_decimal(most);
  const size_t fraction = integers_only ? 0 : std::max({kFractionDigits, low.fraction.size(), high.fraction.size()});

  Side side{negative, low.padded(high.integer.size(), fraction), high.padded(high.integer.size(), fraction),
            static_cast<uint32_t>(high.integer.size())};
  if (above_zero) side.least.back() = '1';
  side.may_shrink = !integers_only && lower.value <= 0 && fraction <= kScalableWidth;
  side.may_grow = !integers_only && open;
  sides_.push_back(std::move(side));
}

void NumberRule::expand(const Position& position, Moves& moves) const {
  const Side& side = sides_[position.count];
  switch (position.step & ~kFlags) {
    case NumberStart:
      for (uint64_t i = 0; i < sides_.size(); ++i) {
        sides_[i].negative ? moves.read(only('-'), {this, FirstDigit, 0, i}) : first_digit(i, moves);
      }
      return;
    case FirstDigit: return first_digit(position.count, moves);
    case AfterDigit: return after_digit(position, moves);
    case AfterPoint: return digit(position, '0', moves);
    case ExponentSign:
      if (side.may_shrink) moves.read(only('-'), {this, Exponent});
      if (side.may_grow) moves.read(only('+'), {this, Exponent});
      if (side.may_grow) moves.jump({this, Exponent});
      return;
    case Exponent: return moves.read({'0', '9'}, {this, ExponentRest});
    default: moves.read({'0', '9'}, finished()); return moves.finish();
  }
}

/// Guesses how many digits come before the point. The positions that this skips hold zeros.
void NumberRule::first_digit(uint64_t side, Moves& moves) const {
  const Side& digits = sides_[side];
  for (uint32_t column = 0; column < digits.integer_digits; ++column) {
    const uint32_t flags = column == 0 ? kFlags : kAtLeast;
    digit({this, flags, column, side}, column + 1 == digits.integer_digits ? '0' : '1', moves);
    if (digits.least[column] != '0') break;
  }
}

void NumberRule::digit(const Position& position, char lowest, Moves& moves) const {
  const Side& side = sides_[position.count];
  const char low = (position.step & kAtLeast) != 0 ? side.least[position.index] : '0';
  const char high = (position.step & kAtMost) != 0 ? side.most[position.index] : '9';
  const auto flags_after = [&](char c) {
    return position.step & ((c == low ? kAtLeast : 0) | (c == high ? kAtMost : 0));
  };
  for (char first = std::max(low, lowest); first <= high;) {
    char last = first;
    while (last < high && flags_after(static_cast<char>(last + 1)) == flags_after(first)) ++last;
    moves.read({static_cast<uint8_t>(first), static_cast<uint8_t>(last)},
               {this, AfterDigit | flags_after(first), position.index + 1, position.count});
    first = static_cast<char>(last + 1);
  }
}

void NumberRule::after_digit(const Position& position, Moves& moves) const {
  const Side& side = sides_[position.count];
  if (position.index < side.least.size()) {
    if (position.index == side.integer_digits) {
      moves.read(only('.'), {this, AfterPoint | (position.step & kFlags), position.index, position.count});
    } else {
      digit(position, '0', moves);
    }
  }
  const bool too_small =
      (position.step & kAtLeast) != 0 && side.least.find_first_not_of('0', position.index) != std::string::npos;
  if (position.index < side.integer_digits || too_small) return;
  moves.finish();
  if (!side.may_shrink && !side.may_grow) return;
  for (const char32_t e : {U'e', U'E'}) moves.read(only(e), {this, ExponentSign, 0, position.count});
}

}  // namespace tandem::grammar

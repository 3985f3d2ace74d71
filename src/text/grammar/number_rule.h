#pragma once

#include <limits>
#include <string>
#include <vector>

#include "text/grammar/rule.h"

namespace tandem::grammar {

/// A schema's numeric bound. It holds every double, and where it is wider than that, every 64-bit integer.
using Number = long double;

struct Bound {
  Number value = 0;
  bool exclusive = false;
};

struct Interval {
  Bound lower{-std::numeric_limits<Number>::infinity()};
  Bound upper{std::numeric_limits<Number>::infinity()};

  void raise(Bound bound);
  void cap(Bound bound);
  bool contains(Number value) const;
  bool empty() const;
};

/// A JSON number within an interval. It is compared with the bounds digit by digit.
class NumberRule final : public Rule {
 public:
  NumberRule(const Interval& interval, bool integers_only);

  /// True if no number lies in the interval, in which case the rule must not be used.
  bool empty() const { return sides_.empty(); }
  void expand(const Position& position, Moves& moves) const override;

 private:
  /// The allowed magnitudes of the positive or of the negative numbers.
  struct Side {
    bool negative = false;
    std::string least, most;  ///< Digits, without the point, padded to the same width.
    uint32_t integer_digits = 0;
    bool may_shrink = false;  ///< A negative exponent cannot leave the interval.
    bool may_grow = false;    ///< A positive exponent cannot leave the interval.
  };

  void add_side(bool negative, Bound lower, Bound upper, bool integers_only);
  void first_digit(uint64_t side, Moves& moves) const;
  void digit(const Position& position, char lowest, Moves& moves) const;
  void after_digit(const Position& position, Moves& moves) const;

  std::vector<Side> sides_;
};

}  // namespace tandem::grammar

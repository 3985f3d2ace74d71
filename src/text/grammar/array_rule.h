#pragma once

#include <vector>

#include "text/grammar/rule.h"

namespace tandem::grammar {

/// A JSON array with a rule for each element, and bounds on its length.
class ArrayRule final : public Rule {
 public:
  /// The last of `items` also serves for all later elements. `count` must exclude any item that is null.
  ArrayRule(std::vector<const Rule*> items, Count count) : items_(std::move(items)), count_(count) {}
  void expand(const Position& position, Moves& moves) const override;

 private:
  std::vector<const Rule*> items_;
  Count count_;
};

}  // namespace tandem::grammar

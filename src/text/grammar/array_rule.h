#pragma once

#include <vector>

#include "text/grammar/rule.h"

namespace tandem::grammar {

class ArrayRule final : public Rule {
 public:
  /// The last of `items` also serves for all later elements. `count` may not reach one that matches nothing.
  ArrayRule(std::vector<const Rule*> items, Count count) : items_(std::move(items)), count_(count) {}
  void expand(const Position& position, Moves& moves) const override;

 private:
  std::vector<const Rule*> items_;
  Count count_;
};

}  // namespace tandem::grammar

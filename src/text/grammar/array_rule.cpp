#include "text/grammar/array_rule.h"

#include <algorithm>

#include "text/grammar/combinators.h"
#include "text/grammar/text_rules.h"

namespace tandem::grammar {
namespace {

enum ArrayStep : uint32_t {
  ArrayStart,
  AfterBracket,
  FirstElement,
  AfterElementComma,
  Element,
  AfterElement,
  ElementSeparator
};

}  // namespace

// `count` is the number of elements so far, and `index` picks the rule for the next.
void ArrayRule::expand(const Position& position, Moves& moves) const {
  const auto at = [&](ArrayStep step) { return Position{this, step, position.index, position.count}; };
  switch (position.step) {
    case ArrayStart: return moves.read(only('['), at(AfterBracket));
    case AfterBracket: return moves.call(json_gap()->start(), at(FirstElement));
    case AfterElementComma: return moves.call(json_gap()->start(), at(Element));
    case AfterElement: return moves.call(json_gap()->start(), at(ElementSeparator));
    case Element: {
      const auto index = static_cast<uint32_t>(std::min<size_t>(position.index + 1, items_.size() - 1));
      return moves.call(items_[position.index]->start(), {this, AfterElement, index, count_.after(position.count)});
    }
    default:
      if (position.count >= count_.min) moves.read(only(']'), finished());
      if (position.count == count_.max) return;
      return position.step == FirstElement ? moves.jump(at(Element)) : moves.read(only(','), at(AfterElementComma));
  }
}

}  // namespace tandem::grammar

#include "text/grammar/combinators.h"

namespace tandem::grammar {

Place finished() {
  static const Literal nothing("");
  return nothing.start();
}

void Literal::expand(const Place& place, Moves& moves) const {
  std::string_view rest = std::string_view(text_).substr(place.count);
  if (rest.empty()) return moves.finish();
  const char32_t c = take_char(rest);
  moves.read(only(c), rest.empty() ? finished() : Place{.rule = this, .count = text_.size() - rest.size()});
}

void OneChar::expand(const Place& /*place*/, Moves& moves) const {
  for (const CharRange range : set_.ranges()) moves.read(range, finished());
}

void OneToken::expand(const Place& /*place*/, Moves& moves) const { moves.read_token(name_, finished()); }

void Sequence::expand(const Place& place, Moves& moves) const {
  if (parts_.empty()) return moves.finish();
  const Place part = parts_[place.step]->start();
  // A jump to the last part keeps the stack flat under right recursion.
  if (place.step + 1 == parts_.size()) return moves.jump(part);
  moves.call(part, {this, place.step + 1});
}

void Choice::expand(const Place& /*place*/, Moves& moves) const {
  for (const Rule* option : options_) moves.jump(option->start());
}

void Repeat::expand(const Place& place, Moves& moves) const {
  if (place.count >= count_.min) moves.finish();
  if (place.count < count_.max) moves.call_nonempty(body_->start(), {.rule = this, .count = count_.after(place.count)});
}

}  // namespace tandem::grammar

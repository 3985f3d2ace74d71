#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "text/grammar/budget.h"
#include "text/grammar/interner.h"
#include "text/grammar/rule.h"
#include "text/grammar/vocabulary.h"

namespace tandem::grammar {

using PlaceId = uint32_t;

/// The token that `name` means. It is an Error if `vocabulary` has none that could be produced.
Token resolve_token(const TokenName& name, const Vocabulary& vocabulary);

struct Move {
  enum Kind : uint32_t { Read, ReadAndRecall, ReadToken, ReadOtherToken, Call, CallNonempty, Jump, Finish };

  Kind kind = Finish;
  CharRange range;  ///< Characters, or a token id.
  PlaceId next = 0;
  PlaceId callee = 0;
};

/// Numbers the places that one matcher has met, and asks each for its moves once.
class PlaceTable final : private Moves {
 public:
  PlaceTable(const Vocabulary& vocabulary, Budget& budget) : vocabulary_(&vocabulary), budget_(&budget) {}

  PlaceId intern(const Place& place);
  Place operator[](PlaceId id) const;

  /// Valid until the next call.
  std::span<const Move> moves(PlaceId id);

  size_t bytes() const { return places_.bytes() + moves_.size() * sizeof(Move); }

 private:
  struct Extent {
    size_t first = 0;
    size_t count = 0;  ///< 0 until the place is expanded.
  };

  void read(CharRange range, const Place& next) override;
  void read_token(const TokenName& name, const Place& next) override;
  void read_and_recall(char c, const Place& next) override;
  void call(const Place& callee, const Place& next) override;
  void call_nonempty(const Place& callee, const Place& next) override;
  void jump(const Place& next) override;
  void finish() override;

  const Vocabulary* vocabulary_;
  Budget* budget_;
  Interner<char> places_;
  std::vector<Extent> extents_;
  std::vector<Move> moves_;
  std::string packed_;
};

}  // namespace tandem::grammar

#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "text/grammar/budget.h"
#include "text/grammar/interner.h"
#include "text/grammar/rule.h"
#include "text/grammar/vocabulary.h"

namespace tandem::grammar {

using PositionId = uint32_t;

/// The id of a GBNF token terminal. It is an Error if `vocabulary` has no such token that could be produced.
Token resolve_token(const TokenName& name, const Vocabulary& vocabulary);

struct Move {
  enum Kind : uint32_t { Read, ReadAndCapture, ReadToken, ReadOtherToken, Call, CallNonempty, Jump, Finish };

  Kind kind = Finish;
  CharRange range;  ///< Characters, or a token id.
  PositionId next = 0;
  PositionId callee = 0;
};

/// Gives ids to the rule positions that one matcher has met, and caches the moves of each.
class PositionTable final : private Moves {
 public:
  PositionTable(const Vocabulary& vocabulary, Budget& budget) : vocabulary_(&vocabulary), budget_(&budget) {}

  PositionId intern(const Position& position);
  Position operator[](PositionId id) const;

  /// The moves from a position. The span is valid until the next call.
  std::span<const Move> moves(PositionId id);

  size_t bytes() const { return positions_.bytes() + moves_.size() * sizeof(Move); }

 private:
  struct Extent {
    size_t first = 0;
    size_t count = 0;  ///< 0 until the position is expanded.
  };

  void read(CharRange range, const Position& next) override;
  void read_token(const TokenName& name, const Position& next) override;
  void read_and_capture(char c, const Position& next) override;
  void call(const Position& callee, const Position& next) override;
  void call_nonempty(const Position& callee, const Position& next) override;
  void jump(const Position& next) override;
  void finish() override;

  const Vocabulary* vocabulary_;
  Budget* budget_;
  Interner<char> positions_;
  std::vector<Extent> extents_;
  std::vector<Move> moves_;
  std::string packed_;
};

}  // namespace tandem::grammar

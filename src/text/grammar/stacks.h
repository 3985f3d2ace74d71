#pragma once

#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

#include "text/grammar/position_table.h"

namespace tandem::grammar {

/// An interned set of items, at any of which parsing may resume when a rule finishes.
using CallersId = uint32_t;
constexpr CallersId kNoCallers = 0;

/// The top of one or more parse stacks.
struct Item {
  PositionId position = 0;
  CallersId callers = kNoCallers;

  auto operator<=>(const Item&) const = default;
};

/// A character range or token that may be read next, and the item to which it leads.
struct Edge {
  /// After a lead byte, an edge awaits one to three continuation bytes, and its range holds just their bits.
  enum Kind : uint32_t { Char, Await1, Await2, Await3, Capture, OneToken, OtherToken, End };

  Kind kind = End;
  CharRange range;
  Item target;

  auto operator<=>(const Edge&) const = default;
};

/// All parse stacks, as one graph. Calls of the same rule at the same point share one set of callers, as in Earley's
/// parser, so ambiguity costs polynomial time. Equal sets are stored once, so a parser state that recurs has one id.
class Stacks {
 public:
  Stacks(const Vocabulary& vocabulary, Budget& budget);

  Item start(const Rule& root) { return {positions_.intern(root.start()), kNoCallers}; }

  /// Epsilon closure: appends the edges that `items` reach without reading.
  void close(std::span<const Item> items, std::vector<Edge>& edges);

  /// The target of a Capture edge, given the output that it ends.
  Item capture(Item item, std::string_view output);

  /// Copies what `edges` need from `source`, and renumbers them to match.
  void import(const Stacks& source, std::span<Edge> edges);

  size_t bytes() const { return positions_.bytes() + callers_.bytes(); }

 private:
  /// A call made within the current closure, which may yet gain callers.
  struct OpenCall {
    std::vector<Item> callers;
    std::vector<Item> callers_if_empty;
    bool finished = false;
    CallersId sealed = kNoCallers;
  };

  void visit(Item item);
  void call(const Move& move, CallersId callers);
  void finish(CallersId callers);
  CallersId seal(CallersId callers);

  Budget* budget_;
  PositionTable positions_;
  Interner<Item> callers_;

  // Scratch for one closure.
  Interner<Item> visited_;
  Interner<PositionId> callees_;
  std::vector<OpenCall> open_calls_;  ///< By number in `callees_`.
};

}  // namespace tandem::grammar

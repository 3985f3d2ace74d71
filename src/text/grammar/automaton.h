#pragma once

#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

#include "text/grammar/stacks.h"

namespace tandem::grammar {

/// A state of the automaton, which is an interned set of edges.
using StateId = uint32_t;
constexpr StateId kDead = 0;

/// A deterministic automaton over bytes, built lazily from the parse stacks as tokens are tried.
class Automaton {
 public:
  static constexpr StateId kUnknown = UINT32_MAX;

  Automaton(const Vocabulary& vocabulary, Budget& budget);

  StateId start(const Rule& root);

  /// The memoised result of step(), or kUnknown if step() must be called.
  StateId cached_step(StateId state, uint8_t byte) const { return transitions_[size_t{state} * 256 + byte]; }

  /// Reads the last byte of `output`, which is all the text so far.
  StateId step(StateId state, std::string_view output);

  /// Follows the edges of token terminals. An id outside the vocabulary stands for any token that none names.
  StateId step_token(StateId state, Token token);

  StateId unite(StateId a, StateId b);

  /// `state` with only its edges of one kind.
  StateId restricted(StateId state, Edge::Kind kind);

  /// A state's edges of one kind, sorted. The span is valid until the next step.
  std::span<const Edge> edges(StateId state, Edge::Kind kind) const;
  bool has(StateId state, Edge::Kind kind) const { return !edges(state, kind).empty(); }

  /// Copies one state of `source`, without its transitions.
  StateId import(const Automaton& source, StateId state);

  size_t bytes() const;

 private:
  /// Makes a state of `next_edges_`.
  StateId intern_edges();

  /// Makes a state of all that `next_items_` reach.
  StateId close_items();

  Budget* budget_;
  Stacks stacks_;
  Interner<Edge> states_;
  std::vector<StateId> transitions_;
  Interner<Item> closed_;
  std::vector<StateId> closures_;  ///< By number in `closed_`.

  std::vector<Item> next_items_;
  std::vector<Edge> next_edges_;
};

}  // namespace tandem::grammar

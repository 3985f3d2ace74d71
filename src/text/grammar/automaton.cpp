#include "text/grammar/automaton.h"

#include <optional>

namespace tandem::grammar {
namespace {

/// What one byte of UTF-8 says about the character that it is part of.
struct ByteMeaning {
  uint32_t rest;  ///< How many bytes follow.
  CharRange values;
};

CharRange block(uint32_t bits, uint32_t rest) { return {bits << (6 * rest), ((bits + 1) << (6 * rest)) - 1}; }

ByteMeaning lead_meaning(uint8_t byte) {
  if (byte < 0x80) return {0, only(byte)};
  // The bounds rule out overlong forms, surrogates, and values past the last character.
  if (byte < 0xE0) return {1, overlap(block(byte & 0x1F, 1), {0x80, 0x7FF})};
  const char32_t last = byte == 0xED ? kFirstSurrogate - 1 : 0xFFFF;
  if (byte < 0xF0) return {2, overlap(block(byte & 0x0F, 2), {0x800, last})};
  return {3, overlap(block(byte & 0x0F, 3), {kFirstAstral, kLastChar})};
}

std::optional<ByteMeaning> meaning_for(const Edge& edge, uint8_t byte) {
  const bool continuation = (byte & 0xC0) == 0x80;
  if (edge.kind == Edge::Char || edge.kind == Edge::Capture) {
    if (!continuation) return lead_meaning(byte);
  } else if (edge.kind <= Edge::Await3 && continuation) {
    const uint32_t rest = edge.kind - Edge::Await1;
    return ByteMeaning{rest, block(byte & 0x3F, rest)};
  }
  return std::nullopt;
}

}  // namespace

Automaton::Automaton(const Vocabulary& vocabulary, Budget& budget)
    : budget_(&budget), stacks_(vocabulary, budget), transitions_(256, kDead) {
  TANDEM_CHECK(states_.intern({}) == kDead);
}

StateId Automaton::start(const Rule& root) {
  next_items_ = {stacks_.start(root)};
  return close_items();
}

StateId Automaton::step(StateId state, std::string_view output) {
  const auto byte = static_cast<uint8_t>(output.back());
  if (const StateId cached = cached_step(state, byte); cached != kUnknown) return cached;

  next_items_.clear();
  next_edges_.clear();
  bool depends_on_output = false;
  budget_->spend(1 + states_[state].size() / 8);
  for (const Edge& edge : states_[state]) {
    const std::optional<ByteMeaning> meaning = meaning_for(edge, byte);
    if (!meaning) continue;
    const CharRange values = overlap(edge.range, meaning->values);
    if (values.empty()) continue;
    if (meaning->rest > 0) {
      // Dropping the bits already read lets all characters that a rule treats alike share their states.
      const char32_t low_bits = block(0, meaning->rest).last;
      const auto kind = static_cast<Edge::Kind>(Edge::Await1 + meaning->rest - 1);
      next_edges_.push_back({kind, {values.first & low_bits, values.last & low_bits}, edge.target});
    } else if (edge.kind == Edge::Capture) {
      depends_on_output = true;
      next_items_.push_back(stacks_.capture(edge.target, output));
    } else {
      next_items_.push_back(edge.target);
    }
  }
  const StateId next = next_items_.empty() ? intern_edges() : close_items();
  if (!depends_on_output) transitions_[size_t{state} * 256 + byte] = next;
  return next;
}

StateId Automaton::step_token(StateId state, Token token) {
  next_items_.clear();
  for (const Edge::Kind kind : {Edge::OneToken, Edge::OtherToken}) {
    for (const Edge& edge : edges(state, kind)) {
      budget_->spend(1);
      const bool named = edge.range.first == static_cast<char32_t>(token);
      if (named == (kind == Edge::OneToken)) next_items_.push_back(edge.target);
    }
  }
  return next_items_.empty() ? kDead : close_items();
}

StateId Automaton::unite(StateId a, StateId b) {
  if (a == kDead) return b;
  if (b == kDead) return a;
  next_edges_.assign(states_[a].begin(), states_[a].end());
  next_edges_.insert(next_edges_.end(), states_[b].begin(), states_[b].end());
  return intern_edges();
}

StateId Automaton::restricted(StateId state, Edge::Kind kind) {
  const std::span<const Edge> kept = edges(state, kind);
  next_edges_.assign(kept.begin(), kept.end());
  return intern_edges();
}

std::span<const Edge> Automaton::edges(StateId state, Edge::Kind kind) const {
  const std::span<const Edge> all = states_[state];
  const auto first = std::partition_point(all.begin(), all.end(), [&](const Edge& edge) { return edge.kind < kind; });
  return {first, std::partition_point(first, all.end(), [&](const Edge& edge) { return edge.kind == kind; })};
}

StateId Automaton::import(const Automaton& source, StateId state) {
  next_edges_.assign(source.states_[state].begin(), source.states_[state].end());
  stacks_.import(source.stacks_, next_edges_);
  return intern_edges();
}

size_t Automaton::bytes() const {
  return stacks_.bytes() + states_.bytes() + closed_.bytes() + transitions_.size() * sizeof(StateId);
}

StateId Automaton::intern_edges() {
  if (next_edges_.empty()) return kDead;
  sort_unique(next_edges_);
  budget_->spend(32 + next_edges_.size());
  const StateId state = states_.intern(next_edges_);
  transitions_.resize(size_t{states_.size()} * 256, kUnknown);
  return state;
}

StateId Automaton::close_items() {
  sort_unique(next_items_);
  budget_->spend(next_items_.size());
  const uint32_t number = closed_.intern(next_items_);
  closures_.resize(closed_.size(), kUnknown);
  if (closures_[number] == kUnknown) {
    next_edges_.clear();
    stacks_.close(next_items_, next_edges_);
    closures_[number] = intern_edges();
  }
  return closures_[number];
}

}  // namespace tandem::grammar

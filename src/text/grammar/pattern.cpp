#include "text/grammar/pattern.h"

#include <array>

#include "text/grammar/interner.h"
#include "text/grammar/regex_parser.h"

namespace tandem::grammar {
namespace {

void add_arc(Pattern::State& state, CharRange range, uint32_t target) {
  if (!state.arcs.empty() && state.arcs.back().target == target && state.arcs.back().range.last + 1 == range.first) {
    state.arcs.back().range.last = range.last;
  } else {
    state.arcs.push_back({range, target});
  }
}

/// Thompson's construction, and then the subset construction.
class RegexCompiler {
 public:
  RegexCompiler(std::string_view regex, Budget& budget) : budget_(budget), expressions_(parse_regex(regex, budget)) {}

  Pattern compile() {
    // A search may skip any text before the match, and takes any after it.
    add({Expression::Chars, &all_, {kMatched}});
    const uint32_t search = add({Expression::Choice});
    const uint32_t match = build(expressions_.back(), kMatched);
    const uint32_t skip = add({Expression::Chars, &all_, {search}});
    nodes_[search].next = {match, skip};
    visits_.resize(nodes_.size());

    // Only the first state is at the start of the text, so it is kept apart from the numbered subsets.
    Pattern pattern;
    pattern.states.push_back(state_for(reach({search}, true, false), true));
    for (uint32_t i = 0; i < subsets_.size(); ++i) {
      pattern.states.push_back(state_for({subsets_[i].begin(), subsets_[i].end()}, false));
    }
    return pattern;
  }

 private:
  static constexpr uint32_t kMatched = 0;

  struct Node {
    Expression::Kind kind;  ///< Chars, Choice or an anchor.
    const CharSet* chars = nullptr;
    std::vector<uint32_t> next;
  };

  uint32_t add(Node node) {
    budget_.spend(8);
    nodes_.push_back(std::move(node));
    return static_cast<uint32_t>(nodes_.size() - 1);
  }

  /// A node that matches `expression` and goes on to `next`.
  uint32_t build(const Expression& expression, uint32_t next) {
    budget_.spend(1);
    if (expression.kind == Expression::Repeat) return repeat(expressions_[expression.parts[0]], expression.count, next);
    if (expression.kind == Expression::Sequence) {
      for (size_t i = expression.parts.size(); i-- > 0;) next = build(expressions_[expression.parts[i]], next);
      return next;
    }
    if (expression.kind != Expression::Choice) return add({expression.kind, &expression.chars, {next}});
    Node choice{Expression::Choice};
    for (const size_t part : expression.parts) choice.next.push_back(build(expressions_[part], next));
    return add(std::move(choice));
  }

  uint32_t repeat(const Expression& body, Count count, uint32_t exit) {
    uint32_t next = exit;
    if (count.max == kUnbounded) {
      next = add({Expression::Choice});
      const uint32_t again = build(body, next);
      nodes_[next].next = {again, exit};
    } else {
      for (uint64_t i = count.min; i < count.max; ++i) next = add({Expression::Choice, {}, {build(body, next), exit}});
    }
    for (uint64_t i = 0; i < count.min; ++i) next = build(body, next);
    return next;
  }

  /// The nodes that wait for a character or for the end, reached from `pending` without reading.
  std::vector<uint32_t> reach(std::vector<uint32_t> pending, bool at_start, bool at_end) {
    ++visit_;
    std::vector<uint32_t> reached;
    while (!pending.empty()) {
      budget_.spend(1);
      const uint32_t index = pending.back();
      pending.pop_back();
      if (index == kMatched) return {kMatched};
      if (std::exchange(visits_[index], visit_) == visit_) continue;
      const Node& node = nodes_[index];
      if (node.kind == Expression::Chars || (node.kind == Expression::TextEnd && !at_end)) {
        reached.push_back(index);
      } else if (node.kind != Expression::TextStart || at_start) {
        pending.insert(pending.end(), node.next.begin(), node.next.end());
      }
    }
    std::sort(reached.begin(), reached.end());
    return reached;
  }

  Pattern::State state_for(const std::vector<uint32_t>& subset, bool at_start) {
    Pattern::State state{reach(subset, at_start, true) == std::vector{kMatched}};
    std::vector<char32_t> cuts;
    for (const uint32_t index : subset) {
      budget_.spend(nodes_[index].chars->ranges().size());
      for (const CharRange range : nodes_[index].chars->ranges())
        cuts.insert(cuts.end(), {range.first, range.last + 1});
    }
    sort_unique(cuts);
    for (size_t i = 0; i + 1 < cuts.size(); ++i) {
      budget_.spend(2 + subset.size());
      std::vector<uint32_t> next;
      for (const uint32_t index : subset) {
        if (nodes_[index].chars->contains(cuts[i])) next.push_back(nodes_[index].next[0]);
      }
      if (next.empty()) continue;
      add_arc(state, {cuts[i], cuts[i + 1] - 1}, 1 + subsets_.intern(reach(std::move(next), false, false)));
    }
    return state;
  }

  Budget& budget_;
  const std::vector<Expression> expressions_;
  const CharSet all_ = CharSet::all();
  std::vector<Node> nodes_;
  std::vector<uint32_t> visits_;
  uint32_t visit_ = 0;
  Interner<uint32_t> subsets_;
};

}  // namespace

bool Pattern::matches(std::string_view text) const {
  const State* state = &states.front();
  while (!text.empty()) {
    const char32_t c = take_char(text);
    const auto& arcs = state->arcs;
    const auto arc = std::partition_point(arcs.begin(), arcs.end(), [c](const Arc& a) { return a.range.last < c; });
    if (arc == arcs.end() || !arc->range.contains(c)) return false;
    state = &states[arc->target];
  }
  return state->accepting;
}

SharedPattern compile_regex(std::string_view regex, Budget& budget) {
  return std::make_shared<Pattern>(RegexCompiler(regex, budget).compile());
}

SharedPattern intersect(const Pattern& a, const Pattern& b, Budget& budget) {
  auto product = std::make_shared<Pattern>();
  Interner<uint32_t> pairs;
  pairs.intern(std::array{0U, 0U});
  for (uint32_t i = 0; i < pairs.size(); ++i) {
    const Pattern::State& left = a.states[pairs[i][0]];
    const Pattern::State& right = b.states[pairs[i][1]];
    budget.spend(4 + left.arcs.size() + right.arcs.size());
    Pattern::State state{left.accepting && right.accepting};
    for (auto l = left.arcs.begin(), r = right.arcs.begin(); l != left.arcs.end() && r != right.arcs.end();) {
      const CharRange both = overlap(l->range, r->range);
      if (!both.empty()) add_arc(state, both, pairs.intern(std::array{l->target, r->target}));
      ++(l->range.last < r->range.last ? l : r);
    }
    product->states.push_back(std::move(state));
  }
  return product;
}

const SharedPattern& any_text() {
  static const SharedPattern pattern = [] {
    Pattern::State state{true};
    const CharSet all = CharSet::all();
    for (const CharRange range : all.ranges()) add_arc(state, range, 0);
    return std::make_shared<Pattern>(Pattern{{state}});
  }();
  return pattern;
}

SharedPattern text_without(std::string_view marker) {
  auto pattern = std::make_shared<Pattern>();
  for (uint32_t matched = 0; matched < marker.size(); ++matched) {
    Pattern::State state{true};
    for (char c = 0; c < 0x7F; ++c) {
      const uint32_t next = c == marker[matched] ? matched + 1 : c == marker[0] ? 1 : 0;
      if (next < marker.size()) add_arc(state, only(static_cast<uint8_t>(c)), next);
    }
    add_arc(state, {0x7F, kFirstSurrogate - 1}, 0);
    add_arc(state, {kLastSurrogate + 1, kLastChar}, 0);
    pattern->states.push_back(std::move(state));
  }
  return pattern;
}

}  // namespace tandem::grammar

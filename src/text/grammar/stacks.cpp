#include "text/grammar/stacks.h"

namespace tandem::grammar {
namespace {

/// Marks a CallersId as the number of an open call.
constexpr CallersId kOpen = 1U << 31;

}  // namespace

Stacks::Stacks(const Vocabulary& vocabulary, Budget& budget) : budget_(&budget), positions_(vocabulary, budget) {
  TANDEM_CHECK(callers_.intern({}) == kNoCallers);
}

void Stacks::close(std::span<const Item> items, std::vector<Edge>& edges) {
  visited_.clear();
  callees_.clear();
  for (const Item item : items) visit(item);

  const size_t first_edge = edges.size();
  for (uint32_t i = 0; i < visited_.size(); ++i) {
    const Item item = visited_[i].front();
    const std::span<const Move> moves = positions_.moves(item.position);
    budget_->spend(moves.size());
    for (const Move& move : moves) {
      const Item next{move.next, item.callers};
      switch (move.kind) {
        case Move::Read: edges.push_back({Edge::Char, move.range, next}); break;
        case Move::ReadAndCapture: edges.push_back({Edge::Capture, move.range, next}); break;
        case Move::ReadToken: edges.push_back({Edge::OneToken, move.range, next}); break;
        case Move::ReadOtherToken: edges.push_back({Edge::OtherToken, move.range, next}); break;
        case Move::Call:
        case Move::CallNonempty: call(move, item.callers); break;
        case Move::Jump: visit(next); break;
        case Move::Finish:
          if (item.callers == kNoCallers) edges.push_back({Edge::End});
          finish(item.callers);
          break;
      }
    }
  }
  for (Edge& edge : std::span(edges).subspan(first_edge)) edge.target.callers = seal(edge.target.callers);
}

void Stacks::visit(Item item) {
  budget_->spend(1);
  visited_.intern_one(item);
}

void Stacks::call(const Move& move, CallersId callers) {
  const uint32_t known = callees_.size();
  const uint32_t number = callees_.intern_one(move.callee);
  if (number == open_calls_.size()) open_calls_.emplace_back();
  OpenCall& open = open_calls_[number];
  if (number == known) {  // Entries are reused for their capacity.
    open.callers.clear();
    open.callers_if_empty.clear();
    open.finished = false;
    open.sealed = kNoCallers;
    visit({move.callee, kOpen | number});
  }
  const Item caller{move.next, callers};
  open.callers.push_back(caller);
  if (move.kind == Move::CallNonempty) return;
  open.callers_if_empty.push_back(caller);
  if (open.finished) visit(caller);
}

void Stacks::finish(CallersId callers) {
  if ((callers & kOpen) == 0) {
    for (const Item caller : callers_[callers]) visit(caller);
    return;
  }
  OpenCall& open = open_calls_[callers & ~kOpen];
  if (std::exchange(open.finished, true)) return;
  for (const Item caller : open.callers_if_empty) visit(caller);
}

// The recursion is as deep as calls nest without reading, which the compilers limit.
CallersId Stacks::seal(CallersId callers) {
  if ((callers & kOpen) == 0) return callers;
  OpenCall& open = open_calls_[callers & ~kOpen];
  if (open.sealed == kNoCallers) {
    for (Item& caller : open.callers) caller.callers = seal(caller.callers);
    sort_unique(open.callers);
    open.sealed = callers_.intern(open.callers);
  }
  return open.sealed;
}

Item Stacks::capture(Item item, std::string_view output) {
  Position position = positions_[item.position];
  position.rule->capture(position, output);
  return {positions_.intern(position), item.callers};
}

void Stacks::import(const Stacks& source, std::span<Edge> edges) {
  // A set refers only to older ones, so one pass down finds those in use, and one pass up copies them.
  const uint32_t count = source.callers_.size();
  std::vector<bool> in_use(count);
  for (const Edge& edge : edges) in_use[edge.target.callers] = true;
  for (CallersId id = count; id-- > 0;) {
    if (!in_use[id]) continue;
    for (const Item caller : source.callers_[id]) in_use[caller.callers] = true;
  }

  std::vector<CallersId> renumbered(count);
  const auto copy = [&](Item item) {
    return Item{positions_.intern(source.positions_[item.position]), renumbered[item.callers]};
  };
  std::vector<Item> items;
  for (CallersId id = 0; id < count; ++id) {
    if (!in_use[id]) continue;
    items.clear();
    for (const Item caller : source.callers_[id]) items.push_back(copy(caller));
    sort_unique(items);
    renumbered[id] = callers_.intern(items);
  }
  for (Edge& edge : edges) {
    if (edge.kind != Edge::End) edge.target = copy(edge.target);
  }
}

}  // namespace tandem::grammar

#include "engine/speculation/draft_tree.h"

#include <algorithm>
#include <utility>

namespace tandem::speculation {

void DraftTree::reset(Token root) {
  entries_.assign(1, {.token = root, .parent = SIZE_MAX, .probability = 1, .is_chosen = true});
  proposals_.clear();
  chosen_ = 1;
}

std::optional<DraftTree::Node> DraftTree::child(Node parent, Token token) const {
  for (Node node = parent + 1; node < size(); ++node) {
    if (entries_[node].parent == parent && entries_[node].token == token) return node;
  }
  return std::nullopt;
}

DraftTree::Node DraftTree::find_or_add(Node parent, Token token) {
  if (const auto found = child(parent, token)) return *found;
  entries_.push_back({token, parent});
  return size() - 1;
}

DraftTree::Node DraftTree::propose(Node parent, Token token, AcceptanceRate& rate) {
  const Node node = find_or_add(parent, token);
  entries_[node].probability = std::max(entries_[node].probability, entries_[parent].probability * rate.value());
  attribute(node, rate);
  return node;
}

void DraftTree::choose(Node node) {
  entries_[node].is_chosen = entries_[node].is_draft = true;
  ++chosen_;
}

DraftTree::Node DraftTree::explore(Node parent, Token token) {
  const Node node = find_or_add(parent, token);
  if (!std::exchange(entries_[node].is_chosen, true)) ++chosen_;
  return node;
}

void DraftTree::choose_nothing() {
  for (Entry& entry : std::span(entries_).subspan(1)) entry.is_chosen = entry.is_draft = false;
  chosen_ = 1;
}

void DraftTree::lay_out(std::vector<ops::Row>& rows) { lay_out(kRoot, rows.size(), rows); }

void DraftTree::lay_out(Node node, size_t first_row, std::vector<ops::Row>& rows) {
  entries_[node].row = static_cast<uint32_t>(rows.size() - first_row);
  rows.push_back({.token = entries_[node].token, .wants_logits = true});
  std::vector<Node> children;
  for (Node other = node + 1; other < size(); ++other) {
    if (entries_[other].parent == node && entries_[other].is_chosen) children.push_back(other);
  }
  std::ranges::sort(children, {}, [&](Node other) { return std::pair(-entries_[other].probability, other); });
  for (const Node other : children) lay_out(other, first_row, rows);
  rows[first_row + entries_[node].row].subtree_end = rows.size() - first_row;
}

void DraftTree::score(std::span<const Token> followed) {
  std::optional<Node> node = kRoot;
  for (size_t index = 0; node && index < followed.size(); node = child(*node, followed[index++])) {
    for (const Proposal& proposal : proposals_) {
      if (entries_[proposal.node].parent == node)
        proposal.rate->record(entries_[proposal.node].token == followed[index]);
    }
  }
  proposals_.clear();
}

}  // namespace tandem::speculation

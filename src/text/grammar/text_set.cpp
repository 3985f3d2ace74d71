#include "text/grammar/text_set.h"

#include <algorithm>

namespace tandem::grammar {
namespace {

constexpr uint32_t kNever = UINT32_MAX;

std::vector<uint32_t> distances_to_acceptance(const Pattern& pattern) {
  std::vector<std::vector<uint32_t>> sources(pattern.states.size());
  std::vector<uint32_t> distances(pattern.states.size(), kNever);
  std::vector<uint32_t> queue;
  for (uint32_t state = 0; state < pattern.states.size(); ++state) {
    for (const Pattern::Arc& arc : pattern.states[state].arcs) sources[arc.target].push_back(state);
    if (!pattern.states[state].accepting) continue;
    distances[state] = 0;
    queue.push_back(state);
  }
  for (size_t i = 0; i < queue.size(); ++i) {
    for (const uint32_t source : sources[queue[i]]) {
      if (distances[source] != kNever) continue;
      distances[source] = distances[queue[i]] + 1;
      queue.push_back(source);
    }
  }
  return distances;
}

}  // namespace

TextSet::TextSet(SharedPattern pattern, Count length, Budget& budget) : pattern_(std::move(pattern)), length_(length) {
  size_t arcs = 0;
  for (const Pattern::State& state : pattern_->states) arcs += 1 + state.arcs.size();
  budget.spend(arcs);
  excess_.push_back(distances_to_acceptance(*pattern_));
  while (excess_.size() <= length_.min) {
    budget.spend(4 + arcs / 4);
    std::vector<uint32_t> row(pattern_->states.size(), kNever);
    for (size_t state = 0; state < row.size(); ++state) {
      for (const Pattern::Arc& arc : pattern_->states[state].arcs) {
        row[state] = std::min(row[state], excess_.back()[arc.target]);
      }
    }
    if (row == excess_.back()) break;
    excess_.push_back(std::move(row));
  }
}

bool TextSet::contains(std::string_view text) const {
  const auto characters = std::count_if(text.begin(), text.end(), [](char byte) { return (byte & 0xC0) != 0x80; });
  return length_.contains(characters) && pattern_->matches(text);
}

bool TextSet::can_complete(uint32_t state, uint64_t count) const {
  const uint64_t shortest = std::max(count, length_.min);
  const uint32_t excess = excess_[std::min<uint64_t>(shortest - count, excess_.size() - 1)][state];
  return excess != kNever && shortest <= length_.max && excess <= length_.max - shortest;
}

}  // namespace tandem::grammar

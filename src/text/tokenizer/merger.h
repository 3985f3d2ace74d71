#pragma once

#include <algorithm>
#include <cstdint>
#include <functional>
#include <vector>

#include "text/tokenizer/vocabulary.h"

namespace tandem::tokenizer {

/// A rule's result for two adjacent symbols. The lowest rank merges first, and the leftmost pair among equals.
struct Merge {
  uint32_t rank = 0;
  Token result = kNoToken;  ///< kNoToken: they do not merge.
};

struct Symbol {
  Token token;
  uint32_t begin;  ///< Where its bytes lie in the word.
  uint32_t end;
};

/// The pair-merging loop of BPE and SentencePiece, in O(n log n). Its buffers are reused from word to word.
class Merger {
 public:
  void clear() { nodes_.clear(); }

  void push_back(Symbol symbol) {
    const auto index = static_cast<uint32_t>(nodes_.size());
    nodes_.push_back({symbol, index - 1, index + 1, {}});
  }

  /// Merges for as long as `rule(left, right)` gives a Merge, then passes each remaining Symbol to `emit`.
  template <class Rule, class Emit>
  void run(const Rule& rule, const Emit& emit) {
    const auto count = static_cast<uint32_t>(nodes_.size());
    const auto consider = [&](uint32_t index) {
      Node& node = nodes_[index];
      node.with_next = node.next < count ? rule(node.symbol, nodes_[node.next].symbol) : Merge{};
      if (node.with_next.result == kNoToken) return;
      queue_.push_back(uint64_t{node.with_next.rank} << 32U | index);
      std::ranges::push_heap(queue_, std::greater());
    };
    for (uint32_t index = 0; index < count; ++index) consider(index);

    while (!queue_.empty()) {
      std::ranges::pop_heap(queue_, std::greater());
      const auto rank = static_cast<uint32_t>(queue_.back() >> 32U);
      const auto index = static_cast<uint32_t>(queue_.back());
      queue_.pop_back();
      Node& left = nodes_[index];
      if (left.with_next.result == kNoToken || left.with_next.rank != rank) continue;  // The pair has since changed.

      Node& right = nodes_[left.next];
      right.with_next = {};
      left.symbol = {left.with_next.result, left.symbol.begin, right.symbol.end};
      left.next = right.next;
      if (left.next < count) nodes_[left.next].previous = index;
      if (index > 0) consider(left.previous);
      consider(index);
    }
    for (uint32_t index = 0; index < count; index = nodes_[index].next) emit(nodes_[index].symbol);
  }

 private:
  struct Node {
    Symbol symbol;
    uint32_t previous;
    uint32_t next;
    Merge with_next;
  };

  std::vector<Node> nodes_;
  std::vector<uint64_t> queue_;  ///< Rank above position, so that one comparison orders both.
};

}  // namespace tandem::tokenizer

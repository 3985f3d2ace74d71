#include "engine/speculation/ngram_lookup.h"

#include <bit>
#include <utility>

namespace tandem::speculation {
namespace {

constexpr size_t kLongestMatch = 32;
constexpr size_t kCandidates = 16;

/// An edit may drop this many tokens, and add twice as many, before the copy counts as abandoned.
constexpr size_t kLongestEdit = 16;

/// A match this long is a copy, and not a common phrase.
constexpr size_t kCopyLength = 6;

size_t agreement_before(std::span<const Token> tokens, size_t position) {
  size_t length = 0;
  while (length < std::min(position, kLongestMatch) &&
         tokens[position - 1 - length] == tokens[tokens.size() - 1 - length])
    ++length;
  return length;
}

}  // namespace

uint32_t& NgramLookup::Index::head(std::span<const Token> before) {
  uint64_t hash = 0;
  for (const Token token : before.last(length)) hash = (hash + static_cast<uint64_t>(token) + 1) * 0x9E3779B97F4A7C15;
  return latest[(hash >> 32U) & (latest.size() - 1)];
}

NgramLookup::Match NgramLookup::find(std::span<const Token> tokens) {
  Match best;
  const auto merit = [](const Match& match) { return match.length + (match.resumes ? kCopyLength - 2 : 0); };
  const auto consider = [&](size_t position, bool resumes) {
    const Match match{position, agreement_before(tokens, position), resumes};
    if (match.length > 0 && merit(match) > merit(best)) best = match;
  };
  for (; copy_ > 0 && copy_ < tokens.size() && tokens[copied_] == tokens[copy_]; ++copy_) ++copied_;
  if (copy_ > 0 && tokens.size() - copy_ <= 2 * kLongestEdit) {
    for (size_t position = copied_; position < std::min(copied_ + kLongestEdit, tokens.size()); ++position)
      consider(position, true);
  }
  for (Index& index : indices_) {
    if (index.latest.empty()) index.latest.resize(std::bit_ceil(std::max<size_t>(tokens.size(), 4096)));
    for (size_t position = index.earlier.size(); position < tokens.size(); ++position) {
      index.earlier.push_back(position < index.length
                                  ? 0
                                  : std::exchange(index.head(tokens.first(position)), static_cast<uint32_t>(position)));
    }
    if (tokens.size() < index.length) continue;
    size_t position = index.head(tokens);
    for (size_t tried = 0; position > 0 && tried < kCandidates; ++tried, position = index.earlier[position])
      consider(position, false);
  }
  if (merit(best) >= kCopyLength) {
    copied_ = best.next;
    copy_ = tokens.size();
  }
  return best;
}

AcceptanceRate& NgramLookup::rate_for(size_t length, bool resumes) {
  constexpr std::array<size_t, 7> kLongest{1, 2, 3, 5, 7, 11, 19};
  const auto bucket = static_cast<size_t>(std::ranges::lower_bound(kLongest, length) - kLongest.begin());
  return (resumes ? resumed_rates_ : fresh_rates_)[bucket];
}

void NgramLookup::propose(std::span<const Token> tokens, size_t most, double least_probability, DraftTree& tree) {
  const Match match = find(tokens);
  const size_t period = tokens.size() - match.next;  // A copy that reaches the end goes on with itself.
  DraftTree::Node node = DraftTree::kRoot;
  for (size_t i = 0; match.length > 0 && i < most && tree[node].probability >= least_probability; ++i)
    node = tree.propose(node, tokens[match.next + i % period], rate_for(match.length + i, match.resumes));
}

}  // namespace tandem::speculation

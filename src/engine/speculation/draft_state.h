#pragma once

#include <functional>

#include "engine/cache/page_key.h"
#include "engine/speculation/lookahead.h"
#include "engine/speculation/ngram_lookup.h"

namespace tandem::speculation {

/// A running sequence's draft state: what the speculator and its sources know of it.
struct DraftState {
  // Kept up to date by the verifier.
  std::vector<Token> tokens;
  cache::NamespaceId cache_namespace{};
  size_t prompt_tokens = 0;
  size_t tokens_left = 0;  ///< How many more it may generate.
  size_t state_slot = 0;
  const std::vector<ops::PageId>* pages = nullptr;
  /// Allocates pages for this many tokens until the step ends. Returns false if the pool cannot.
  std::function<bool(size_t)> reserve;
  /// Returns the token that the request's sampler would choose from these logits after this history.
  std::function<Token(std::span<const float>, std::span<const Token>)> sample;

  DraftTree tree;
  NgramLookup ngrams;
  std::optional<Lookahead> lookahead;

  AcceptanceRate drafter_rate{0.7};
  std::array<AcceptanceRate, 5> rates_by_confidence{0.3, 0.4, 0.55, 0.7, 0.9};

  // Used by DraftModel.
  cache::PrefixHasher hasher;
  std::optional<size_t> state_length;  ///< The tokens that its recurrent state has seen.

  // Used by MtpDrafter.
  std::vector<float> hidden;  ///< The target's hidden state for the last of `hidden_length` tokens.
  size_t hidden_length = 0;

  Sha256 prefix_hash(size_t length) { return hasher.hash({std::span(tokens).first(length), cache_namespace}); }
};

}  // namespace tandem::speculation

#pragma once

#include <functional>

#include "engine/cache/page_key.h"
#include "engine/speculation/lookahead.h"
#include "engine/speculation/ngram_lookup.h"

namespace tandem::speculation {

/// A running sequence, as speculation knows it.
struct DraftState {
  // The engine keeps these up to date.
  std::vector<Token> tokens;
  cache::NamespaceId cache_namespace{};
  size_t prompt_tokens = 0;
  size_t tokens_left = 0;  ///< That it may yet generate.
  size_t state_slot = 0;
  const std::vector<ops::PageId>* pages = nullptr;
  /// Makes the pages cover so many tokens for this step, if the pool allows.
  std::function<bool(size_t)> reserve;
  /// What the request would choose from these logits after this history.
  std::function<Token(std::span<const float>, std::span<const Token>)> sample;

  DraftTree tree;
  NgramLookup ngrams;
  std::optional<Lookahead> lookahead;

  AcceptanceRate drafter_rate{0.7};
  std::array<AcceptanceRate, 5> rates_by_confidence{0.3, 0.4, 0.55, 0.7, 0.9};

  // A draft model's.
  cache::PrefixHasher hasher;
  std::optional<size_t> state_length;

  // A prediction block's.
  std::vector<float> hidden;  ///< The model's, for the last of `hidden_length` tokens.
  size_t hidden_length = 0;

  Sha256 prefix_hash(size_t length) { return hasher.hash({std::span(tokens).first(length), cache_namespace}); }
};

}  // namespace tandem::speculation

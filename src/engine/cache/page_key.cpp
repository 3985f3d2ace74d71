#include "engine/cache/page_key.h"

#include <algorithm>

namespace tandem::cache {
namespace {

using ops::kPageTokens;

/// These hashes name the disk cache's files. The default namespace adds nothing to them, as format version 1 requires.
Sha256 hash_page(Sha256 parent, const PageKey& page) {
  if (page.root != NamespaceId{})
    parent = sha256({std::as_bytes(std::span(parent)), std::as_bytes(std::span(page.root))});
  return sha256({std::as_bytes(std::span(parent)), std::as_bytes(std::span(page.tokens))});
}

}  // namespace

NamespaceId salted(const NamespaceId& parent, std::string_view salt) {
  return sha256({std::as_bytes(std::span(parent)), std::as_bytes(std::span(salt))});
}

PageKey Prefix::page(size_t index) const {
  PageKey key{.root = index == 0 ? cache_namespace : NamespaceId{}, .tokens = {}};
  const std::span<const Token> rest = tokens.subspan(index * kPageTokens);
  std::fill(std::copy_n(rest.begin(), std::min(rest.size(), kPageTokens), key.tokens.begin()), key.tokens.end(), -1);
  return key;
}

size_t Prefix::common_length(const Prefix& other) const {
  if (cache_namespace != other.cache_namespace) return 0;
  return static_cast<size_t>(std::ranges::mismatch(tokens, other.tokens).in1 - tokens.begin());
}

Sha256 PrefixHasher::hash(const Prefix& prefix) {
  const size_t whole = prefix.size() / kPageTokens;
  while (hashes_.size() <= whole) hashes_.push_back(hash_page(hashes_.back(), prefix.page(hashes_.size() - 1)));
  return prefix.size() % kPageTokens == 0 ? hashes_[whole] : hash_page(hashes_[whole], prefix.page(whole));
}

}  // namespace tandem::cache

#include "engine/cache/page_cache.h"

#include <random>
#include <set>

#include <gtest/gtest.h>

namespace tandem::cache {
namespace {

using ops::kPageTokens;

/// A page's worth of tokens for each letter.
std::vector<Token> text(std::string_view letters) {
  std::vector<Token> tokens;
  for (const char letter : letters) tokens.insert(tokens.end(), kPageTokens, letter);
  return tokens;
}

/// Runs a request to its end, and returns how many pages it found.
size_t serve(PageCache& cache, std::string_view letters, const NamespaceId& cache_namespace = {}) {
  const std::vector<Token> tokens = text(letters);
  const Prefix prefix{tokens, cache_namespace};
  PageTable table;
  cache.reuse(table, prefix);
  const size_t found = table.shared;
  EXPECT_TRUE(cache.reserve(table, tokens.size()));
  cache.publish(table, prefix);
  cache.release(table);
  return found;
}

TEST(PageCache, SharesPrefixesOnly) {
  PageCache cache(16);
  EXPECT_EQ(serve(cache, "abc"), 0U);
  EXPECT_EQ(serve(cache, "abd"), 2U);
  EXPECT_EQ(serve(cache, "abcd"), 3U);
  EXPECT_EQ(serve(cache, "bc"), 0U);
  EXPECT_EQ(cache.counts().cached, 7U);
}

TEST(PageCache, EvictsTheOldestFromItsEnd) {
  PageCache cache(6);
  serve(cache, "abc");
  serve(cache, "xyz");
  serve(cache, "abc");
  serve(cache, "mn");
  EXPECT_EQ(serve(cache, "abc"), 3U);
  EXPECT_EQ(serve(cache, "xyz"), 1U);
}

TEST(PageCache, TellsWhereAPromptDiverged) {
  PageCache cache(8);
  serve(cache, "ab");
  serve(cache, "az");
  const auto overlap_of = [&](const std::vector<Token>& tokens) {
    const PageCache::Overlap overlap = cache.overlap({tokens});
    return std::pair(overlap.tokens, overlap.diverges);
  };
  std::vector<Token> edited = text("ab");
  for (const Token replacement : {0, 1000}) {
    edited[41] = replacement;
    EXPECT_EQ(overlap_of(edited), std::pair(size_t{41}, true));
  }
  edited.resize(40);
  EXPECT_EQ(overlap_of(edited), std::pair(size_t{40}, false));
  EXPECT_EQ(overlap_of(text("abc")), std::pair(size_t{64}, false));
  EXPECT_EQ(overlap_of(text("q")), std::pair(size_t{0}, true));
}

TEST(PageCache, NamespacesSeeNothingOfEachOther) {
  PageCache cache(16);
  serve(cache, "ab", {2});
  for (const NamespaceId& other : {NamespaceId{}, NamespaceId{1}, NamespaceId{3}}) {
    for (const std::string_view letters : {"ab", "q"}) {
      const PageCache::Overlap overlap = cache.overlap({text(letters), other});
      EXPECT_EQ(std::pair(overlap.tokens, overlap.diverges), std::pair(size_t{0}, false));
    }
    EXPECT_EQ(serve(cache, "ab", other), 0U);
  }
  EXPECT_EQ(serve(cache, "ab", {2}), 2U);
}

/// Stands in for a device: each page remembers the whole prefix that it was computed from.
struct Simulation {
  static constexpr size_t kPages = 24;

  struct Client {
    std::string letters;
    PageTable table;
    size_t computed = 0;
  };

  PageCache cache{kPages};
  std::vector<std::string> contents{kPages};
  std::vector<Client> clients{6};
  std::mt19937 random{11};

  void admit(Client& client) {
    client = {std::string(1 + random() % 9, 'a')};
    for (char& letter : client.letters) letter = random() % 4 == 0 ? 'b' : 'a';
    if (random() % 5 > 0) cache.reuse(client.table, {text(client.letters)});
    client.computed = client.table.shared;
  }

  void advance(Client& client) {
    const PageCounts before = cache.counts();
    if (!cache.reserve(client.table, (client.computed + 1) * kPageTokens)) {
      ASSERT_EQ(before.free + before.cached, 0U);
      return;
    }
    const std::string prefix = client.letters.substr(0, client.computed + 1);
    contents[client.table.pages[client.computed++]] = prefix;
    if (random() % 2 == 0) cache.reuse(client.table, {text(prefix)});
    cache.publish(client.table, {text(prefix)});
  }

  void audit() const {
    std::set<ops::PageId> in_use;
    for (const Client& client : clients) {
      in_use.insert(client.table.pages.begin(), client.table.pages.end());
      for (size_t i = 0; i < client.table.pages.size(); ++i) {
        ASSERT_EQ(contents[client.table.pages[i]], client.letters.substr(0, i + 1));
      }
    }
    const PageCounts counts = cache.counts();
    ASSERT_EQ(counts.in_use, in_use.size());
    ASSERT_EQ(counts.free + counts.cached + counts.in_use, kPages);
  }
};

TEST(PageCache, RandomAdmissionsCancellationsAndEvictionsKeepTheCountsRight) {
  Simulation simulation;
  for (int step = 0; step < 20000 && !HasFailure(); ++step) {
    Simulation::Client& client = simulation.clients[simulation.random() % simulation.clients.size()];
    if (client.computed == client.letters.size() || simulation.random() % 12 == 0) {
      simulation.cache.release(client.table);
      simulation.admit(client);
    } else {
      simulation.advance(client);
    }
    simulation.audit();
  }
}

}  // namespace
}  // namespace tandem::cache

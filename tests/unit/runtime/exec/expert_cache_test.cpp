#include "runtime/exec/expert_cache.h"

#include <gtest/gtest.h>

namespace tandem::exec {
namespace {

TEST(ExpertCache, GivesOnlyWhatHasArrivedAndEvictsTheLeastRecent) {
  ExpertCache cache(2, 10);
  const std::optional<size_t> first = cache.admit(4, 0);
  const std::optional<size_t> second = cache.admit(5, 1);
  EXPECT_NE(first, second);
  EXPECT_EQ(cache.admit(6, 2), std::nullopt);

  cache.begin_step();
  EXPECT_EQ(cache.use(5, 1), std::nullopt);
  EXPECT_EQ(cache.use(4, 1), first);
  EXPECT_EQ(cache.admit(6, 2), second);
  EXPECT_FALSE(cache.holds(5));
  EXPECT_EQ(cache.admit(7, 3), std::nullopt);
}

}  // namespace
}  // namespace tandem::exec

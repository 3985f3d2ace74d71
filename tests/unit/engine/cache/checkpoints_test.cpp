#include "engine/cache/checkpoints.h"

#include <gmock/gmock.h>

namespace tandem::cache {
namespace {

using testing::ElementsAre;

/// Three slots, on one sequence of a hundred pages.
class Evicting : public testing::Test {
 protected:
  Evicting() {
    const std::vector<Token> tokens(100 * ops::kPageTokens);
    tree.reserve(lease, tokens.size());
    tree.publish(lease, {tokens});
  }

  bool add(size_t page, Odds odds, size_t pages_saved) {
    const auto slot = checkpoints.claim(odds, pages_saved);
    if (slot) checkpoints.attach(*slot, lease.pages[page], false);
    return slot.has_value();
  }

  std::vector<size_t> kept() const {
    std::vector<size_t> pages;
    for (size_t page = 0; page < lease.pages.size(); ++page) {
      if (checkpoints.find(lease.pages[page])) pages.push_back(page);
    }
    return pages;
  }

  PageCache tree{100};
  Lease lease;
  Checkpoints checkpoints{tree, 3};
};

TEST_F(Evicting, TheOneThatSavesLeastGoesThoughItIsNotTheOldest) {
  add(30, Odds::Low, 31);
  checkpoints.tick();
  add(32, Odds::Low, 2);
  add(60, Odds::Low, 28);
  EXPECT_TRUE(add(90, Odds::Low, 30));
  EXPECT_THAT(kept(), ElementsAre(30, 60, 90));
}

TEST_F(Evicting, ALesserOneIsRefusedUntilTheOthersHaveAgedOrItIsCertain) {
  for (const size_t page : {19U, 39U, 59U}) add(page, Odds::High, 20);
  EXPECT_FALSE(add(69, Odds::Low, 10));
  EXPECT_TRUE(add(99, Odds::Certain, 1));
  for (int request = 0; request < 200; ++request) checkpoints.tick();
  EXPECT_TRUE(add(69, Odds::Low, 10));
  EXPECT_EQ(checkpoints.used(), 3U);
}

TEST_F(Evicting, ASlotThatIsBeingFilledIsNeverTaken) {
  for (int i = 0; i < 3; ++i) EXPECT_TRUE(checkpoints.claim(Odds::Low, 1));
  EXPECT_FALSE(checkpoints.claim(Odds::Certain, 100));
}

}  // namespace
}  // namespace tandem::cache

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
    tree.reserve(table, tokens.size());
    tree.publish(table, {tokens});
  }

  bool add(size_t page, Priority priority, size_t pages_saved) {
    const auto slot = checkpoints.allocate(priority, pages_saved);
    if (slot) checkpoints.attach(*slot, table.pages[page], false);
    return slot.has_value();
  }

  std::vector<size_t> kept() const {
    std::vector<size_t> pages;
    for (size_t page = 0; page < table.pages.size(); ++page) {
      if (checkpoints.find(table.pages[page])) pages.push_back(page);
    }
    return pages;
  }

  PageCache tree{100};
  PageTable table;
  Checkpoints checkpoints{tree, 3};
};

TEST_F(Evicting, TheOneThatSavesLeastGoesThoughItIsNotTheOldest) {
  add(30, Priority::Low, 31);
  checkpoints.tick();
  add(32, Priority::Low, 2);
  add(60, Priority::Low, 28);
  EXPECT_TRUE(add(90, Priority::Low, 30));
  EXPECT_THAT(kept(), ElementsAre(30, 60, 90));
}

TEST_F(Evicting, ALesserOneIsRefusedUntilTheOthersHaveAgedOrItIsCertain) {
  for (const size_t page : {19U, 39U, 59U}) add(page, Priority::High, 20);
  EXPECT_FALSE(add(69, Priority::Low, 10));
  EXPECT_TRUE(add(99, Priority::Certain, 1));
  for (int request = 0; request < 200; ++request) checkpoints.tick();
  EXPECT_TRUE(add(69, Priority::Low, 10));
  EXPECT_EQ(checkpoints.used(), 3U);
}

TEST_F(Evicting, ASlotThatIsBeingFilledIsNeverTaken) {
  for (int i = 0; i < 3; ++i) EXPECT_TRUE(checkpoints.allocate(Priority::Low, 1));
  EXPECT_FALSE(checkpoints.allocate(Priority::Certain, 100));
}

}  // namespace
}  // namespace tandem::cache

#include "runtime/cluster/micro_batches.h"

#include <random>

#include <gtest/gtest.h>

namespace tandem::cluster {
namespace {

TEST(MicroBatches, HoldEachRowOnceAndInOrderWithDraftsAtTheHeadOfTheLast) {
  std::mt19937 random(1);
  for (int trial = 0; trial < 500; ++trial) {
    const size_t most_rows = 12 + random() % 20;
    const size_t drafting = random() % 4;
    ops::Batch batch;
    for (size_t span = drafting + 1 + random() % 4; span > 0; --span) {
      const bool is_draft = span <= drafting;
      batch.add_chain(std::vector<Token>(1 + random() % (is_draft ? 4 : 70)), 0, {}, ops::Logits::Last).is_draft =
          is_draft;
    }
    const std::vector<MicroBatch> parts = divide(batch, 1 + random() % 9, most_rows);
    std::vector<size_t> done(batch.spans.size());
    for (const MicroBatch& part : parts) {
      size_t rows = 0;
      for (size_t i = 0; i < part.size(); ++i) {
        const auto [span, first, count] = part[i];
        ASSERT_EQ(first, done[span]);
        ASSERT_EQ(batch.spans[span].is_draft, &part == &parts.back() && i < drafting);
        done[span] += count;
        rows += count;
      }
      ASSERT_TRUE(rows > 0 && rows <= most_rows);
    }
    for (size_t span = 0; span < done.size(); ++span) ASSERT_EQ(done[span], batch.spans[span].row_count);
  }
}

TEST(MicroBatches, ClientsAreDividedWhereEachReadsItsOwnExperts) {
  const auto program_with = [](size_t experts) {
    return ops::Program{
        .matrices = {{.tensor = {.type = quant::Type::F32}, .rows = 64, .columns = 64, .experts = experts}},
        .buffer_widths = {1000, 2},
        .steps = {ops::ExpertsUp{0, 1, 0, 0}}};
  };
  EXPECT_EQ(best_division(program_with(1), 4, 3), 1U);
  EXPECT_EQ(best_division(program_with(64), 4, 3), 4U);
  EXPECT_GE(best_division(program_with(1), 2048, 2), 8U);
}

}  // namespace
}  // namespace tandem::cluster

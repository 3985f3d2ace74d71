#include "exec/memory_plan.h"

#include "base/sizes.h"
#include "support/errors.h"

namespace tandem::test {
namespace {

using testing::ElementsAre;

/// 10 GiB of weights, of which 8 are experts, and 128 KiB of KV for each token.
exec::MemoryPlan plan(std::optional<size_t> context, uint64_t available, bool allow_mapping = true) {
  const ops::Program program{.matrices = {{.experts = 8}, {}, {.experts = 8}, {}}};
  const ops::Footprint footprint{{4 * kGiB, kGiB, 4 * kGiB, kGiB}, 4 * kMiB, 128 * kMiB};
  return exec::plan_memory(program, footprint, {context, 262144, allow_mapping}, available);
}

TEST(MemoryPlan, TakesTheTrainedLengthWhenItFitsComfortably) {
  const exec::MemoryPlan roomy = plan({}, 128 * kGiB);
  EXPECT_EQ(roomy.context, 262144U);
  EXPECT_EQ(roomy.allocation.pages, 8192U);
  EXPECT_EQ(roomy.planned_bytes(), 42 * kGiB + 128 * kMiB);
}

TEST(MemoryPlan, OtherwiseTakesHalfOfWhatIsLeft) {
  const exec::MemoryPlan modest = plan({}, 16 * kGiB + 256 * kMiB);
  EXPECT_EQ(modest.kv_bytes, 3 * kGiB);
  EXPECT_EQ(modest.mapped_bytes, 0U);
}

TEST(MemoryPlan, RefusesAContextWithFiguresAndASizeThatFits) {
  const uint64_t available = 16 * kGiB + 256 * kMiB;
  EXPECT_THAT(error_of([&] { plan(131072, available); }),
              mentions("131072 tokens", "needs 26.25 GiB", "16.25 GiB is available", "-c 49152 would fit"));
  EXPECT_EQ(plan(49152, available).context, 49152U);
  EXPECT_THAT(error_of([&] { plan(49153, available); }), mentions("-c 49152 would fit"));
}

TEST(MemoryPlan, LeavesExpertsInTheFileFirst) {
  const exec::MemoryPlan small = plan(4096, 8 * kGiB);
  EXPECT_THAT(small.allocation.resident, ElementsAre(false, true, false, true));
  EXPECT_EQ(small.mapped_bytes, 8 * kGiB);
  EXPECT_THAT(error_of([] { plan({}, 8 * kGiB, false); }), mentions("8.00 GiB is available", "--no-mmap"));
}

TEST(MemoryPlan, NeverExceedsWhatIsAvailable) {
  EXPECT_THAT(error_of([] { plan({}, 100 * kMiB); }), mentions("at least", "100.0 MiB is available"));
  for (uint64_t available = 200 * kMiB; available < 100 * kGiB; available += available / 20) {
    EXPECT_LE(plan({}, available).planned_bytes(), available);
  }
}

}  // namespace
}  // namespace tandem::test

#include <fmt/format.h>
#include <gtest/gtest.h>

#include "weights/convert/weight.h"

namespace tandem::convert {
namespace {

TEST(QuantMix, GivesSixBitsWhereLlamaCppsQ4KMDoes) {
  using enum quant::Type;
  std::vector<Weight> weights{{"token_embd.weight", {256, 9}}};
  for (int layer = 0; layer < 16; ++layer) weights.push_back({fmt::format("blk.{}.ffn_down.weight", layer), {512, 9}});
  const QuantMix tied(Q4_K, weights);
  std::string bits;
  for (const Weight& weight : weights) bits += tied.type_of(weight) == Q6_K ? '6' : '4';
  EXPECT_EQ(bits, "66644644644644666");
  EXPECT_EQ(tied.type_of({"blk.0.ffn_down.weight", {96, 9}}), Q8_0);
  EXPECT_EQ(tied.type_of({"blk.0.ffn_up.weight", {96, 9}}), Q5_0);
  EXPECT_EQ(tied.type_of({"blk.0.ffn_up.weight", {40, 9}}), F16);

  weights.push_back({"output.weight", {256, 9}});
  EXPECT_EQ(QuantMix(Q4_K, weights).type_of(weights.front()), Q4_K);
  EXPECT_EQ(QuantMix(Q4_K, weights).type_of(weights.back()), Q6_K);
}

}  // namespace
}  // namespace tandem::convert

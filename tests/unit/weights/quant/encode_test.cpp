#include <cmath>
#include <random>

#include <gtest/gtest.h>

#include "weights/quant/codec.h"

namespace tandem::quant {
namespace {

/// The root of the mean square of the error, against that of the values.
double round_trip_error(Type type, const std::vector<float>& values) {
  std::vector<std::byte> bytes(bytes_for(type, values.size()));
  encode(type, values, bytes.data());
  std::vector<float> decoded(values.size());
  decode(type, bytes.data(), decoded);
  double errors = 0, squares = 1e-30;
  for (size_t i = 0; i < values.size(); ++i) {
    errors += std::pow(decoded[i] - values[i], 2);
    squares += std::pow(values[i], 2);
  }
  return std::sqrt(errors / squares);
}

// Rounding to steps of s has an error of s / sqrt(12). The extremes of 32 normal values lie 4.14 deviations apart, and
// the larger magnitude is 2.35, or 2.08 among 16. The searches must beat that, although their scales are rounded too.
TEST(Encode, NormalWeightsLoseNoMoreThanPlainRoundingWould) {
  std::mt19937 random(1);
  std::vector<float> values(size_t{256} * 64);
  for (float& value : values) value = std::normal_distribution(0.0F, 0.02F)(random);
  EXPECT_LT(round_trip_error(Type::Q4_K, values), 4.14 / 15 / std::sqrt(12));
  EXPECT_LT(round_trip_error(Type::Q6_K, values), 2.08 / 32 / std::sqrt(12));
  EXPECT_LT(round_trip_error(Type::Q5_0, values), 1.1 * 2.35 / 16 / std::sqrt(12));
}

TEST(Encode, FlatBlocksAndLoneSpikesSurvive) {
  for (const Type type : {Type::Q4_K, Type::Q6_K, Type::Q5_0}) {
    for (const float level : {0.0F, 3.0F, -3.0F, 1e5F}) {
      EXPECT_LT(round_trip_error(type, std::vector(256, level)), 0.01) << level;
      std::vector<float> spike(256);
      spike[201] = level;
      EXPECT_LT(round_trip_error(type, spike), 0.01) << level;
    }
    EXPECT_LE(round_trip_error(type, std::vector(256, 1e-40F)), 1);
  }
}

}  // namespace
}  // namespace tandem::quant

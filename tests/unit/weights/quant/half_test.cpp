#include "weights/quant/half.h"

#include <cmath>
#include <limits>

#include <gtest/gtest.h>

namespace tandem::quant {
namespace {

constexpr float kInfinity = std::numeric_limits<float>::infinity();

struct Format {
  const char* name;
  float (*widen)(uint16_t);
  uint16_t (*narrow)(float);
  int fraction_bits;
  int bias;
  uint16_t infinity;

  /// By the definition. Infinity's bits give the power of two that follows the largest value.
  double magnitude(int bits) const {
    const int exponent = bits >> fraction_bits;
    const double fraction = std::ldexp(bits % (1 << fraction_bits), -fraction_bits);
    return exponent == 0 ? std::ldexp(fraction, 1 - bias) : std::ldexp(1 + fraction, exponent - bias);
  }
};

void PrintTo(const Format& format, std::ostream* out) { *out << format.name; }

class SixteenBits : public ::testing::TestWithParam<Format> {};

TEST_P(SixteenBits, EveryFiniteValueWidensExactlyAndComesBack) {
  const Format& format = GetParam();
  for (uint16_t bits = 0; bits < format.infinity; ++bits) {
    ASSERT_EQ(format.widen(bits), format.magnitude(bits)) << bits;
    ASSERT_EQ(format.widen(bits | 0x8000), -format.magnitude(bits)) << bits;
    ASSERT_EQ(format.narrow(format.widen(bits)), bits);
    ASSERT_EQ(format.narrow(format.widen(bits | 0x8000)), bits | 0x8000);
  }
}

TEST_P(SixteenBits, EveryMidpointRoundsToEvenAndItsNeighboursToNearest) {
  const Format& format = GetParam();
  for (uint16_t bits = 0; bits < format.infinity; ++bits) {
    const auto middle = static_cast<float>((format.magnitude(bits) + format.magnitude(bits + 1)) / 2);
    ASSERT_EQ(format.narrow(middle), bits + bits % 2);
    ASSERT_EQ(format.narrow(-middle), (bits + bits % 2) | 0x8000);
    ASSERT_EQ(format.narrow(std::nextafter(middle, 0.0F)), bits);
    ASSERT_EQ(format.narrow(std::nextafter(middle, kInfinity)), bits + 1);
  }
}

TEST_P(SixteenBits, ExtremesSaturateAndNanStaysNan) {
  const Format& format = GetParam();
  EXPECT_EQ(format.widen(format.infinity), kInfinity);
  EXPECT_EQ(format.narrow(-kInfinity), format.infinity | 0x8000);
  EXPECT_EQ(format.narrow(std::numeric_limits<float>::max()), format.infinity);
  EXPECT_EQ(format.narrow(std::numeric_limits<float>::denorm_min()), 0);
  for (uint16_t bits = format.infinity + 1; bits < 0x8000; ++bits) ASSERT_TRUE(std::isnan(format.widen(bits)));
  for (const uint32_t nan : {0x7F800001U, 0x7FC00000U, 0x7FFFFFFFU, 0xFFFFFFFFU}) {
    EXPECT_TRUE(std::isnan(format.widen(format.narrow(std::bit_cast<float>(nan))))) << nan;
  }
}

INSTANTIATE_TEST_SUITE_P(Formats, SixteenBits,
                         ::testing::Values(Format{"F16", half_to_float, float_to_half, 10, 15, 0x7C00},
                                           Format{"BF16", bf16_to_float, float_to_bf16, 7, 127, 0x7F80}));

}  // namespace
}  // namespace tandem::quant

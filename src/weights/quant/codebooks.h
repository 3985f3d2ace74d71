#pragma once

#include <array>
#include <bit>
#include <cstddef>
#include <cstdint>

namespace tandem::quant {

/// What the 4-bit codes of IQ4_NL and IQ4_XS stand for.
inline constexpr std::array<int8_t, 16> kIq4Values = {-127, -104, -83, -65, -49, -35, -22, -10,
                                                      1,    13,   25,  38,  53,  69,  89,  113};

/// The E2M1 values, doubled to make them integers. mxfp4_scale() is halved to match.
inline constexpr std::array<int8_t, 16> kMxfp4Values = {0, 1, 2, 3, 4, 6, 8, 12, 0, -1, -2, -3, -4, -6, -8, -12};

/// 2^(exponent - 128), which is subnormal for the two smallest exponents.
constexpr float mxfp4_scale(uint8_t exponent) {
  return std::bit_cast<float>(exponent < 2 ? 0x00200000U << exponent : (exponent - 1U) << 23);
}

// The magnitudes that the entries of each grid (the codebook of an IQ type) are made of.
inline constexpr uint8_t kIq1Levels[] = {0, 1, 2};
inline constexpr uint8_t kIq2Levels[] = {8, 25, 43};
inline constexpr uint8_t kIq3XxsLevels[] = {4, 12, 20, 28, 36, 44, 52, 62};
inline constexpr uint8_t kIq3SLevels[] = {1, 3, 5, 7, 9, 11, 13, 15};

// A grid entry holds the magnitudes of eight or four neighbouring weights, a byte each, the first in the lowest.
extern const std::array<uint64_t, 256> kIq2XxsGrid;
extern const std::array<uint64_t, 512> kIq2XsGrid;
extern const std::array<uint64_t, 1024> kIq2SGrid;
extern const std::array<uint32_t, 256> kIq3XxsGrid;
extern const std::array<uint32_t, 512> kIq3SGrid;

/// The grid of IQ1_S and IQ1_M. The bytes 0, 1 and 2 stand for -1, 0 and 1.
extern const std::array<uint64_t, 2048> kIq1Grid;

/// A grid whose entries fit a vector's lane. Each magnitude is stored as its index among the levels: the first
/// four in the bytes' low nibbles, and any others in their high nibbles.
template <size_t kEntries>
struct NibbleGrid {
  uint32_t entries[kEntries];
  /// The entries in 16 bits: the high word is shifted into the low one's spare bits, by 2 for eight magnitudes and by 4
  /// for four.
  alignas(64) uint16_t folded[kEntries];
};

extern const NibbleGrid<2048> kIq1Nibbles;
extern const NibbleGrid<256> kIq2XxsNibbles;
extern const NibbleGrid<512> kIq2XsNibbles;
extern const NibbleGrid<1024> kIq2SNibbles;
extern const NibbleGrid<256> kIq3XxsNibbles;
extern const NibbleGrid<512> kIq3SNibbles;

}  // namespace tandem::quant

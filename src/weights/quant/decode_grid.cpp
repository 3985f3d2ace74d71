// The types whose indices choose eight or four weights at once from a grid. They are unpacked eight to a word.

#include "weights/quant/codebooks.h"
#include "weights/quant/decoders.h"
#include "weights/quant/half.h"
#include "weights/quant/unpack.h"

namespace tandem::quant {
namespace {

using GridWords = std::array<uint64_t, kSuperBlock / 8>;

/// Negates the bytes whose bit is set. No magnitude is zero, so nothing carries into the next byte.
uint64_t with_signs(uint64_t magnitudes, uint32_t signs) {
  const uint64_t ones = kBitsToBytes[signs];
  return (magnitudes ^ (ones * 0xFF)) + ones;
}

/// Where seven signs are stored, the eighth makes the number of minus signs even.
constexpr auto kEighthSignAdded = [] {
  Bytes<128> table{};
  for (uint32_t signs = 0; signs < table.size(); ++signs)
    table[signs] = static_cast<uint8_t>(signs | (std::popcount(signs) % 2 << 7));
  return table;
}();

uint64_t with_seven_signs(uint64_t magnitudes, uint32_t signs) {
  return with_signs(magnitudes, kEighthSignAdded[signs & 127]);
}

uint64_t join(uint32_t first, uint32_t second) { return first | (uint64_t{second} << 32); }

/// A group's stored scale n stands for 2n + 1.
float odd_multiple(float scale, uint32_t stored) {
  return scale * static_cast<float>(static_cast<int>(2 * stored + 1));
}

template <size_t kBytes>
std::array<float, 2 * kBytes> nibble_scales(float scale, const Bytes<kBytes>& packed) {
  std::array<float, 2 * kBytes> scales;
  for (size_t i = 0; i < kBytes; ++i) {
    scales[2 * i] = odd_multiple(scale, packed[i] & 15);
    scales[2 * i + 1] = odd_multiple(scale, packed[i] >> 4);
  }
  return scales;
}

/// IQ1 weights are -1, 0 or 1, shifted up or down by an eighth. This counts them in eighths, from -9 as zero.
uint64_t ternary_eighths(uint32_t index, bool shift_down) {
  return kIq1Grid[index] * 8 + (shift_down ? 0 : 2 * kOneInEachByte);
}
constexpr int kTernaryZero = 9;

Codes<kSuperBlock> codes_of(const GridWords& words) { return std::bit_cast<Codes<kSuperBlock>>(words); }

}  // namespace

void decode_block(const BlockIq1S& block, float* out) {
  const float scale = half_to_float(block.scale) / 8;
  GridWords words;
  std::array<float, 8> scales;
  for (size_t group = 0; group < scales.size(); ++group) {
    const uint32_t bits = block.groups[group];
    scales[group] = odd_multiple(scale, (bits >> 12) & 7);
    for (size_t i = 0; i < 4; ++i) {
      const uint32_t index = block.indices[4 * group + i] | (((bits >> (3 * i)) & 7) << 8);
      words[4 * group + i] = ternary_eighths(index, (bits & 0x8000) != 0);
    }
  }
  apply_scales(centred(codes_of(words), kTernaryZero), scales, out);
}

void decode_block(const BlockIq1M& block, float* out) {
  uint16_t half = 0;
  for (size_t i = 0; i < 4; ++i) half |= static_cast<uint16_t>(block.group_scales[i] >> 12 << (4 * i));
  const float scale = half_to_float(half) / 8;
  GridWords words;
  std::array<float, 16> scales;
  for (size_t group = 0; group < scales.size(); ++group) {
    scales[group] = odd_multiple(scale, (block.group_scales[group / 4] >> (group % 4 * 3)) & 7);
    for (size_t i = 0; i < 2; ++i) {
      const uint32_t bits = block.high_bits[group] >> (4 * i);
      words[2 * group + i] = ternary_eighths(block.indices[2 * group + i] | ((bits & 7) << 8), (bits & 8) != 0);
    }
  }
  apply_scales(centred(codes_of(words), kTernaryZero), scales, out);
}

void decode_block(const BlockIq2Xxs& block, float* out) {
  const float scale = half_to_float(block.scale) / 8;
  GridWords words;
  std::array<float, 8> scales;
  for (size_t group = 0; group < scales.size(); ++group) {
    const auto bits = std::bit_cast<uint32_t>(block.groups[group].signs_and_scale);
    scales[group] = odd_multiple(scale, bits >> 28);
    for (size_t i = 0; i < 4; ++i) {
      words[4 * group + i] = with_seven_signs(kIq2XxsGrid[block.groups[group].indices[i]], bits >> (7 * i));
    }
  }
  apply_scales(codes_of(words), scales, out);
}

void decode_block(const BlockIq2Xs& block, float* out) {
  GridWords words;
  for (size_t i = 0; i < words.size(); ++i) {
    words[i] = with_seven_signs(kIq2XsGrid[block.entries[i] & 511], block.entries[i] >> 9);
  }
  apply_scales(codes_of(words), nibble_scales(half_to_float(block.scale) / 8, block.group_scales), out);
}

void decode_block(const BlockIq2S& block, float* out) {
  GridWords words;
  for (size_t group = 0; group < block.high_bits.size(); ++group) {
    for (size_t i = 0; i < 4; ++i) {
      const uint32_t index = block.indices[4 * group + i] | (((block.high_bits[group] >> (2 * i)) & 3) << 8);
      words[4 * group + i] = with_signs(kIq2SGrid[index], block.signs[4 * group + i]);
    }
  }
  apply_scales(codes_of(words), nibble_scales(half_to_float(block.scale) / 8, block.group_scales), out);
}

void decode_block(const BlockIq3Xxs& block, float* out) {
  const float scale = half_to_float(block.scale) / 4;
  GridWords words;
  std::array<float, 8> scales;
  for (size_t group = 0; group < scales.size(); ++group) {
    const auto bits = std::bit_cast<uint32_t>(block.signs_and_scales[group]);
    scales[group] = odd_multiple(scale, bits >> 28);
    const auto entry = [&](size_t i) { return kIq3XxsGrid[block.indices[8 * group + i]]; };
    for (size_t i = 0; i < 4; ++i) {
      words[4 * group + i] = with_seven_signs(join(entry(2 * i), entry(2 * i + 1)), bits >> (7 * i));
    }
  }
  apply_scales(codes_of(words), scales, out);
}

void decode_block(const BlockIq3S& block, float* out) {
  GridWords words;
  for (size_t group = 0; group < block.high_bits.size(); ++group) {
    const auto entry = [&](size_t i) {
      return kIq3SGrid[block.indices[8 * group + i] | (((block.high_bits[group] >> i) & 1) << 8)];
    };
    for (size_t i = 0; i < 4; ++i) {
      words[4 * group + i] = with_signs(join(entry(2 * i), entry(2 * i + 1)), block.signs[4 * group + i]);
    }
  }
  apply_scales(codes_of(words), nibble_scales(half_to_float(block.scale), block.group_scales), out);
}

}  // namespace tandem::quant

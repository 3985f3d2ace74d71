#pragma once

#include <array>
#include <bit>
#include <cstddef>
#include <cstdint>

#include "weights/quant/blocks.h"

/// What the decoders share. Each unpacks a block to one byte for each weight and then scales those bytes: two simple
/// loops, which compilers vectorise where they would not vectorise one that did both. The pragmas stop GCC from
/// unrolling a loop of 16 before it vectorises, which halves the speed.
namespace tandem::quant {

template <size_t kCount>
using Codes = std::array<int8_t, kCount>;

/// Computes weight = scale * code, with one scale for each of `kGroups` equal runs.
template <size_t kCount, size_t kGroups>
void apply_scales(const Codes<kCount>& codes, const std::array<float, kGroups>& scales, float* __restrict out) {
  constexpr size_t kRun = kCount / kGroups;
  for (size_t group = 0; group < kGroups; ++group) {
#pragma GCC unroll 1
    for (size_t i = 0; i < kRun; ++i)
      out[group * kRun + i] = scales[group] * static_cast<float>(codes[group * kRun + i]);
  }
}

/// Computes weight = scale * code + offset, with one scale and one offset for each run.
template <size_t kCount, size_t kGroups>
void apply_scales(const Codes<kCount>& codes, const std::array<float, kGroups>& scales,
                  const std::array<float, kGroups>& offsets, float* __restrict out) {
  constexpr size_t kRun = kCount / kGroups;
  for (size_t group = 0; group < kGroups; ++group) {
#pragma GCC unroll 1
    for (size_t i = 0; i < kRun; ++i) {
      out[group * kRun + i] = scales[group] * static_cast<float>(codes[group * kRun + i]) + offsets[group];
    }
  }
}

/// Splits bytes into fields of `kBits`. Each run of `kRun` bytes gives the lowest field of every byte, then the next
/// field of every byte, and so on.
template <int kBits, size_t kRun, size_t kBytes>
Codes<kBytes * 8 / kBits> unpack_fields(const Bytes<kBytes>& packed) {
  constexpr size_t kFields = 8 / kBits;
  Codes<kBytes * kFields> codes;
  for (size_t first = 0; first < kBytes; first += kRun) {
#pragma GCC unroll 1
    for (size_t i = 0; i < kRun; ++i) {
      for (size_t field = 0; field < kFields; ++field) {
        codes[first * kFields + field * kRun + i] =
            static_cast<int8_t>((packed[first + i] >> (field * kBits)) & ((1 << kBits) - 1));
      }
    }
  }
  return codes;
}

/// Puts `high` above the lowest `kLowBits` of each code.
template <int kLowBits, size_t kCount>
Codes<kCount> with_high_bits(Codes<kCount> codes, const Codes<kCount>& high) {
  for (size_t i = 0; i < kCount; ++i) codes[i] = static_cast<int8_t>(codes[i] | (high[i] << kLowBits));
  return codes;
}

template <size_t kCount>
Codes<kCount> centred(Codes<kCount> codes, int zero) {
  for (int8_t& code : codes) code = static_cast<int8_t>(code - zero);
  return codes;
}

/// For each byte, the values of its low nibble and, above that, of its high one.
template <const std::array<int8_t, 16>& kValues>
inline constexpr auto kValuePairs = [] {
  std::array<uint16_t, 256> table{};
  for (size_t byte = 0; byte < table.size(); ++byte) {
    table[byte] = std::bit_cast<uint16_t>(std::array{kValues[byte & 15], kValues[byte >> 4]});
  }
  return table;
}();

/// The values of the nibbles, in the order of unpack_fields<4, 16>.
template <const std::array<int8_t, 16>& kValues, size_t kBytes>
Codes<2 * kBytes> look_up_nibbles(const Bytes<kBytes>& packed) {
  Codes<2 * kBytes> codes;
  for (size_t first = 0; first < kBytes; first += 16) {
#pragma GCC unroll 1
    for (size_t i = 0; i < 16; ++i) {
      const uint16_t pair = kValuePairs<kValues>[packed[first + i]];
      codes[2 * first + i] = static_cast<int8_t>(pair);
      codes[2 * first + 16 + i] = static_cast<int8_t>(pair >> 8);
    }
  }
  return codes;
}

/// Field `index` of `kBits`, counting through the bytes from the lowest bit of the first.
template <int kBits, size_t kBytes>
int field_at(const Bytes<kBytes>& packed, size_t index) {
  constexpr size_t kFields = 8 / kBits;
  return (packed[index / kFields] >> (index % kFields * kBits)) & ((1 << kBits) - 1);
}

inline constexpr uint64_t kOneInEachByte = 0x0101010101010101;

/// For each value of eight bits, a word that has those bits in a byte each.
inline constexpr auto kBitsToBytes = [] {
  std::array<uint64_t, 256> table{};
  for (uint64_t bits = 0; bits < table.size(); ++bits) {
    for (int i = 0; i < 8; ++i) table[bits] |= ((bits >> i) & 1) << (8 * i);
  }
  return table;
}();

}  // namespace tandem::quant

#pragma once

#include <immintrin.h>

namespace tandem::cpu::TANDEM_ISA {

/// Gathers by loads and blends. The gather instruction is slower on AMD's processors, and on Intel's that have the
/// microcode against Downfall.
TANDEM_INLINE __m256i gather_eight(const uint32_t* table, const uint32_t* indices) {
  const auto entry = [&](size_t i)
                         TANDEM_INLINE_LAMBDA { return _mm256_set1_epi32(static_cast<int>(table[indices[i]])); };
  const auto two = [&](size_t i) TANDEM_INLINE_LAMBDA { return _mm256_blend_epi32(entry(i), entry(i + 1), 0xAA); };
  const auto four = [&](size_t i) TANDEM_INLINE_LAMBDA { return _mm256_blend_epi32(two(i), two(i + 2), 0xCC); };
  return _mm256_blend_epi32(four(0), four(4), 0xF0);
}

}  // namespace tandem::cpu::TANDEM_ISA

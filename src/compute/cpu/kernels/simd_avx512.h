#pragma once

// The operations of simd_portable.h, which describes them, for AVX-512 with BW, and with or without VNNI.

#include <immintrin.h>

#include "compute/cpu/kernels/amx.h"

namespace tandem::cpu::TANDEM_ISA {

inline constexpr size_t kIntegerTileTokens = 8;
inline constexpr size_t kFloatTileTokens = 12;
inline constexpr bool kUnrollsGroups = true;
inline constexpr bool kWidensCheaply = true;

template <class Vector>
TANDEM_INLINE void keep_in_registers(Vector (&panel)[1]) {
  asm volatile("" : "+v"(panel[0]));
}

template <class Vector>
TANDEM_INLINE void keep_in_registers(Vector (&panels)[2]) {
  asm volatile("" : "+v"(panels[0]), "+v"(panels[1]));
}

TANDEM_INLINE void obscure(Bits (&panel)[1]) { keep_in_registers(panel); }

TANDEM_INLINE Floats multiply_add(Floats a, Floats b, Floats c) { return _mm512_fmadd_ps(a, b, c); }
TANDEM_INLINE Floats larger_of(Floats a, Floats b) { return _mm512_max_ps(a, b); }
TANDEM_INLINE Floats smaller_of(Floats a, Floats b) { return _mm512_min_ps(a, b); }
TANDEM_INLINE Bits larger_of(Bits a, Bits b) { return Bits(_mm512_max_epu32(__m512i(a), __m512i(b))); }

TANDEM_INLINE Words multiply_bytes(Bits unsigned_bytes, Bits signed_bytes) {
  return Words(_mm512_maddubs_epi16(__m512i(unsigned_bytes), __m512i(signed_bytes)));
}

TANDEM_INLINE Bits with_signs_of(Bits bytes, Bits signs) {
  return Bits(_mm512_mask_sub_epi8(__m512i(bytes), _mm512_movepi8_mask(__m512i(signs)), __m512i{}, __m512i(bytes)));
}

TANDEM_INLINE Ints multiply_words(Words a, Bits b) { return Ints(_mm512_madd_epi16(__m512i(a), __m512i(b))); }

#if TANDEM_DOTS
TANDEM_INLINE Bits add_byte_dots(Bits sums, Bits unsigned_bytes, Bits signed_bytes) {
  return Bits(_mm512_dpbusd_epi32(__m512i(sums), __m512i(unsigned_bytes), __m512i(signed_bytes)));
}

TANDEM_INLINE Bits add_word_dots(Bits sums, Bits a, Bits b) {
  return Bits(_mm512_dpwssd_epi32(__m512i(sums), __m512i(a), __m512i(b)));
}
#else
Bits add_byte_dots(Bits sums, Bits unsigned_bytes, Bits signed_bytes);
TANDEM_INLINE Bits add_word_dots(Bits sums, Bits a, Bits b) { return sums + Bits(multiply_words(Words(a), b)); }
#endif

TANDEM_INLINE Bits multiply_high(Words a, Bits b) { return Bits(_mm512_mulhi_epi16(__m512i(a), __m512i(b))); }

TANDEM_INLINE Bits bytes_to_words(Bits bytes, uint32_t low, uint32_t high) {
  const Bits order = Bits{0, 4, 8, 12, 0, 4, 8, 12, 0, 4, 8, 12, 0, 4, 8, 12} * 0x01000100 + (low << 8 | high << 24);
  return Bits(_mm512_srai_epi16(_mm512_shuffle_epi8(__m512i(bytes), __m512i(order)), 8));
}

TANDEM_INLINE Bits look_up(const uint8_t* table, Bits nibbles) {
  return Bits(_mm512_shuffle_epi8(_mm512_broadcast_i32x4(load<__m128i>(table)), __m512i(nibbles)));
}

/// Gathers by loads and blends. The gather instruction is slower on AMD's processors, and on Intel's that have the
/// microcode against Downfall.
TANDEM_INLINE __m256i gather_eight(const uint32_t* table, const uint32_t* indices) {
  const auto entry = [&](size_t i)
                         TANDEM_INLINE_LAMBDA { return _mm256_set1_epi32(static_cast<int>(table[indices[i]])); };
  const auto two = [&](size_t i) TANDEM_INLINE_LAMBDA { return _mm256_blend_epi32(entry(i), entry(i + 1), 0xAA); };
  const auto four = [&](size_t i) TANDEM_INLINE_LAMBDA { return _mm256_blend_epi32(two(i), two(i + 2), 0xCC); };
  return _mm256_blend_epi32(four(0), four(4), 0xF0);
}

TANDEM_INLINE Bits gather(const uint32_t* table, const uint32_t* indices) {
  return Bits(
      _mm512_inserti64x4(_mm512_castsi256_si512(gather_eight(table, indices)), gather_eight(table, indices + 8), 1));
}

/// A permutation chooses among 64 entries, and leaves the indices that its mask skips for the next one.
template <size_t Entries>
TANDEM_INLINE Bits look_up_words(const uint16_t* table, Bits indices) {
  const auto all = __m512i(indices);
  const __m512i half = _mm512_set1_epi16(Entries / 2);
  if constexpr (Entries == 128) {
    const auto permute = [](const uint16_t* entries, __m512i words, __mmask32 mask) TANDEM_INLINE_LAMBDA {
      return _mm512_mask2_permutex2var_epi16(load<__m512i>(entries), words, mask, load<__m512i>(entries + 32));
    };
    const __m512i lower_done = permute(table, all, _mm512_testn_epi16_mask(all, half));
    return Bits(permute(table + 64, lower_done, _mm512_test_epi16_mask(all, half)));
  } else {
    return Bits(_mm512_mask_blend_epi16(_mm512_test_epi16_mask(all, half),
                                        __m512i(look_up_words<Entries / 2>(table, indices)),
                                        __m512i(look_up_words<Entries / 2>(table + Entries / 2, indices))));
  }
}

TANDEM_INLINE Bits load_bytes(const void* source) { return Bits(_mm512_cvtepu8_epi32(load<__m128i>(source))); }
TANDEM_INLINE Bits load_words(const void* source) { return Bits(_mm512_cvtepu16_epi32(load<__m256i>(source))); }
TANDEM_INLINE Floats load_halves(const void* source) { return _mm512_cvtph_ps(load<__m256i>(source)); }

TANDEM_INLINE void store_words(void* destination, Bits values) {
  store(destination, _mm512_cvtepi32_epi16(__m512i(values)));
}

TANDEM_INLINE void store_halves(void* destination, Floats values) {
  store(destination, _mm512_maskz_cvtps_ph(0xFFFF, values, _MM_FROUND_TO_NEAREST_INT));
}

}  // namespace tandem::cpu::TANDEM_ISA

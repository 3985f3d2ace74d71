#pragma once

// What an instruction set must supply, in the compiler's generic vectors.

#include "weights/quant/half.h"

namespace tandem::cpu::TANDEM_ISA {

/// How many tokens' accumulators fit in registers.
inline constexpr size_t kIntegerTileTokens = 2;
inline constexpr size_t kFloatTileTokens = 2;

/// Whether to unroll the loop over a slab's groups, which saves a few shifts for larger code.
inline constexpr bool kUnrollsGroups = false;

/// Whether multiply_words() is fast enough to follow every multiply_bytes(), as the products of Passes::Signed need.
inline constexpr bool kWidensCheaply = false;

/// Stops the compiler from reordering a chain of sums, which would spill it.
template <class Vector, size_t N>
TANDEM_INLINE void keep_in_registers(Vector (& /*vectors*/)[N]) {}

/// Makes the compiler forget what the vectors hold.
TANDEM_INLINE void obscure(Bits (&panel)[kPanelVectors]) { asm volatile("" : "+m"(panel)); }

/// a * b + c. An instruction set either always fuses it or never does.
TANDEM_INLINE Floats multiply_add(Floats a, Floats b, Floats c) { return a * b + c; }

/// larger_of() and smaller_of() give `b` if either argument is NaN.
template <class Vector>
TANDEM_INLINE Vector larger_of(Vector a, Vector b) {
  return a > b ? a : b;
}
TANDEM_INLINE Floats smaller_of(Floats a, Floats b) { return a < b ? a : b; }

/// Each word is the sum of its two bytes' products, which must fit.
TANDEM_INLINE Words multiply_bytes(Bits unsigned_bytes, Bits signed_bytes) {
  using SignedWords = int16_t __attribute__((vector_size(4 * kLanes)));
  const auto a = Words(unsigned_bytes);
  const auto low = Words(SignedWords(Words(signed_bytes) << 8) >> 8);
  const auto high = Words(SignedWords(signed_bytes) >> 8);
  return (a & 0xFF) * low + (a >> 8) * high;
}

/// Negates each of `bytes` whose counterpart in `signs` is negative. Where that is zero, the result may be anything.
TANDEM_INLINE Bits with_signs_of(Bits bytes, Bits signs) {
  return Bits(SignedBytes(signs) < 0 ? -SignedBytes(bytes) : SignedBytes(bytes));
}

/// Each lane is the sum of its two signed words' products.
TANDEM_INLINE Ints multiply_words(Words a, Bits b) {
  return (Ints(Bits(a) << 16) >> 16) * (Ints(b << 16) >> 16) + (Ints(a) >> 16) * (Ints(b) >> 16);
}

/// Adds to each lane the products of its four bytes, or of its two signed words.
TANDEM_INLINE Bits add_byte_dots(Bits sums, Bits unsigned_bytes, Bits signed_bytes) {
  for (uint32_t shift = 0; shift < 32; shift += 8) {
    sums += (unsigned_bytes >> shift & 0xFF) * Bits(Ints(signed_bytes << (24 - shift)) >> 24);
  }
  return sums;
}
TANDEM_INLINE Bits add_word_dots(Bits sums, Bits a, Bits b) { return sums + Bits(multiply_words(Words(a), b)); }

/// Each word is the product of the signed high bytes of `a` and `b`. Their low bytes must be zero.
TANDEM_INLINE Bits multiply_high(Words a, Bits b) {
  using SignedWords = int16_t __attribute__((vector_size(4 * kLanes)));
  return Bits(Words(SignedWords(a) >> 8) * Words(SignedWords(b) >> 8));
}

/// Sign-extends two of each lane's four bytes to its two words.
TANDEM_INLINE Bits bytes_to_words(Bits bytes, uint32_t low, uint32_t high) {
  return (Bits(Ints(bytes << (24 - 8 * low)) >> 24) & 0xFFFF) | Bits(Ints(bytes << (24 - 8 * high)) >> 24) << 16;
}

/// Replaces each byte, which is below 16, with that entry of the table.
inline Bits look_up(const uint8_t* table, Bits nibbles) {
  uint8_t bytes[sizeof(Bits)];
  store(bytes, nibbles);
  for (uint8_t& byte : bytes) byte = table[byte];
  return load<Bits>(bytes);
}

/// Each lane is the entry that its index names.
inline Bits gather(const uint32_t* table, const uint32_t* indices) {
  Bits entries{};
  for (size_t i = 0; i < kLanes; ++i) entries[i] = table[indices[i]];
  return entries;
}

/// Each word is the entry that its index names. Only sets of 16 lanes need it.
template <size_t Entries>
inline Bits look_up_words(const uint16_t* table, Bits indices) {
  auto words = Words(indices);
  for (size_t i = 0; i < 2 * kLanes; ++i) words[i] = table[words[i]];
  return Bits(words);
}

/// Packs four vectors of values that fit signed bytes, in order. Only eight_lanes/ needs it.
inline Bits pack_bytes(const Ints (&values)[4]) {
  int8_t bytes[sizeof(Bits)];
  for (size_t i = 0; i < sizeof bytes; ++i) bytes[i] = static_cast<int8_t>(values[i / kLanes][i % kLanes]);
  return load<Bits>(bytes);
}

using LaneBytes = uint8_t __attribute__((vector_size(kLanes)));
using LaneWords = uint16_t __attribute__((vector_size(2 * kLanes)));

/// Widen unsigned bytes or words to one in each lane, and narrow them back.
TANDEM_INLINE Bits load_bytes(const void* source) { return __builtin_convertvector(load<LaneBytes>(source), Bits); }
TANDEM_INLINE Bits load_words(const void* source) { return __builtin_convertvector(load<LaneWords>(source), Bits); }
TANDEM_INLINE void store_words(void* destination, Bits values) {
  store(destination, __builtin_convertvector(values, LaneWords));
}

TANDEM_INLINE Floats load_halves(const void* source) {
  const Bits halves = load_words(source);
  const Bits magnitude = (halves & 0x7FFF) << 13;
  const Bits not_finite = Bits(Ints(0x0F7FFFFF - magnitude) >> 31) & 0x7F800000;
  return Floats(Bits(Floats(magnitude) * 0x1p112F) | not_finite | (halves & 0x8000) << 16);
}

/// This set is built for the baseline processor, so it alone may share an inline function with other code.
inline void store_halves(void* destination, Floats values) {
  LaneWords halves{};
  for (size_t i = 0; i < kLanes; ++i) halves[i] = quant::float_to_half(values[i]);
  store(destination, halves);
}

}  // namespace tandem::cpu::TANDEM_ISA

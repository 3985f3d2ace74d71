#pragma once

#include <cstddef>

/// How panels hold the 32 codes of a group, for types of five or six bits. Files keep each code's high bits apart from
/// its low ones, and joining them takes longer than reading them from memory.
///
/// Here most codes lie whole in the low bits of a byte. The rest are the exclusive or of shifted words, whose spare
/// high bits are chosen to cancel the other bits that the shifts bring in, so that one mask is enough.
///
/// `word(i)` gives the group's words, and `step` picks four neighbouring codes. Each instruction set passes its own
/// type of `word`, so the linker cannot merge their instantiations.
namespace tandem::quant {

template <class Word>
[[gnu::always_inline]] constexpr auto five_bit_codes(const Word& word, size_t step) {
  if (step < 5) return word(step) & 0x1F1F1F1F;
  if (step == 7) return (word(4) >> 3 ^ word(1) >> 4 ^ word(3) >> 5) & 0x1F1F1F1F;
  return (word(2 * (step - 5)) >> 3 ^ word(2 * (step - 5) + 1) >> 6) & 0x1F1F1F1F;
}

template <class Word>
[[gnu::always_inline]] constexpr auto six_bit_codes(const Word& word, size_t step) {
  const size_t first = step / 4 * 3;
  if (step % 4 < 3) return word(first + step % 4) & 0x3F3F3F3F;
  return (word(first) >> 6 ^ word(first + 1) >> 4 ^ word(first + 2) >> 2) & 0x3F3F3F3F;
}

}  // namespace tandem::quant

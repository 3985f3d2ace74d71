#include "cpu/kernels/entry_points.h"
#include "cpu/kernels/vector_math.h"

namespace tandem::cpu::TANDEM_ISA {

uint32_t read_memory(const std::byte* bytes, size_t count) {
  Bits seen{};
  for (size_t i = 0; i + kCacheLine <= count; i += kCacheLine) {
    __builtin_prefetch(bytes + i + 32 * kCacheLine);
    seen |= load<Bits>(bytes + i) | load<Bits>(bytes + i + sizeof(Bits));
  }
  return largest_lane(seen);
}

uint64_t multiply_in_registers(uint64_t rounds) {
  constexpr size_t kPairs = 4;
  Words sums[kPairs][2] = {};
  Bits factors[2] = {splat_bits(1), splat_bits(2)};
  for (uint64_t round = 0; round < rounds; ++round) {
#pragma GCC unroll 16
    for (size_t i = 0; i < 4 * kPairs; ++i) {
      obscure(factors);
      Words products[2] = {multiply_bytes(factors[0], factors[1]), multiply_bytes(factors[1], factors[0])};
      keep_in_registers(products);
      sums[i % kPairs][0] += products[0];
      sums[i % kPairs][1] += products[1];
      keep_in_registers(sums[i % kPairs]);
    }
  }
  Words total{};
#pragma GCC unroll 4
  for (size_t i = 0; i < kPairs; ++i) total += sums[i][0] ^ sums[i][1];
  asm volatile("" : : "m"(total));
  return rounds * 4 * kPairs * 2 * sizeof(Bits);
}

}  // namespace tandem::cpu::TANDEM_ISA

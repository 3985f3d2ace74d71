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
  constexpr size_t kChains = 12;
  Words sums[kChains];
  for (size_t i = 0; i < kChains; ++i) sums[i] = Words(splat_bits(static_cast<uint32_t>(rounds + i)));
  const Bits factors = splat_bits(static_cast<uint32_t>(rounds));
  for (uint64_t round = 0; round < rounds; ++round) {
#pragma GCC unroll 12
    for (Words& sum : sums) {
      sum += multiply_bytes(Bits(sum), factors);
      keep_in_register(sum);
    }
  }
  asm volatile("" : : "m"(sums));
  return rounds * kChains * sizeof(Bits);
}

}  // namespace tandem::cpu::TANDEM_ISA

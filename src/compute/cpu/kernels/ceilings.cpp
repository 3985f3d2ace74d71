#include "compute/cpu/kernels/entry_points.h"
#include "compute/cpu/kernels/integer_tile.h"

namespace tandem::cpu::TANDEM_ISA {
namespace {

template <size_t Streams>
uint32_t read_streams(const std::byte* bytes, size_t count) {
  Bits seen{};
  const size_t gap = count / Streams;
  for (size_t i = 0; i + kCacheLine <= gap; i += kCacheLine) {
    prefetch<kCacheLine, Streams>(bytes + i + kPrefetchDistance / Streams, gap);
#pragma GCC unroll 8
    for (size_t part = 0; part < Streams * kCacheLine; part += sizeof(Bits)) {
      seen |= load<Bits>(bytes + part / kCacheLine * gap + i + part % kCacheLine);
    }
  }
  return largest_lane(seen);
}

}  // namespace

uint32_t read_memory(const std::byte* bytes, size_t count, bool in_streams) {
  return in_streams ? read_streams<kStreams>(bytes, count) : read_streams<1>(bytes, count);
}

uint64_t multiply_in_registers(uint64_t rounds) {
  constexpr size_t kChains = 10 / kPanelVectors;
  Bits sums[kChains][kPanelVectors] = {};
  Bits codes[kPanelVectors] = {splat_bits(1)};
  for (uint64_t round = 0; round < rounds; ++round) {
#pragma GCC unroll 32
    for (size_t i = 0; i < 3 * kChains; ++i) {
      obscure(codes);
      add_products<Passes::Whole>(sums[i % kChains], codes,
                                  [&](size_t /*v*/) TANDEM_INLINE_LAMBDA { return codes[0]; });
    }
  }
  Bits total{};
#pragma GCC unroll 16
  for (size_t i = 0; i < kChains * kPanelVectors; ++i) total += sums[i / kPanelVectors][i % kPanelVectors];
  asm volatile("" : : "m"(total));
  return rounds * 3 * kChains * kPanelVectors * sizeof(Bits);
}

}  // namespace tandem::cpu::TANDEM_ISA

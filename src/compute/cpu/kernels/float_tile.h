#pragma once

#include "compute/cpu/kernels/vector_math.h"

/// The one float product, which serves float weights, decoded weights and both halves of attention.
namespace tandem::cpu::TANDEM_ISA {

struct F32Element {
  static constexpr size_t kBytes = 4;
  TANDEM_INLINE static Floats widen(const std::byte* source) { return load<Floats>(source); }
};

struct F16Element {
  static constexpr size_t kBytes = 2;
  TANDEM_INLINE static Floats widen(const std::byte* source) { return load_halves(source); }
};

struct Bf16Element {
  static constexpr size_t kBytes = 2;
  TANDEM_INLINE static Floats widen(const std::byte* source) { return Floats(load_words(source) << 16); }
};

/// sums[token][lane] += x[token][i] * strip[i][lane], for each i below `length` in turn.
struct StripProduct {
  const std::byte* strip;
  size_t length;
  const float* x;
  size_t x_stride;
  float* sums;
  size_t sums_stride;
  const std::byte* prefetch;  ///< As many bytes as the strip has are prefetched from here.
};

template <class Element, size_t Tokens>
[[gnu::noinline]] void float_tile(const StripProduct& p, size_t first_token) {
  constexpr size_t kStepBytes = kPanelRows * Element::kBytes;
  const float* x = p.x + first_token * p.x_stride;
  float* out = p.sums + first_token * p.sums_stride;
  Floats sums[Tokens][kPanelVectors];
#pragma GCC unroll 16
  for (size_t i = 0; i < Tokens * kPanelVectors; ++i) {
    sums[i / kPanelVectors][i % kPanelVectors] =
        load<Floats>(out + i / kPanelVectors * p.sums_stride + i % kPanelVectors * kLanes);
  }
#pragma GCC unroll 2
  for (size_t i = 0; i < p.length; ++i) {
    __builtin_prefetch(p.prefetch + i * kStepBytes);
    Floats weights[kPanelVectors];
#pragma GCC unroll 4
    for (size_t v = 0; v < kPanelVectors; ++v)
      weights[v] = Element::widen(p.strip + i * kStepBytes + v * kLanes * Element::kBytes);
#pragma GCC unroll 16
    for (size_t t = 0; t < Tokens; ++t) {
      const Floats factor = splat(x[t * p.x_stride + i]);
#pragma GCC unroll 4
      for (size_t v = 0; v < kPanelVectors; ++v) sums[t][v] = multiply_add(weights[v], factor, sums[t][v]);
    }
  }
#pragma GCC unroll 16
  for (size_t i = 0; i < Tokens * kPanelVectors; ++i) {
    store(out + i / kPanelVectors * p.sums_stride + i % kPanelVectors * kLanes,
          sums[i / kPanelVectors][i % kPanelVectors]);
  }
}

/// Divides the tokens evenly among tiles, since a small tile cannot hide the latency of its multiply-adds.
template <class Element>
void multiply_strip(const StripProduct& product, size_t tokens) {
  size_t first = 0;
  for (size_t tiles = (tokens + kFloatTileTokens - 1) / kFloatTileTokens; tiles > 0; --tiles) {
    const size_t count = (tokens - first + tiles - 1) / tiles;
    with_count<kFloatTileTokens>(count, [&]<size_t N>(Count<N>) { float_tile<Element, N>(product, first); });
    first += count;
  }
}

}  // namespace tandem::cpu::TANDEM_ISA

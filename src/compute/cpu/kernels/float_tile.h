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

  size_t strips = 1;     ///< Up to kTilePanels, which share each load of `x`.
  size_t strip_gap = 0;  ///< From a strip's bytes to the next one's, and likewise for `prefetch`.
  size_t sums_gap = 0;
  bool starts_sums = false;  ///< Whether the sums start from zero, whatever their memory holds.
};

template <class Element, size_t Strips, size_t Tokens>
[[gnu::noinline]] void float_tile(const StripProduct& p, size_t first_token) {
  constexpr size_t kStepBytes = kPanelRows * Element::kBytes;
  constexpr size_t kVectors = Strips * kPanelVectors;
  const float* x = p.x + first_token * p.x_stride;
  const auto out = [first = p.sums + first_token * p.sums_stride, stride = p.sums_stride, gap = p.sums_gap](
                       size_t token, size_t v) TANDEM_INLINE_LAMBDA {
    return first + token * stride + v / kPanelVectors * gap + v % kPanelVectors * kLanes;
  };
  Floats sums[Tokens][kVectors] = {};
  if (!p.starts_sums) {
#pragma GCC unroll 32
    for (size_t i = 0; i < Tokens * kVectors; ++i)
      sums[i / kVectors][i % kVectors] = load<Floats>(out(i / kVectors, i % kVectors));
  }
#pragma GCC unroll 2
  for (size_t i = 0; i < p.length; ++i) {
    Floats weights[kVectors];
#pragma GCC unroll 4
    for (size_t v = 0; v < kVectors; ++v) {
      const size_t offset = v / kPanelVectors * p.strip_gap + i * kStepBytes;
      if (v % kPanelVectors == 0) __builtin_prefetch(p.prefetch + offset);
      weights[v] = Element::widen(p.strip + offset + v % kPanelVectors * kLanes * Element::kBytes);
    }
#pragma GCC unroll 16
    for (size_t t = 0; t < Tokens; ++t) {
      const Floats factor = splat(x[t * p.x_stride + i]);
#pragma GCC unroll 4
      for (size_t v = 0; v < kVectors; ++v) sums[t][v] = multiply_add(weights[v], factor, sums[t][v]);
    }
  }
#pragma GCC unroll 32
  for (size_t i = 0; i < Tokens * kVectors; ++i)
    store(out(i / kVectors, i % kVectors), sums[i / kVectors][i % kVectors]);
}

template <class Element>
void multiply_strips(const StripProduct& product, size_t tokens) {
  with_count<kTilePanels>(product.strips, [&]<size_t Strips>(Count<Strips>) {
    constexpr size_t kMost = Strips == 1 ? kFloatTileTokens : kIntegerTileTokens;
    for_each_tile(tokens, kMost, [&](size_t first, size_t count) {
      with_count<kMost>(count, [&]<size_t N>(Count<N>) { float_tile<Element, Strips, N>(product, first); });
    });
  });
}

}  // namespace tandem::cpu::TANDEM_ISA

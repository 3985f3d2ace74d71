#pragma once

#include "compute/cpu/kernels/integer_product.h"

/// The tile for types whose 256-value blocks have integer scales inside. A slab is summed exactly, in integers.
namespace tandem::cpu::TANDEM_ISA {

/// What multiples of the activations' sums a format subtracts.
enum class Minima {
  None,
  PerGroup,  ///< Paired with SlabScaled::group_sums.
  PerHalf,   ///< Paired with SlabScaled::centring.
  Centres,   ///< As PerGroup, but in the scales' own units, and so subtracted in integers.
};

/// weight = step * scale * code - minimum_step * minimum
struct SlabScales {
  Bits scale[2 * kSlabGroups][kPanelVectors];  ///< For each pass, in both words.
  Bits minimum[2 * kSlabGroups][kPanelVectors];
  Floats step[kPanelVectors];
  Floats minimum_step[kPanelVectors];
};

template <Passes P, Minima M>
struct SlabScheme {
  using Slab = SlabScaled;
  using Scales = SlabScales;
  static constexpr Passes kPasses = P;
  static constexpr size_t kAmxColumns = 64;

  TANDEM_INLINE static Ints sum_minima(const Scales& scales, const Slab& x, size_t vector) {
    constexpr size_t kTerms = M == Minima::PerHalf ? 2 * kSlabGroups : kSlabGroups / 2;
    Bits total{};
#pragma GCC unroll 16
    for (size_t i = 0; i < kTerms; ++i) {
      const Bits sums = broadcast_four_bytes(M == Minima::PerHalf ? x.centring[i] : x.group_sums + 2 * i);
      total = add_word_dots(total, scales.minimum[i][vector], sums);
    }
    return Ints(total);
  }

  /// Adds a slab's integer total, with all its float scales, to a token's sum.
  TANDEM_INLINE static Floats add_slab(Floats sum, Ints total, const Scales& scales, const Slab& x, size_t vector) {
    if constexpr (M == Minima::Centres) total -= sum_minima(scales, x, vector);
    Floats product = to_floats(total) * scales.step[vector];
    if constexpr (M == Minima::PerGroup || M == Minima::PerHalf) {
      product = multiply_add(to_floats(sum_minima(scales, x, vector)), -scales.minimum_step[vector], product);
    }
    return multiply_add(product, splat(x.scale), sum);
  }

  /// `scales` has an entry for each panel.
  template <size_t Tokens, class Codes>
  TANDEM_INLINE static void tile(const Codes& codes, const Scales* scales, size_t /*groups*/, TileTokens<Slab> tokens) {
    constexpr size_t kVectors = Codes::kVectors;
    Ints totals[Tokens][kVectors] = {};
    for_each_group<Codes::kPeriod>(kSlabGroups, [&](size_t group) TANDEM_INLINE_LAMBDA {
      codes.begin_group(group);
#pragma GCC unroll 2
      for (size_t pass = 0; pass < PassShape<P>::kCount; ++pass) {
        Bits sums[Tokens][kVectors];
        sum_pass<P>(codes, tokens.x, group, pass, sums);
#pragma GCC unroll 16
        for (size_t i = 0; i < Tokens * kVectors; ++i) {
          const size_t v = i / Tokens;
          const Bits scale = scales[v / kPanelVectors].scale[group * PassShape<P>::kCount + pass][v % kPanelVectors];
          totals[i % Tokens][v] += scale_sums<P>(sums[i % Tokens][v], scale);
        }
      }
    });
#pragma GCC unroll 16
    for (size_t i = 0; i < Tokens * kVectors; ++i) {
      const size_t t = i / kVectors;
      const size_t v = i % kVectors;
      float* out = tokens.out(t, v);
      store(out, add_slab(load<Floats>(out), totals[t][v], scales[v / kPanelVectors], tokens.x[t], v % kPanelVectors));
    }
  }
};

}  // namespace tandem::cpu::TANDEM_ISA

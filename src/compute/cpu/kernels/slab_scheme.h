#pragma once

#include "compute/cpu/kernels/integer_tile.h"

/// The tile for types whose 256-value blocks have integer scales inside. A slab is summed exactly, in integers.
namespace tandem::cpu::TANDEM_ISA {

/// What multiples of the activations' sums a format subtracts.
enum class Minima {
  None,
  PerGroup,  ///< Paired with SlabScaled::group_sums.
  PerHalf,   ///< Paired with SlabScaled::centring.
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

  TANDEM_INLINE static Ints sum_minima(const Scales& scales, const Slab& x, size_t vector) {
    constexpr size_t kTerms = M == Minima::PerGroup ? kSlabGroups / 2 : 2 * kSlabGroups;
    Bits total{};
#pragma GCC unroll 16
    for (size_t i = 0; i < kTerms; ++i) {
      const Bits sums = broadcast_four_bytes(M == Minima::PerGroup ? x.group_sums + 2 * i : x.centring[i]);
      total = add_word_dots(total, scales.minimum[i][vector], sums);
    }
    return Ints(total);
  }

  template <size_t Tokens, class Codes>
  TANDEM_INLINE static void tile(const Codes& codes, const Scales& scales, size_t /*groups*/, const Slab* x,
                                 float* out) {
    Ints totals[Tokens][kPanelVectors] = {};
    for_each_group<Codes::kPeriod>(kSlabGroups, [&](size_t group) TANDEM_INLINE_LAMBDA {
      codes.begin_group(group);
#pragma GCC unroll 2
      for (size_t pass = 0; pass < PassShape<P>::kCount; ++pass) {
        Bits sums[Tokens][kPanelVectors];
        sum_pass<P>(codes, x, group, pass, sums);
#pragma GCC unroll 16
        for (size_t i = 0; i < Tokens * kPanelVectors; ++i) {
          const size_t v = i / Tokens;
          totals[i % Tokens][v] +=
              scale_sums<P>(sums[i % Tokens][v], scales.scale[group * PassShape<P>::kCount + pass][v]);
        }
      }
    });
#pragma GCC unroll 16
    for (size_t i = 0; i < Tokens * kPanelVectors; ++i) {
      const size_t t = i / kPanelVectors;
      const size_t v = i % kPanelVectors;
      Floats sum = to_floats(totals[t][v]) * scales.step[v];
      if constexpr (M != Minima::None) {
        sum = multiply_add(to_floats(sum_minima(scales, x[t], v)), -scales.minimum_step[v], sum);
      }
      store(out + i * kLanes, multiply_add(sum, splat(x[t].scale), load<Floats>(out + i * kLanes)));
    }
  }
};

}  // namespace tandem::cpu::TANDEM_ISA

#pragma once

#include <type_traits>

#include "compute/cpu/kernels/entry_points.h"
#include "compute/cpu/kernels/integer_tile.h"

/// Integer products on AMX's tile registers. They give the same integer totals as the vector tiles and share their
/// float arithmetic, so the bits are the same.
///
/// A register of activations has a token in each row. One of codes has a step in each row, as UnpackedCodes has. One of
/// totals has a token in each row, and the panel's rows across.
namespace tandem::cpu::TANDEM_ISA {

static_assert(kPanelVectors == 1 && kHasDots && !kHasSignedDots);

// Registers have no renaming, so each role has at least two, which take turns.
inline constexpr int kTotalsTile = 0;
inline constexpr int kActivationsTile = 2;
inline constexpr int kCodesTile = 4;

/// Shapes the registers for products over 32 or 64 columns.
TANDEM_INLINE void configure_amx(size_t columns) {
  AmxConfiguration configuration;
  for (int tile = 0; tile < 8; ++tile) {
    const bool holds_activations = tile >= kActivationsTile && tile < kCodesTile;
    configuration.row_bytes[tile] = static_cast<uint16_t>(holds_activations ? columns : sizeof(Bits));
    configuration.rows[tile] = static_cast<uint8_t>(tile >= kCodesTile ? columns / 4 : kAmxTokens);
  }
  amx_configure(configuration);
}

/// Calls `action(Count<i>())` for each i below N, since an instruction names its registers.
template <size_t N, class Action>
TANDEM_INLINE void for_each_count(const Action& action) {
  if constexpr (N > 1) for_each_count<N - 1>(action);
  action(Count<N - 1>());
}

/// For a slab with integer scales: each weight times its scale fits 16 bits, and is split in two bytes. The registers
/// can then sum a whole slab at once.
template <class Scheme>
class AmxSlab {
 public:
  using Totals = Ints[2][kAmxTokens];

  TANDEM_INLINE AmxSlab(const UnpackedCodes<Scheme::kPasses>& unpacked, const typename Scheme::Scales& scales,
                        size_t /*groups*/) {
    constexpr Passes kPasses = Scheme::kPasses;
    constexpr uint16_t kCentre = kCentreOf<kPasses>;
    for (size_t group = 0; group < kSlabGroups; ++group) {
#pragma GCC unroll 8
      for (size_t step = 0; step < kGroupSteps; ++step) {
        const auto codes = Words(unpacked.codes[group][0][step][0]);
        const auto scale =
            Words(scales.scale[group * PassShape<kPasses>::kCount + step / PassShape<kPasses>::kSteps][0]);
        const Words even = ((codes & 0xFF) - kCentre) * scale;
        const Words odd = ((codes >> 8) - kCentre) * scale;
        low_[group * kGroupSteps + step] = (even & 0xFF) | odd << 8;
        high_[group * kGroupSteps + step] = even >> 8 | (odd & 0xFF00);
      }
    }
  }

  TANDEM_INLINE void multiply(const SlabScaled* x, Totals& totals) const {
    amx_zero<kTotalsTile>();
    amx_zero<kTotalsTile + 1>();
    for_each_count<kSlabColumns / 64>([&]<size_t Part>(Count<Part>) TANDEM_INLINE_LAMBDA {
      constexpr int kX = kActivationsTile + Part % 2;
      constexpr int kLow = kCodesTile + Part % 2 * 2;
      amx_load<kX>(x->codes + 64 * Part, sizeof *x);
      amx_load<kLow>(low_ + 16 * Part, sizeof(Bits));
      amx_add_dots<kTotalsTile, kX, kLow, false>();
      amx_load<kLow + 1>(high_ + 16 * Part, sizeof(Bits));
      amx_add_dots<kTotalsTile + 1, kX, kLow + 1, true>();
    });
    amx_store<kTotalsTile>(totals[0], sizeof(Ints));
    amx_store<kTotalsTile + 1>(totals[1], sizeof(Ints));
  }

  TANDEM_INLINE Floats add_to(Floats sum, const Totals& totals, size_t token, const typename Scheme::Scales& scales,
                              const SlabScaled& x) const {
    return Scheme::add_slab(sum, totals[0][token] + totals[1][token] * 256, scales, x, 0);
  }

 private:
  Words low_[kSlabGroups * kGroupSteps];   ///< Unsigned.
  Words high_[kSlabGroups * kGroupSteps];  ///< Signed.
};

/// For a slab with a float scale in each group, whose totals must leave the registers one by one.
template <class Scheme>
class AmxGroups {
 public:
  using Totals = Ints[kSlabGroups][kAmxTokens];

  TANDEM_INLINE AmxGroups(const UnpackedCodes<Scheme::kPasses>& unpacked, const typename Scheme::Scales& /*scales*/,
                          size_t groups)
      : unpacked_(unpacked), groups_(groups) {}

  TANDEM_INLINE void multiply(const GroupScaled* x, Totals& totals) const {
    for (size_t first = 0; first < groups_; first += 2) {
      for_each_count<2>([&]<size_t Turn>(Count<Turn>) TANDEM_INLINE_LAMBDA {
        if (first + Turn == groups_) return;
        amx_zero<kTotalsTile + Turn>();
        amx_load<kActivationsTile + Turn>(x->codes + (first + Turn) * kGroupColumns, sizeof *x);
        amx_load<kCodesTile + Turn>(unpacked_.codes[first + Turn], sizeof(Bits));
        amx_add_dots<kTotalsTile + Turn, kActivationsTile + Turn, kCodesTile + Turn, false>();
      });
      amx_store<kTotalsTile>(totals[first], sizeof(Ints));
      amx_store<kTotalsTile + 1>(totals[first + 1], sizeof(Ints));
    }
  }

  TANDEM_INLINE Floats add_to(Floats sum, const Totals& totals, size_t token, const typename Scheme::Scales& scales,
                              const GroupScaled& x) const {
    for (size_t group = 0; group < groups_; ++group)
      sum = Scheme::add_group(sum, totals[group][token], scales, x, group, 0);
    return sum;
  }

 private:
  const UnpackedCodes<Scheme::kPasses>& unpacked_;
  size_t groups_;
};

/// Multiplies one slab of each panel with all tokens, of which there are at least kAmxTokens. The last block of tokens
/// reaches back into the one before, so that no load passes their end.
template <class Scheme>
[[gnu::noinline]] void multiply_by_amx(const UnpackedCodes<Scheme::kPasses>* codes,
                                       const typename Scheme::Scales* scales, size_t groups,
                                       const typename Scheme::Slab* x, const PanelProduct& product,
                                       SpreadPrefetch next_slabs) {
  using Weights = std::conditional_t<Scheme::kAmxColumns == kGroupColumns, AmxGroups<Scheme>, AmxSlab<Scheme>>;
  const size_t tokens = product.tokens;
  const auto start_of = [&](size_t first) TANDEM_INLINE_LAMBDA { return smaller(first, tokens - kAmxTokens); };
  for (size_t p = 0; p < product.panels; ++p, next_slabs.first += next_slabs.panel_bytes) {
    const Weights weights(codes[p], scales[p], groups);
    SpreadPrefetch next_slab = next_slabs;
    typename Weights::Totals totals[2];
    weights.multiply(x, totals[0]);
    for (size_t first = 0, turn = 0; first < tokens; first += kAmxTokens, turn ^= 1) {
      // The next block is multiplied while the vector units scale this one.
      if (first + kAmxTokens < tokens) weights.multiply(x + start_of(first + kAmxTokens), totals[turn ^ 1]);
      for (size_t token = first; token < smaller(first + kAmxTokens, tokens); ++token) {
        next_slab.advance<1>(1);
        float* out = product.sums + (p * tokens + token) * kPanelRows;
        store(out, weights.add_to(load<Floats>(out), totals[turn], token - start_of(first), scales[p], x[token]));
      }
    }
  }
}

}  // namespace tandem::cpu::TANDEM_ISA

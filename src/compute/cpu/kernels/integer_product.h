#pragma once

#include "compute/cpu/kernels/entry_points.h"
#include "compute/cpu/kernels/integer_tile.h"

#if TANDEM_AMX
#include "compute/cpu/kernels/amx_product.h"
#endif

/// Walks a product's slabs and tokens, in the tiles of a format's Scheme.
namespace tandem::cpu::TANDEM_ISA {

/// A tile of two panels has two sums and two totals for each token, in 32 registers.
inline constexpr size_t kPairTileTokens = 6;

/// One slab of a product's panels, unpacked.
template <class Scheme>
struct UnpackedSlabs {
  UnpackedCodes<Scheme::kPasses> codes[kTilePanels];
  typename Scheme::Scales scales[kTilePanels];
  size_t groups;
};

/// Multiplies unpacked slabs with all tokens, and spreads the prefetch of the next ones over their tiles.
template <class Scheme, size_t Panels>
[[gnu::noinline]] void multiply_unpacked(const UnpackedSlabs<Scheme>& slabs, const typename Scheme::Slab* x,
                                         const PanelProduct& product, SpreadPrefetch next_slabs) {
  constexpr size_t kMost = Panels == 1 ? kIntegerTileTokens : kPairTileTokens;
  constexpr size_t kLeast = Panels == 1 ? 1 : (kFewTokens + 1) / 2;
  const size_t tokens = product.tokens;
  const auto* next_x = reinterpret_cast<const std::byte*>(x) + product.slab_stride;
  float* const sums = product.sums;
  for_each_tile(tokens, kMost, [&](size_t first, size_t count) TANDEM_INLINE_LAMBDA {
    next_slabs.advance<Panels>(count);
    const CachedCodes<Scheme::kPasses, Panels, kMost * sizeof(*x)> codes{
        slabs.codes, first + count < tokens ? reinterpret_cast<const std::byte*>(x + first + count) : next_x};
    with_count<kMost, kLeast>(count, [&]<size_t N>(Count<N>) TANDEM_INLINE_LAMBDA {
      Scheme::template tile<N>(codes, slabs.scales, slabs.groups,
                               {x + first, sums + first * kPanelRows, tokens * kPanelRows});
    });
  });
}

template <class Slab>
TANDEM_INLINE const Slab* activations_at(const PanelProduct& product, size_t slab) {
  return reinterpret_cast<const Slab*>(product.activations + slab * product.slab_stride);
}

/// Unpacks each slab once for all tokens, by `unpack(slab, groups, codes, scales)`. A slab's row has `RowBytes`.
template <class Scheme, size_t RowBytes, class Unpack>
TANDEM_INLINE void multiply_many(const PanelProduct& product, [[maybe_unused]] Units units, const Unpack& unpack) {
  constexpr size_t kSlabBytes = RowBytes * kPanelRows;
  const size_t all_groups = product.columns / kGroupColumns;
  const size_t panel_bytes = all_groups * kSlabBytes / kSlabGroups;
  UnpackedSlabs<Scheme> slabs;
  for (size_t index = 0; index * kSlabGroups < all_groups; ++index) {
    slabs.groups = smaller(kSlabGroups, all_groups - index * kSlabGroups);
    for (size_t p = 0; p < (kTilePanels == 1 ? 1 : product.panels); ++p)
      unpack(product.panel + p * panel_bytes + index * kSlabBytes, slabs.groups, slabs.codes[p], slabs.scales[p]);
    const auto* x = activations_at<typename Scheme::Slab>(product, index);
    const SpreadPrefetch next_slabs{slab_ahead(product, index * kSlabBytes, kSlabBytes, panel_bytes), panel_bytes,
                                    kSlabBytes / product.tokens + 1};
#if TANDEM_AMX
    if (units == Units::Amx) {
      if (index == 0) configure_amx(Scheme::kAmxColumns);
      multiply_by_amx<Scheme>(slabs.codes, slabs.scales, slabs.groups, x, product, next_slabs);
      continue;
    }
#endif
    with_count<kTilePanels>(product.panels, [&]<size_t Panels>(Count<Panels>) {
      multiply_unpacked<Scheme, Panels>(slabs, x, product, next_slabs);
    });
  }
}

template <class Format>
[[gnu::noinline]] void multiply_few(const PanelProduct& product) {
  using Scheme = typename Format::Scheme;
  constexpr size_t kSlabBytes = Format::kBytes * kPanelRows;
  const size_t all_groups = product.columns / kGroupColumns;
  typename Scheme::Scales scales;
  for (size_t index = 0; index * kSlabGroups < all_groups; ++index) {
    const std::byte* slab = product.panel + index * kSlabBytes;
    const size_t groups = smaller(kSlabGroups, all_groups - index * kSlabGroups);
    Format::scales(slab, groups, scales);
    PackedCodes<Format> codes{
        slab, slab_ahead(product, index * kSlabBytes, kSlabBytes, all_groups * kSlabBytes / kSlabGroups)};
    if (const Upcoming& next = product.upcoming; next.streams != nullptr) {
      codes = {slab, next.streams + index * kSlabBytes / kStreams, next.stream_gap};
    } else {
      __builtin_prefetch(slab + kPageWalkDistance, 0, 2);
    }
    with_count<kIntegerTileTokens>(product.tokens, [&]<size_t N>(Count<N>) {
      Scheme::template tile<N>(codes, &scales, groups,
                               {activations_at<typename Scheme::Slab>(product, index), product.sums, 0});
    });
  }
}

/// A few tokens take their codes in registers. More share them through the first-level cache.
template <class Format>
[[gnu::noinline]] bool multiply_integers(const PanelProduct& product, Units units) {
  static_assert(kIntegerTileTokens <= kFewTokens);
  if (product.tokens <= kIntegerTileTokens) {
    multiply_few<Format>(product);
    return true;
  }
  multiply_many<typename Format::Scheme, Format::kBytes>(
      product, units, [](const std::byte* slab, size_t groups, auto& codes, auto& scales) TANDEM_INLINE_LAMBDA {
        Format::scales(slab, groups, scales);
        codes.template unpack<Format>(slab, groups);
      });
  return true;
}

}  // namespace tandem::cpu::TANDEM_ISA

// Products with the types whose indices choose eight or four weights at once from a grid. quant/decode.cpp reads
// the same fields one row at a time.
//
// Eight columns become a word of nibbles, each a level's index in three bits with a sign above them. A format has
//   kBytes, kPasses, kCodebook (for those nibbles), kGrid, kEntryColumns, kScaleColumns, step(slab, vector),
//   the stored scale(slab, half, vector), indices(slab, entry, vector) and signs(slab, eight, vector).
// indices() gives the entry's index in the low word, and in the high one that of the entry kPairGap later.

#include <type_traits>

#include "compute/cpu/kernels/entry_points.h"
#include "compute/cpu/kernels/slab_scheme.h"
#include "weights/quant/codebooks.h"

namespace tandem::cpu::TANDEM_ISA {
namespace {

constexpr size_t kGroupEights = kGroupColumns / 8;

/// The bits from field `index` up, of those of `Width` bits that begin at word `first`.
template <size_t Width>
TANDEM_INLINE Bits from_field(const std::byte* slab, size_t first, size_t index, size_t vector) {
  return packed_word(slab, first + index / (32 / Width), vector) >> static_cast<uint32_t>(index % (32 / Width) * Width);
}

template <size_t Width>
TANDEM_INLINE Bits field(const std::byte* slab, size_t first, size_t index, size_t vector) {
  return from_field<Width>(slab, first, index, vector) & ((1U << Width) - 1);
}

/// The indices of entries `entry` and `entry` + 2, whose low bytes start the slab. `high` has the first one's other
/// `Width` bits at its bottom, and each later entry's `Stride` bits further up.
template <uint32_t Width, uint32_t Stride>
TANDEM_INLINE Bits two_indices(const std::byte* slab, size_t entry, size_t vector, Bits high) {
  constexpr uint32_t kMask = (1U << Width) - 1;
  uint32_t copies = 1U << 8 | 1U << (24 - 2 * Stride);
  asm("" : "+r"(copies));  // Or the compiler turns one multiplication into shifts and sums.
  const Bits low = packed_word(slab, entry / 4, vector) >> static_cast<uint32_t>(entry % 4 * 8) & 0x00FF00FF;
  return low | ((high & (kMask | kMask << 2 * Stride)) * copies & kMask * 0x01000100);
}

/// Moves seven signs to their nibbles' top bits. The four shifted copies that the product adds do not overlap.
TANDEM_INLINE Bits spread_seven(Bits signs) {
  uint32_t copies = 0x01020408;
  asm("" : "+r"(copies));  // Or the compiler turns one multiplication into five shifts and sums.
  return (signs & 127) * copies & 0x88888888;
}

TANDEM_INLINE Bits eight_signs(Bits signs) { return spread_seven(signs) | signs >> 7 << 31; }

/// The eighth sign makes the number of minus signs even. The product sums the others in its top bit.
TANDEM_INLINE Bits seven_signs(Bits signs) {
  const Bits spread = spread_seven(signs);
  return spread | (spread * 0x11111111 & 0x80000000);
}

TANDEM_INLINE Bits eight_equal_signs(Bits word, size_t bit) {
  return Bits(Ints(word << static_cast<uint32_t>(31 - bit)) >> 31) & 0x88888888;
}

/// For a format whose indices are whole bytes: a group's `GroupEntries` are from word 2 * group on.
template <size_t GroupEntries>
struct ByteIndices {
  static constexpr size_t kPairGap = 2;
  TANDEM_INLINE static Bits indices(const std::byte* slab, size_t entry, size_t v) {
    const Bits word = packed_word(slab, entry / GroupEntries * 2 + entry % GroupEntries / 4, v);
    return word >> static_cast<uint32_t>(entry % 2 * 8) & 0x00FF00FF;
  }
};

/// The bits of `ones` where `mask` is set, and elsewhere those of `zeros`.
TANDEM_INLINE Bits select_bits(uint32_t mask, Bits ones, Bits zeros) { return ((ones ^ zeros) & mask) ^ zeros; }

struct NibbleValues {
  int values[16] = {};
  constexpr int operator[](size_t nibble) const { return values[nibble]; }
};

template <size_t Levels>
consteval NibbleValues signed_levels(const uint8_t (&levels)[Levels], int divisor = 1) {
  NibbleValues signed_values;
  for (size_t i = 0; i < Levels; ++i) {
    signed_values.values[i] = levels[i] / divisor;
    signed_values.values[8 + i] = -levels[i] / divisor;
  }
  return signed_values;
}

/// The weights are -1, 0 and 1, shifted up or down by an eighth, and counted in eighths.
struct Iq1 {
  static constexpr Passes kPasses = Passes::CentredHalves;
  static constexpr Codebook<kPasses, kCentreOf<kPasses>> kCodebook{NibbleValues{{-7, 1, 9, 0, 0, 0, 0, 0, -9, -1, 7}}};
  static constexpr const auto& kGrid = quant::kIq1Nibbles;
  static constexpr size_t kEntryColumns = 8;
};

struct Iq1S : Iq1 {
  static constexpr size_t kBytes = 50;
  TANDEM_INLINE static Floats step(const std::byte* slab, size_t v) { return packed_half(slab, 12, v) / 8; }
  static constexpr size_t kScaleColumns = 32;
  TANDEM_INLINE static Bits scale(const std::byte* slab, size_t half, size_t v) {
    return field<16>(slab, 8, half / 2, v) >> 12 & 7;
  }
  static constexpr size_t kPairGap = 2;
  TANDEM_INLINE static Bits indices(const std::byte* slab, size_t entry, size_t v) {
    return two_indices<3, 3>(slab, entry, v,
                             from_field<16>(slab, 8, entry / 4, v) >> static_cast<uint32_t>(entry % 4 * 3));
  }
  TANDEM_INLINE static Bits signs(const std::byte* slab, size_t eight, size_t v) {
    return eight_equal_signs(packed_word(slab, 8 + eight / 8, v), eight / 4 % 2 * 16 + 15);
  }
};

struct Iq1M : Iq1 {
  static constexpr size_t kBytes = 56;
  TANDEM_INLINE static Floats step(const std::byte* slab, size_t v) {
    Bits half{};
#pragma GCC unroll 4
    for (uint32_t i = 0; i < 4; ++i) half |= field<16>(slab, 12, i, v) >> 12 << 4 * i;
    return low_half(half) / 8;
  }
  static constexpr size_t kScaleColumns = 16;
  TANDEM_INLINE static Bits scale(const std::byte* slab, size_t half, size_t v) {
    return field<16>(slab, 12, half / 4, v) >> static_cast<uint32_t>(half % 4 * 3) & 7;
  }
  static constexpr size_t kPairGap = 2;
  TANDEM_INLINE static Bits indices(const std::byte* slab, size_t entry, size_t v) {
    return two_indices<3, 4>(slab, entry, v, from_field<4>(slab, 8, entry, v));
  }
  TANDEM_INLINE static Bits signs(const std::byte* slab, size_t eight, size_t v) {
    return eight_equal_signs(packed_word(slab, 8 + eight / 8, v), eight % 8 * 4 + 3);
  }
};

/// The half-precision step follows `Words` words.
template <size_t Words>
struct Iq2 {
  static constexpr size_t kBytes = 4 * Words + 2;
  static constexpr Passes kPasses = Passes::WideHalves;
  static constexpr Codebook<kPasses, kCentreOf<kPasses>> kCodebook{signed_levels(quant::kIq2Levels)};
  static constexpr size_t kEntryColumns = 8;
  TANDEM_INLINE static Floats step(const std::byte* slab, size_t v) { return packed_half(slab, Words, v) / 8; }
};

struct Iq2Xxs : Iq2<16>, ByteIndices<4> {
  static constexpr const auto& kGrid = quant::kIq2XxsNibbles;
  static constexpr size_t kScaleColumns = 32;
  TANDEM_INLINE static Bits scale(const std::byte* slab, size_t half, size_t v) {
    return packed_word(slab, half | 1, v) >> 28;
  }
  TANDEM_INLINE static Bits signs(const std::byte* slab, size_t eight, size_t v) {
    return seven_signs(packed_word(slab, eight / 4 * 2 + 1, v) >> static_cast<uint32_t>(eight % 4 * 7));
  }
};

struct Iq2Xs : Iq2<18> {
  static constexpr const auto& kGrid = quant::kIq2XsNibbles;
  static constexpr size_t kScaleColumns = 16;
  TANDEM_INLINE static Bits scale(const std::byte* slab, size_t half, size_t v) { return field<4>(slab, 16, half, v); }
  static constexpr size_t kPairGap = 1;
  TANDEM_INLINE static Bits indices(const std::byte* slab, size_t entry, size_t v) {
    return packed_word(slab, entry / 2, v) & 0x01FF01FF;
  }
  TANDEM_INLINE static Bits signs(const std::byte* slab, size_t eight, size_t v) {
    return seven_signs(field<16>(slab, 0, eight, v) >> 9);
  }
};

struct Iq2S : Iq2<20> {
  static constexpr const auto& kGrid = quant::kIq2SNibbles;
  static constexpr size_t kScaleColumns = 16;
  TANDEM_INLINE static Bits scale(const std::byte* slab, size_t half, size_t v) { return field<4>(slab, 18, half, v); }
  static constexpr size_t kPairGap = 2;
  TANDEM_INLINE static Bits indices(const std::byte* slab, size_t entry, size_t v) {
    return two_indices<2, 2>(slab, entry, v, from_field<2>(slab, 16, entry, v));
  }
  TANDEM_INLINE static Bits signs(const std::byte* slab, size_t eight, size_t v) {
    return eight_signs(field<8>(slab, 8, eight, v));
  }
};

/// The levels are all even, and halving them lets 16 bits hold their sums.
struct Iq3Xxs : ByteIndices<8> {
  static constexpr size_t kBytes = 98;
  static constexpr Passes kPasses = Passes::CentredHalves;
  static constexpr Codebook<kPasses, kCentreOf<kPasses>> kCodebook{signed_levels(quant::kIq3XxsLevels, 2)};
  static constexpr const auto& kGrid = quant::kIq3XxsNibbles;
  static constexpr size_t kEntryColumns = 4;
  TANDEM_INLINE static Floats step(const std::byte* slab, size_t v) { return packed_half(slab, 24, v) / 2; }
  static constexpr size_t kScaleColumns = 32;
  TANDEM_INLINE static Bits scale(const std::byte* slab, size_t half, size_t v) {
    return packed_word(slab, 16 + half / 2, v) >> 28;
  }
  TANDEM_INLINE static Bits signs(const std::byte* slab, size_t eight, size_t v) {
    return seven_signs(packed_word(slab, 16 + eight / 4, v) >> static_cast<uint32_t>(eight % 4 * 7));
  }
};

struct Iq3S {
  static constexpr size_t kBytes = 110;
  static constexpr Passes kPasses = Passes::CentredHalves;
  static constexpr Codebook<kPasses, kCentreOf<kPasses>> kCodebook{signed_levels(quant::kIq3SLevels)};
  static constexpr const auto& kGrid = quant::kIq3SNibbles;
  static constexpr size_t kEntryColumns = 4;
  TANDEM_INLINE static Floats step(const std::byte* slab, size_t v) { return packed_half(slab, 27, v); }
  static constexpr size_t kScaleColumns = 32;
  TANDEM_INLINE static Bits scale(const std::byte* slab, size_t half, size_t v) {
    return field<4>(slab, 26, half / 2, v);
  }
  static constexpr size_t kPairGap = 2;
  TANDEM_INLINE static Bits indices(const std::byte* slab, size_t entry, size_t v) {
    return two_indices<1, 1>(slab, entry, v, from_field<1>(slab, 16, entry, v));
  }
  TANDEM_INLINE static Bits signs(const std::byte* slab, size_t eight, size_t v) {
    return eight_signs(field<8>(slab, 18, eight, v));
  }
};

/// Takes codes from a packed slab, as PackedCodes does for the other types.
template <class Format>
class GridCodes {
  /// Dot products cannot overflow, so a group with one scale takes one pass, and its codes are centred afterwards.
  static constexpr bool kTakesOnePass = kHasDots && Format::kScaleColumns == kGroupColumns;

 public:
  using Scheme = std::conditional_t<kTakesOnePass, SlabScheme<Passes::Whole, Minima::Centres>,
                                    SlabScheme<Format::kPasses, Minima::None>>;
  static constexpr size_t kPeriod = 1;
  static constexpr size_t kVectors = kPanelVectors;

  /// All pairs are stored before any is used. Indices are slow to pass from vector to scalar registers, and
  /// permutations would lengthen each step's chain beyond what the core overlaps.
  TANDEM_INLINE GridCodes(const std::byte* __restrict slab, const std::byte* ahead, SlabScales& __restrict scales)
      : slab_(slab), ahead_(ahead) {
#pragma GCC unroll 1
    for (size_t v = 0; v < kPanelVectors; ++v) {
      if constexpr (kPermutes || !kHasByteIndices) {
#pragma GCC unroll 64
        for (size_t pair = 0; pair < kSlabGroups * kGroupEntries / 2; ++pair) {
          Bits words = Format::indices(slab, pair / kGap * 2 * kGap + pair % kGap, v);
          if constexpr (kPermutes) words = look_up_words<kGridEntries>(Format::kGrid.folded, words);
          store(pairs_[pair][v], words);
        }
      }
      read_scales(v, scales);
    }
  }

  /// The compiler keeps an even step's nibbles for the next.
  TANDEM_INLINE Bits get(size_t group, size_t /*plane*/, size_t step, size_t v) const {
    return codes_of(nibbles(group, step / 2, v), step % 2);
  }

  TANDEM_INLINE void begin_group(size_t group) const {
    constexpr size_t kGroupBytes = Format::kBytes * kPanelRows / kSlabGroups;
    prefetch<kGroupBytes>(ahead_ + group * kGroupBytes);
  }

  TANDEM_INLINE void unpack(UnpackedCodes<Scheme::kPasses>& __restrict out) const {
#pragma GCC unroll 1
    for (size_t v = 0; v < kPanelVectors; ++v) {
#pragma GCC unroll 1
      for (size_t group = 0; group < kSlabGroups; ++group) {
#pragma GCC unroll 4
        for (size_t eight = 0; eight < kGroupEights; ++eight) {
          const Bits both = nibbles(group, eight, v);
          out.codes[group][0][2 * eight][v] = codes_of(both, 0);
          out.codes[group][0][2 * eight + 1][v] = codes_of(both, 1);
        }
      }
    }
  }

 private:
  static constexpr size_t kGap = Format::kPairGap;
  static constexpr size_t kGroupEntries = kGroupColumns / Format::kEntryColumns;
  static constexpr bool kHasByteIndices = std::is_base_of_v<ByteIndices<kGroupEntries>, Format>;
  static constexpr size_t kGridEntries = sizeof(Format::kGrid.folded) / sizeof(uint16_t);
  /// Permutations take time in proportion to the grid's size. On Zen 5, loads are faster from 1,024 entries up.
  static constexpr bool kPermutes = kLanes == 16 && kGridEntries <= 512;

  TANDEM_INLINE void read_scales(size_t v, SlabScales& __restrict scales) const {
    constexpr size_t kSlabPasses = kSlabGroups * PassShape<Scheme::kPasses>::kCount;
    scales.step[v] = Format::step(slab_, v);
#pragma GCC unroll 16
    for (size_t pass = 0; pass < kSlabPasses; ++pass) {
      const Bits stored = Format::scale(slab_, kTakesOnePass ? 2 * pass : pass, v);
      scales.scale[pass][v] = (stored * 0x20002) | 0x10001;  // n stands for 2n + 1.
    }
#pragma GCC unroll 4
    for (size_t i = 0; i < kSlabGroups / 2 && kTakesOnePass; ++i) {
      const Bits both = select_bits(0xFFFF, scales.scale[2 * i][v], scales.scale[2 * i + 1][v]);
      scales.minimum[i][v] = both * kCentreOf<Format::kPasses>;
    }
  }

  TANDEM_INLINE const auto& pair_with(size_t group, size_t entry, size_t v) const {
    return pairs_[group * kGroupEntries / 2 + entry / (2 * kGap) * kGap + entry % kGap][v];
  }

  TANDEM_INLINE Bits gathered(size_t group, size_t entry, size_t v) const {
    uint32_t indices[kLanes];
#pragma GCC unroll 16
    for (size_t lane = 0; lane < kLanes; ++lane) {
      if constexpr (kHasByteIndices) {
        const std::byte* words = slab_ + ((2 * group + entry / 4) * kPanelVectors + v) * sizeof(Bits);
        indices[lane] = load<uint8_t>(words + 4 * lane + entry % 4);
      } else {
        indices[lane] = pair_with(group, entry, v)[lane][entry / kGap % 2];
      }
    }
    return gather(Format::kGrid.entries, indices);
  }

  /// Unfolds the two eights that share their pairs, and takes one. The compiler keeps what the other needs.
  TANDEM_INLINE Bits unfolded(size_t group, size_t eight, size_t v) const {
    const auto pair = [&](size_t entry) TANDEM_INLINE_LAMBDA { return load<Bits>(pair_with(group, entry, v)); };
    const size_t first = eight & ~(kGap * Format::kEntryColumns / 8);
    Bits low_words, high_words;
    if constexpr (Format::kEntryColumns == 8) {
      low_words = pair(first) & 0x33333333;
      high_words = pair(first) >> 2 & 0x33333333;
    } else {
      low_words = select_bits(0x0F0F0F0F, pair(2 * first), pair(2 * first + 1) << 4);
      high_words = select_bits(0x0F0F0F0F, pair(2 * first) >> 4, pair(2 * first + 1));
    }
    return eight == first ? select_bits(0xFFFF, low_words, high_words << 16)
                          : select_bits(0xFFFF, low_words >> 16, high_words);
  }

  TANDEM_INLINE Bits nibbles(size_t group, size_t eight, size_t v) const {
    const Bits signs = Format::signs(slab_, group * kGroupEights + eight, v);
    if constexpr (kPermutes) return signs | unfolded(group, eight, v);
    if constexpr (Format::kEntryColumns == 8) return signs | gathered(group, eight, v);
    return signs | gathered(group, 2 * eight, v) | gathered(group, 2 * eight + 1, v) << 4;
  }

  TANDEM_INLINE static Bits codes_of(Bits eight_nibbles, size_t half) {
    return look_up(Format::kCodebook.planes[0], byte_field(eight_nibbles, 4 * half, 4));
  }

  const std::byte* slab_;
  const std::byte* ahead_;
  /// Two indices in each lane, or if kPermutes their folded entries.
  alignas(sizeof(Bits)) uint16_t pairs_[kSlabGroups * kGroupEntries / 2][kPanelVectors][kLanes][2];
};

/// One token, or with 32 registers two, take their codes in registers. More share them through the first-level cache.
template <class Format>
[[gnu::noinline]] bool multiply_grid(const PanelProduct& product, Units units) {
  using Scheme = typename GridCodes<Format>::Scheme;
  constexpr size_t kMostInRegisters = kLanes == 16 ? 2 : 1;
  if (product.tokens > kMostInRegisters) {
    multiply_many<Scheme, Format::kBytes>(
        product, units,
        [](const std::byte* slab, size_t /*groups*/, auto& codes, SlabScales& scales)
            TANDEM_INLINE_LAMBDA { GridCodes<Format>(slab, nullptr, scales).unpack(codes); });
    return true;
  }
  constexpr size_t kSlabBytes = Format::kBytes * kPanelRows;
  const size_t slabs = product.columns / kSlabColumns;
  SlabScales scales;
  for (size_t index = 0; index < slabs; ++index) {
    const std::byte* ahead = slab_ahead(product, index * kSlabBytes, kSlabBytes, slabs * kSlabBytes);
    const GridCodes<Format> codes(product.panel + index * kSlabBytes, ahead, scales);
    with_count<kMostInRegisters>(product.tokens, [&]<size_t N>(Count<N>) TANDEM_INLINE_LAMBDA {
      Scheme::template tile<N>(codes, &scales, kSlabGroups,
                               {activations_at<SlabScaled>(product, index), product.sums, 0});
    });
  }
  return true;
}

}  // namespace

bool multiply_grids(quant::Type type, const PanelProduct& product, Units units) {
  switch (type) {
    case quant::Type::IQ1_S: return multiply_grid<Iq1S>(product, units);
    case quant::Type::IQ1_M: return multiply_grid<Iq1M>(product, units);
    case quant::Type::IQ2_XXS: return multiply_grid<Iq2Xxs>(product, units);
    case quant::Type::IQ2_XS: return multiply_grid<Iq2Xs>(product, units);
    case quant::Type::IQ2_S: return multiply_grid<Iq2S>(product, units);
    case quant::Type::IQ3_XXS: return multiply_grid<Iq3Xxs>(product, units);
    case quant::Type::IQ3_S: return multiply_grid<Iq3S>(product, units);
    default: return false;
  }
}

}  // namespace tandem::cpu::TANDEM_ISA

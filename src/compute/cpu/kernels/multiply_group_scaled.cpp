// Products with the types whose blocks of 32 or 64 values each have a float scale.

#include "compute/cpu/kernels/entry_points.h"
#include "compute/cpu/kernels/integer_product.h"
#include "weights/quant/codebooks.h"

namespace tandem::cpu::TANDEM_ISA {
namespace {

/// weight = step * (code - centre) + base. A type has a fixed centre, or else a base in each block.
struct Affine {
  Floats step;
  Floats base;
};

struct GroupScales {
  Affine groups[kSlabGroups][kPanelVectors];
};

/// The centre of a type that has a base in each block.
constexpr int kNoCentre = -1;

constexpr bool kAppliesSigns = !kHasDots && kWidensCheaply;
constexpr Passes kBytePasses = kAppliesSigns ? Passes::Signed : kEightBitPasses;
constexpr int kByteCentre = kAppliesSigns ? 0 : kEightBitCentre;

template <Passes P, int Centre>
struct GroupScheme {
  using Slab = GroupScaled;
  using Scales = GroupScales;
  static constexpr Passes kPasses = P;
  static constexpr size_t kAmxColumns = kGroupColumns;

  /// Adds a group's integer total, with all its float scales, to a token's sum.
  TANDEM_INLINE static Floats add_group(Floats sum, Ints total, const Scales& scales, const Slab& x, size_t group,
                                        size_t vector) {
    const Affine& affine = scales.groups[group][vector];
    const auto code_sum = Ints(broadcast_four_bytes(&x.sums[group]));
    Floats product = to_floats(Centre > 0 ? total - code_sum * Centre : total) * affine.step;
    if constexpr (Centre == kNoCentre) product = multiply_add(affine.base, to_floats(code_sum), product);
    return multiply_add(product, splat(x.scales[group]), sum);
  }

  /// `scales` has an entry for each panel.
  template <size_t Tokens, class Codes>
  TANDEM_INLINE static void tile(const Codes& codes, const Scales* scales, size_t groups, TileTokens<Slab> tokens) {
    constexpr size_t kVectors = Codes::kVectors;
    // Only with dot products and 32 registers is there room to keep the float sums in them for a whole slab.
    constexpr bool kKeepsSums = kHasDots && kLanes == 16;
    Floats kept[Tokens * kVectors];
#pragma GCC unroll 16
    for (size_t i = 0; i < Tokens * kVectors && kKeepsSums; ++i)
      kept[i] = load<Floats>(tokens.out(i / kVectors, i % kVectors));
    for (size_t group = 0; group < groups; ++group) {
      codes.begin_group(group);
      Ints totals[Tokens][kVectors] = {};
#pragma GCC unroll 2
      for (size_t pass = 0; pass < PassShape<P>::kCount; ++pass) {
        Bits sums[Tokens][kVectors];
        sum_pass<P>(codes, tokens.x, group, pass, sums);
        const Bits place_value = splat_bits(P == Passes::Planes && pass == 1 ? 0x00100010 : 0x00010001);
#pragma GCC unroll 16
        for (size_t i = 0; i < Tokens * kVectors; ++i) {
          totals[i % Tokens][i / Tokens] += scale_sums<P>(sums[i % Tokens][i / Tokens], place_value);
        }
      }
#pragma GCC unroll 16
      for (size_t i = 0; i < Tokens * kVectors; ++i) {
        const size_t t = i / kVectors;
        const size_t v = i % kVectors;
        float* out = tokens.out(t, v);
        kept[i] = add_group(kKeepsSums ? kept[i] : load<Floats>(out), totals[t][v], scales[v / kPanelVectors],
                            tokens.x[t], group, v % kPanelVectors);
        if constexpr (!kKeepsSums) store(out, kept[i]);
      }
    }
#pragma GCC unroll 16
    for (size_t i = 0; i < Tokens * kVectors && kKeepsSums; ++i) store(tokens.out(i / kVectors, i % kVectors), kept[i]);
  }
};

/// Makes a format from a Block with kPasses, kCentre, kBytes, codes(block, plane, step, vector) and affine(block,
/// vector).
template <class Block>
struct Blocks {
  using Scheme = GroupScheme<Block::kPasses, Block::kCentre>;
  static constexpr size_t kBytes = Block::kBytes * kSlabGroups;
  static constexpr size_t kPeriod = 1;

  TANDEM_INLINE static Bits codes(const std::byte* slab, size_t group, size_t plane, size_t step, size_t v) {
    return Block::codes(slab + group * Block::kBytes * kPanelRows, plane, step, v);
  }

  TANDEM_INLINE static void scales(const std::byte* slab, size_t groups, GroupScales& out) {
    for (size_t group = 0; group < groups; ++group, slab += Block::kBytes * kPanelRows) {
#pragma GCC unroll 4
      for (size_t v = 0; v < kPanelVectors; ++v) out.groups[group][v] = Block::affine(slab, v);
    }
  }
};

TANDEM_INLINE Affine step_only(Floats step) { return {step, splat(0)}; }
TANDEM_INLINE Affine two_halves(Bits word) { return {low_half(word), low_half(word >> 16)}; }

struct Q40 {
  static constexpr Passes kPasses = Passes::Whole;
  static constexpr int kCentre = 8;
  static constexpr size_t kBytes = 18;
  TANDEM_INLINE static Bits codes(const std::byte* block, size_t /*plane*/, size_t step, size_t v) {
    return split_nibbles(block, 0, step, v);
  }
  TANDEM_INLINE static Affine affine(const std::byte* block, size_t v) { return step_only(packed_half(block, 4, v)); }
};

struct Q41 {
  static constexpr Passes kPasses = Passes::Whole;
  static constexpr int kCentre = kNoCentre;
  static constexpr size_t kBytes = 20;
  TANDEM_INLINE static Bits codes(const std::byte* block, size_t /*plane*/, size_t step, size_t v) {
    return split_nibbles(block, 1, step, v);
  }
  TANDEM_INLINE static Affine affine(const std::byte* block, size_t v) { return two_halves(packed_word(block, 0, v)); }
};

struct Q50 {
  static constexpr Passes kPasses = kFiveBitPasses;
  static constexpr int kCentre = 16;
  static constexpr size_t kBytes = 22;
  TANDEM_INLINE static Bits codes(const std::byte* block, size_t /*plane*/, size_t step, size_t v) {
    return quant::five_bit_codes(packed_words(block, 0, v), step);
  }
  TANDEM_INLINE static Affine affine(const std::byte* block, size_t v) { return step_only(packed_half(block, 5, v)); }
};

struct Q51 {
  static constexpr Passes kPasses = kFiveBitPasses;
  static constexpr int kCentre = kNoCentre;
  static constexpr size_t kBytes = 24;
  TANDEM_INLINE static Bits codes(const std::byte* block, size_t /*plane*/, size_t step, size_t v) {
    return quant::five_bit_codes(packed_words(block, 1, v), step);
  }
  TANDEM_INLINE static Affine affine(const std::byte* block, size_t v) { return two_halves(packed_word(block, 0, v)); }
};

struct Q80 {
  static constexpr Passes kPasses = kBytePasses;
  static constexpr int kCentre = kByteCentre;
  static constexpr size_t kBytes = 34;
  TANDEM_INLINE static Bits codes(const std::byte* block, size_t plane, size_t step, size_t v) {
    if (kPasses != Passes::Planes) return packed_word(block, step, v) ^ (kCentre == 0 ? 0x80808080 : 0);
    return byte_field(packed_word(block, step, v), 4 * plane, 4);
  }
  TANDEM_INLINE static Affine affine(const std::byte* block, size_t v) { return step_only(packed_half(block, 8, v)); }
};

struct Iq4Nl {
  static constexpr Passes kPasses = kBytePasses;
  static constexpr int kCentre = kByteCentre;
  static constexpr size_t kBytes = 18;
  static constexpr Codebook<kPasses, kCentre> kCodebook{quant::kIq4Values};
  TANDEM_INLINE static Bits codes(const std::byte* block, size_t plane, size_t step, size_t v) {
    return look_up(kCodebook.planes[plane], split_nibbles(block, 0, step, v));
  }
  TANDEM_INLINE static Affine affine(const std::byte* block, size_t v) { return step_only(packed_half(block, 4, v)); }
};

struct Mxfp4 {
  static constexpr Passes kPasses = kFiveBitPasses;
  static constexpr int kCentre = 12;
  static constexpr size_t kBytes = 17;
  static constexpr Codebook<kPasses, kCentre> kCodebook{quant::kMxfp4Values};
  TANDEM_INLINE static Bits codes(const std::byte* block, size_t /*plane*/, size_t step, size_t v) {
    return look_up(kCodebook.planes[0], split_nibbles(block, 0, step, v));
  }
  /// The codebook is doubled, so the step is 2^(exponent - 128). The two subnormal ones count as zero.
  TANDEM_INLINE static Affine affine(const std::byte* block, size_t v) {
    const Bits exponents = load_bytes(block + 16 * kPanelRows + v * kLanes);
    return step_only(Floats((larger_of(exponents, splat_bits(1)) - 1) << 23));
  }
};

/// A format of its own, since a block has two groups.
struct Q20 {
  using Scheme = GroupScheme<Passes::Whole, 1>;
  static constexpr size_t kBlockBytes = 18;
  static constexpr size_t kBytes = kBlockBytes * kSlabGroups / 2;
  static constexpr size_t kPeriod = 1;

  TANDEM_INLINE static Bits codes(const std::byte* slab, size_t group, size_t /*plane*/, size_t step, size_t v) {
    return byte_field(packed_word(slab + group / 2 * kBlockBytes * kPanelRows, group % 2 * 2 + step / 4, v),
                      step % 4 * 2, 2);
  }

  TANDEM_INLINE static void scales(const std::byte* slab, size_t groups, GroupScales& out) {
    for (size_t group = 0; group < groups; group += 2, slab += kBlockBytes * kPanelRows) {
#pragma GCC unroll 4
      for (size_t v = 0; v < kPanelVectors; ++v)
        out.groups[group][v] = out.groups[group + 1][v] = step_only(packed_half(slab, 4, v));
    }
  }
};

}  // namespace

bool multiply_group_scaled(quant::Type type, const PanelProduct& product, Units units) {
  switch (type) {
    case quant::Type::Q2_0: return multiply_integers<Q20>(product, units);
    case quant::Type::Q4_0: return multiply_integers<Blocks<Q40>>(product, units);
    case quant::Type::Q4_1: return multiply_integers<Blocks<Q41>>(product, units);
    case quant::Type::Q5_0: return multiply_integers<Blocks<Q50>>(product, units);
    case quant::Type::Q5_1: return multiply_integers<Blocks<Q51>>(product, units);
    case quant::Type::Q8_0: return multiply_integers<Blocks<Q80>>(product, units);
    case quant::Type::IQ4_NL: return multiply_integers<Blocks<Iq4Nl>>(product, units);
    case quant::Type::MXFP4: return multiply_integers<Blocks<Mxfp4>>(product, units);
    default: return false;
  }
}

}  // namespace tandem::cpu::TANDEM_ISA

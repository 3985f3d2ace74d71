#pragma once

#include "compute/cpu/kernels/prefetch.h"
#include "compute/cpu/kernels/vector_math.h"
#include "weights/quant/whole_codes.h"

/// What the tiles of the integer products share. integer_product.h walks them over a panel.
///
/// A weight format turns a packed slab into small unsigned codes, four neighbouring columns to a lane. Those meet four
/// broadcast activations, and are summed in 16 bits for as long as that cannot overflow, or with dot products in 32
/// bits for as long as one scale lasts: one pass. A format has
///   kBytes (for one row of a slab), kPeriod (the groups after which its shifts repeat),
///   Scheme (SlabScheme or GroupScheme),
///   codes(slab, group, plane, step, vector), and scales(slab, groups, out).
namespace tandem::cpu::TANDEM_ISA {

inline constexpr size_t kGroupSteps = kGroupColumns / 4;

/// How a group's 32 columns are summed.
enum class Passes {
  Whole,          ///< Codes below 16, or any with dot products: one pass.
  Halves,         ///< Codes below 32: a pass for each 16 columns.
  CentredHalves,  ///< Codes below 64, less 32: as Halves, starting from SlabScaled::centring.
  WideHalves,     ///< Codes below 128, less 64: as CentredHalves, but always summed in 32 bits.
  Planes,         ///< 8-bit codes: a pass for the low nibbles and one for the high.
  Signed,         ///< Signed 8-bit codes: their magnitudes meet activations that take their signs. Summed in 32 bits.
};

inline constexpr Passes kFiveBitPasses = kHasDots ? Passes::Whole : Passes::Halves;
inline constexpr Passes kEightBitPasses = kHasDots ? Passes::Whole : Passes::Planes;
inline constexpr int kEightBitCentre = kHasSignedDots ? 0 : 128;

/// What a pass's first sums subtract from each code.
template <Passes P>
inline constexpr uint16_t kCentreOf = P == Passes::CentredHalves ? 32
                                      : P == Passes::WideHalves  ? 64
                                                                 : 0;

template <Passes P>
struct PassShape {
  static constexpr size_t kCount = P == Passes::Whole || P == Passes::Signed ? 1 : 2;
  static constexpr size_t kPlanes = P == Passes::Planes ? 2 : 1;
  static constexpr size_t kSteps = kGroupSteps * kPlanes / kCount;
  static constexpr bool kIsWide = kHasDots || P == Passes::WideHalves || P == Passes::Signed;
};

/// Word `index` of each of a vector's rows, in a block that pack_panel() has interleaved.
TANDEM_INLINE Bits packed_word(const std::byte* block, size_t index, size_t vector) {
  return load<Bits>(block + (index * kPanelVectors + vector) * sizeof(Bits));
}

/// A function from an index to packed_word() at `first` + index.
TANDEM_INLINE auto packed_words(const std::byte* block, size_t first, size_t vector) {
  return [=](size_t index) TANDEM_INLINE_LAMBDA { return packed_word(block, first + index, vector); };
}

/// The half-precision scale that follows a block's `words` interleaved words.
TANDEM_INLINE Floats packed_half(const std::byte* block, size_t words, size_t vector) {
  return load_halves(block + words * kPanelVectors * sizeof(Bits) + vector * kLanes * 2);
}

/// Converts the half in each lane's low word.
TANDEM_INLINE Floats low_half(Bits words) {
  uint16_t halves[kLanes];
  store_words(halves, words & 0xFFFF);
  return load_halves(halves);
}

/// `count` bits of each byte, from bit `first` up.
TANDEM_INLINE Bits byte_field(Bits bytes, size_t first, uint32_t count) {
  const auto from = static_cast<uint32_t>(first);
  const uint32_t mask = ((1U << count) - 1) * 0x01010101U;
  if (!__builtin_constant_p(from)) return bytes >> splat_bits(from) & mask;
  return bytes >> from & mask;
}

/// Calls `action(group)` for each group of a slab. Unrolling `Period` at a time makes a format's shifts constant, which
/// saves some of them.
template <size_t Period, class Action>
TANDEM_INLINE void for_each_group(size_t groups, const Action& action) {
  constexpr size_t kStride = kUnrollsGroups ? Period : 1;
#pragma GCC unroll 1
  for (size_t round = 0; round < groups / kStride; ++round) {
#pragma GCC unroll 4
    for (size_t i = 0; i < kStride; ++i) action(round * kStride + i);
  }
}

/// The nibbles of a 32-column block that has its first 16 columns in the low ones, from word `first` on.
TANDEM_INLINE Bits split_nibbles(const std::byte* block, size_t first, size_t step, size_t vector) {
  return byte_field(packed_word(block, first + step % 4, vector), step / 4 * 4, 4);
}

/// A signed 16-entry codebook, shifted up to be unsigned, as one or two planes of codes.
template <Passes P, int Shift>
struct Codebook {
  uint8_t planes[PassShape<P>::kPlanes][16] = {};

  template <class Values>
  consteval explicit Codebook(const Values& values) {
    for (size_t i = 0; i < 16; ++i) {
      const auto code = static_cast<uint8_t>(values[i] + Shift);
      planes[0][i] = P == Passes::Planes ? code & 15 : code;
      if constexpr (P == Passes::Planes) planes[1][i] = code >> 4;
    }
  }
};

/// Takes codes straight from a packed slab, for a few tokens. It prefetches as it goes.
template <class Format>
struct PackedCodes {
  static constexpr size_t kPeriod = Format::kPeriod;
  static constexpr size_t kVectors = kPanelVectors;
  const std::byte* slab;
  const std::byte* ahead;
  size_t stream_gap = 0;  ///< If not 0, `ahead` is the first of kStreams pieces.

  TANDEM_INLINE Bits get(size_t group, size_t plane, size_t step, size_t vector) const {
    return Format::codes(slab, group, plane, step, vector);
  }

  TANDEM_INLINE void begin_group(size_t group) const {
    constexpr size_t kGroupBytes = Format::kBytes * kPanelRows / kSlabGroups;
    if (stream_gap == 0) return prefetch<kGroupBytes>(ahead + group * kGroupBytes);
    prefetch<kGroupBytes / kStreams, kStreams>(ahead + group * (kGroupBytes / kStreams), stream_gap);
    prefetch<kGroupBytes>(slab + group * kGroupBytes + kSecondLevelDistance);
  }

  // Only Passes::Signed uses these.
  TANDEM_INLINE Bits signs(size_t group, size_t step, size_t vector) const { return get(group, 0, step, vector); }
  TANDEM_INLINE Bits magnitudes(size_t group, size_t step, size_t vector) const {
    return with_signs_of(signs(group, step, vector), signs(group, step, vector));
  }
  TANDEM_INLINE static Bits apply_signs(Bits activations, Bits codes) { return with_signs_of(activations, codes); }
  TANDEM_INLINE static Bits shortfall(size_t /*group*/, size_t /*vector*/) { return Bits{}; }
};

/// A slab's codes unpacked once, for many tokens.
template <Passes P>
struct UnpackedCodes {
  Bits codes[kSlabGroups][PassShape<P>::kPlanes][kGroupSteps][kPanelVectors];

  template <class Format>
  TANDEM_INLINE void unpack(const std::byte* slab, size_t groups) {
    for_each_group<Format::kPeriod>(groups, [&](size_t group) TANDEM_INLINE_LAMBDA {
#pragma GCC unroll 64
      for (size_t i = 0; i < PassShape<P>::kPlanes * kGroupSteps * kPanelVectors; ++i) {
        const size_t plane = i / kPanelVectors / kGroupSteps;
        const size_t step = i / kPanelVectors % kGroupSteps;
        codes[group][plane][step][i % kPanelVectors] = Format::codes(slab, group, plane, step, i % kPanelVectors);
      }
    });
  }
};

/// An activation takes a negative code's sign by an exclusive or, which more of a core's ports can do than
/// with_signs_of(). That gives -x - 1, so each such product falls short by the code's magnitude.
template <>
struct UnpackedCodes<Passes::Signed> {
  Bits codes[kSlabGroups][2][kGroupSteps][kPanelVectors];  ///< The magnitudes, then masks of the negative codes.
  Bits shortfalls[kSlabGroups][kPanelVectors];

  template <class Format>
  TANDEM_INLINE void unpack(const std::byte* slab, size_t groups) {
    for (size_t i = 0; i < groups * kPanelVectors; ++i) {
      const size_t group = i / kPanelVectors;
      const size_t v = i % kPanelVectors;
      Words negated{};
#pragma GCC unroll 8
      for (size_t step = 0; step < kGroupSteps; ++step) {
        const Bits signs = Format::codes(slab, group, 0, step, v);
        const Bits magnitudes = codes[group][0][step][v] = with_signs_of(signs, signs);
        const Bits masks = codes[group][1][step][v] = Bits(SignedBytes(signs) < 0);
        negated += multiply_bytes(magnitudes, masks);
      }
      shortfalls[group][v] = Bits(multiply_words(negated, splat_bits(0xFFFFFFFF)));
    }
  }
};

/// Takes codes from the unpacked slabs of `Panels` panels, and prefetches `AheadBytes` of activations as it goes.
template <Passes P, size_t Panels, size_t AheadBytes>
struct CachedCodes {
  static constexpr size_t kPeriod = 1;
  static constexpr size_t kVectors = Panels * kPanelVectors;
  const UnpackedCodes<P>* panels;
  const std::byte* ahead;

  TANDEM_INLINE Bits get(size_t group, size_t plane, size_t step, size_t vector) const {
    return panels[vector / kPanelVectors].codes[group][plane][step][vector % kPanelVectors];
  }
  TANDEM_INLINE void begin_group(size_t group) const {
    prefetch<AheadBytes / kSlabGroups>(ahead + group * (AheadBytes / kSlabGroups));
  }

  TANDEM_INLINE Bits signs(size_t group, size_t step, size_t vector) const { return get(group, 1, step, vector); }
  TANDEM_INLINE Bits magnitudes(size_t group, size_t step, size_t vector) const { return get(group, 0, step, vector); }
  TANDEM_INLINE static Bits apply_signs(Bits activations, Bits masks) { return activations ^ masks; }
  TANDEM_INLINE Bits shortfall(size_t group, size_t vector) const {
    return panels[vector / kPanelVectors].shortfalls[group][vector % kPanelVectors];
  }
};

/// A tile's tokens.
template <class Slab>
struct TileTokens {
  const Slab* x;
  float* sums;
  size_t panel_stride;  ///< From a token's sums for one panel to those for the next.

  TANDEM_INLINE float* out(size_t token, size_t vector) const {
    return sums + vector / kPanelVectors * panel_stride + token * kPanelRows + vector % kPanelVectors * kLanes;
  }
};

/// Adds codes * activations to a pass's sums, which are 16 bits for each pair of columns, or in a wide pass 32 bits for
/// all four. `activations(vector)` gives those that meet each vector of codes.
template <Passes P, size_t Vectors, class Activations>
TANDEM_INLINE void add_products(Bits (&sums)[Vectors], const Bits (&codes)[Vectors], const Activations& activations) {
  Bits products[Vectors];
#pragma GCC unroll 4
  for (size_t v = 0; v < Vectors; ++v) {
    if constexpr (kHasDots) {
      sums[v] = add_byte_dots(sums[v], codes[v], activations(v));
    } else {
      products[v] = Bits(multiply_bytes(codes[v], activations(v)));
      if constexpr (PassShape<P>::kIsWide)
        products[v] = Bits(multiply_words(Words(products[v]), splat_bits(0x00010001)));
    }
  }
  if constexpr (!kHasDots) {
    keep_in_registers(products);
#pragma GCC unroll 4
    for (size_t v = 0; v < Vectors; ++v) {
      sums[v] = PassShape<P>::kIsWide ? sums[v] + products[v] : Bits(Words(sums[v]) + Words(products[v]));
    }
  }
  keep_in_registers(sums);
}

/// A pass's sums in 32 bits, times a scale that is in both words.
template <Passes P>
TANDEM_INLINE Ints scale_sums(Bits sums, Bits scale) {
  return PassShape<P>::kIsWide ? Ints(sums) * (Ints(scale) >> 16) : multiply_words(Words(sums), scale);
}

template <Passes P, class Slab>
TANDEM_INLINE Bits first_sums(const Slab& x, size_t half) {
  if constexpr (P == Passes::CentredHalves || P == Passes::WideHalves) {
    const Bits centring = broadcast_four_bytes(x.centring[half]);
    const Bits factors = splat_bits(P == Passes::WideHalves ? 0x00020002 : 0x00010001);
    return PassShape<P>::kIsWide ? Bits(multiply_words(Words(centring), factors)) : centring;
  }
  return Bits{};
}

template <Passes P, size_t Tokens, class Codes, class Slab>
TANDEM_INLINE void sum_pass(const Codes& codes, const Slab* x, size_t group, size_t pass,
                            Bits (&sums)[Tokens][Codes::kVectors]) {
  using Shape = PassShape<P>;
  constexpr bool kIsSigned = P == Passes::Signed;
  const auto* bytes = reinterpret_cast<const std::byte*>(x) + offsetof(Slab, codes) + group * kGroupColumns;
  // Or the compiler indexes each load by two registers, and keeps one plane's broadcasts for the next on the stack.
  asm volatile("" : "+r"(bytes));
#pragma GCC unroll 8
  for (size_t i = 0; i < Shape::kSteps; ++i) {
    const size_t step = (pass * Shape::kSteps + i) % kGroupSteps;
    Bits weights[Codes::kVectors];
    Bits signs[Codes::kVectors];
#pragma GCC unroll 4
    for (size_t v = 0; v < Codes::kVectors; ++v) {
      if constexpr (kIsSigned) {
        weights[v] = codes.magnitudes(group, step, v);
        signs[v] = codes.signs(group, step, v);
      } else {
        weights[v] = codes.get(group, pass % Shape::kPlanes, step, v);
      }
    }
    keep_in_registers(weights);
    if constexpr (kIsSigned) keep_in_registers(signs);
#pragma GCC unroll 8
    for (size_t t = 0; t < Tokens; ++t) {
#pragma GCC unroll 4
      for (size_t v = 0; v < Codes::kVectors && i == 0; ++v) {
        if constexpr (kIsSigned) {
          sums[t][v] = codes.shortfall(group, v);
        } else {
          sums[t][v] = first_sums<P>(x[t], 2 * group + pass);
        }
      }
      const Bits four = broadcast_four_bytes(bytes + t * sizeof(Slab) + 4 * step);
      add_products<P>(sums[t], weights, [&]([[maybe_unused]] size_t v) TANDEM_INLINE_LAMBDA {
        if constexpr (kIsSigned) {
          return Codes::apply_signs(four, signs[v]);
        } else {
          return four;
        }
      });
    }
  }
}

}  // namespace tandem::cpu::TANDEM_ISA

#pragma once

#include "compute/cpu/kernels/simd.h"

namespace tandem::cpu::TANDEM_ISA {

inline constexpr size_t kCacheLine = 64;
inline constexpr float kInfinity = __builtin_inff();

/// Adding this rounds a small float to the nearest integer, which lands in the low bits.
inline constexpr float kRounder = 0x1.8p23F;

TANDEM_INLINE Ints round_to_ints(Floats values) { return Ints(Bits(values + kRounder) - Bits(splat(kRounder))); }

/// Loads up to a vector's worth, and fills the other lanes.
TANDEM_INLINE Floats load_up_to(const float* source, size_t count, float filler) {
  if (count >= kLanes) return load<Floats>(source);
  Floats values = splat(filler);
  for (size_t i = 0; i < count; ++i) values[i] = source[i];
  return values;
}

TANDEM_INLINE void store_up_to(float* destination, size_t count, Floats values) {
  if (count >= kLanes) return store(destination, values);
  for (size_t i = 0; i < count; ++i) destination[i] = values[i];
}

template <class Vector>
TANDEM_INLINE auto sum_of_lanes(Vector v) {
  const auto eight = [&](size_t i) TANDEM_INLINE_LAMBDA {
    return ((v[i] + v[i + 4]) + (v[i + 2] + v[i + 6])) + ((v[i + 1] + v[i + 5]) + (v[i + 3] + v[i + 7]));
  };
  if constexpr (kLanes == 4) return (v[0] + v[2]) + (v[1] + v[3]);
  return kLanes == 8 ? eight(0) : eight(0) + eight(kLanes - 8);
}

template <class Vector>
TANDEM_INLINE auto largest_lane(Vector values) {
  auto largest = values[0];
  for (size_t i = 1; i < kLanes; ++i) largest = values[i] > largest ? values[i] : largest;
  return largest;
}

/// exp(x), within two units in the last place. Below e^-60 it gives zero, so that products with it are never subnormal,
/// which is slow on many processors.
TANDEM_INLINE Floats exponential(Floats x) {
  constexpr float kLowest = -60;
  const auto too_small = Bits(Ints(x - kLowest) >> 31) & ~Bits(x != x);  // NOLINT(misc-redundant-expression): NaN
  x = smaller_of(splat(87), larger_of(splat(kLowest), x));
  const Floats shifted = multiply_add(x, splat(1.44269504F), splat(kRounder));
  const Floats doublings = shifted - kRounder;
  // ln 2 in two parts, the first short enough for its product to be exact.
  const Floats rest = multiply_add(doublings, splat(2.12194440e-4F), multiply_add(doublings, splat(-0.693359375F), x));
  Floats series = splat(1.0F / 5040);
  constexpr float kTaylor[] = {1.0F / 720, 1.0F / 120, 1.0F / 24, 1.0F / 6, 0.5F, 1, 1};
#pragma GCC unroll 7
  for (const float coefficient : kTaylor) series = multiply_add(series, rest, splat(coefficient));
  return Floats(Bits(series * Floats((Bits(shifted) + 127) << 23)) & ~too_small);
}

TANDEM_INLINE Floats times_sigmoid(Floats x, Floats gate) { return x / (1.0F + exponential(-gate)); }

struct Exponentiated {
  float peak;
  float total;
};

/// Writes exp(value - the highest) over the values.
inline Exponentiated exponentiate_from_peak(float* values, size_t count) {
  Floats peaks = splat(-kInfinity);
  for (size_t i = 0; i < count; i += kLanes) peaks = larger_of(peaks, load_up_to(values + i, count - i, -kInfinity));
  const float peak = largest_lane(peaks);
  Floats totals{};
  for (size_t i = 0; i < count; i += kLanes) {
    const Floats weights = exponential(load_up_to(values + i, count - i, -kInfinity) - peak);
    store_up_to(values + i, count - i, weights);
    totals += weights;
  }
  return {peak, sum_of_lanes(totals)};
}

}  // namespace tandem::cpu::TANDEM_ISA

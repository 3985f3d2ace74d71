#pragma once

#include <utility>

#include "compute/cpu/kernels/simd.h"
#include "compute/ops/glu.h"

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

/// Lane i takes lane i ^ Distance.
template <size_t Distance, class Vector, size_t... Lane>
TANDEM_INLINE Vector swap_lanes(Vector v, std::index_sequence<Lane...> /*lanes*/) {
#if defined(__clang__)
  return __builtin_shufflevector(v, v, (Lane ^ Distance)...);
#else
  return __builtin_shuffle(v, Bits{(Lane ^ Distance)...});  // g++ has the other builtin only from version 12.
#endif
}

/// Combines all lanes in a tree. The order of its levels is part of the results' bits.
template <class Vector, class Combine>
TANDEM_INLINE auto combine_lanes(Vector v, const Combine& combine) {
  constexpr std::make_index_sequence<kLanes> kAll;
  if constexpr (kLanes >= 8) v = combine(v, swap_lanes<4>(v, kAll));
  v = combine(v, swap_lanes<2>(v, kAll));
  v = combine(v, swap_lanes<1>(v, kAll));
  if constexpr (kLanes == 16) v = combine(v, swap_lanes<8>(v, kAll));
  return v[0];
}

template <class Vector>
TANDEM_INLINE auto sum_of_lanes(Vector values) {
  return combine_lanes(values, [](Vector a, Vector b) TANDEM_INLINE_LAMBDA { return a + b; });
}

template <class Vector>
TANDEM_INLINE auto largest_lane(Vector values) {
  return combine_lanes(values, [](Vector a, Vector b) TANDEM_INLINE_LAMBDA { return larger_of(b, a); });
}

/// Replaces each x with exp(x), within two units in the last place. Below e^-60 it gives zero, so that products with it
/// are never subnormal, which is slow on many processors. The vectors go in step, since each is one long chain.
template <size_t N>
TANDEM_INLINE void exponentials(Floats (&values)[N]) {
  constexpr float kLowest = -60;
  Floats power[N], rest[N];
#pragma GCC unroll 4
  for (size_t i = 0; i < N; ++i) {
    const Floats x = smaller_of(splat(87), larger_of(splat(kLowest), values[i]));
    const Floats shifted = multiply_add(x, splat(1.44269504F), splat(kRounder));
    const Floats doublings = shifted - kRounder;
    // ln 2 in two parts, the first short enough for its product to be exact.
    rest[i] = multiply_add(doublings, splat(2.12194440e-4F), multiply_add(doublings, splat(-0.693359375F), x));
    power[i] = Floats((Bits(shifted) + 127) << 23 & ~Bits(values[i] < kLowest));
    values[i] = splat(1.0F / 5040);
  }
  constexpr float kTaylor[] = {1.0F / 720, 1.0F / 120, 1.0F / 24, 1.0F / 6, 0.5F, 1, 1};
#pragma GCC unroll 7
  for (const float coefficient : kTaylor) {
#pragma GCC unroll 4
    for (size_t i = 0; i < N; ++i) values[i] = multiply_add(values[i], rest[i], splat(coefficient));
  }
#pragma GCC unroll 4
  for (size_t i = 0; i < N; ++i) values[i] *= power[i];
}

TANDEM_INLINE Floats exponential(Floats x) {
  Floats one[1] = {x};
  exponentials(one);
  return one[0];
}

TANDEM_INLINE Floats times_sigmoid(Floats x, Floats gate) { return x / (1.0F + exponential(-gate)); }

TANDEM_INLINE Floats tanh_gelu(Floats x) {
  return times_sigmoid(x, x * multiply_add(x * x, splat(ops::kGeluCubic), splat(ops::kGeluLinear)));
}

/// Whole runs of this many vectors need no test for their ends, and give the core independent chains.
inline constexpr size_t kRun = 4;

/// The highest of the values and `least`.
inline float peak_of(const float* values, size_t count, float least = -kInfinity) {
  const size_t in_runs = count / (kRun * kLanes) * kRun * kLanes;
  Floats peaks = splat(least);
  for (size_t i = 0; i < in_runs; i += kRun * kLanes) {
    const auto at = [&](size_t vector) TANDEM_INLINE_LAMBDA { return load<Floats>(values + i + vector * kLanes); };
    peaks = larger_of(peaks, larger_of(larger_of(at(0), at(1)), larger_of(at(2), at(3))));
  }
  for (size_t i = in_runs; i < count; i += kLanes)
    peaks = larger_of(peaks, load_up_to(values + i, count - i, -kInfinity));
  return largest_lane(peaks);
}

/// Writes exp(value - peak) over the values, and returns their sum.
inline float exponentiate_from(float peak, float* values, size_t count) {
  const size_t in_runs = count / (kRun * kLanes) * kRun * kLanes;
  Floats totals{};
  for (size_t first = 0; first < in_runs; first += kRun * kLanes) {
    Floats run[kRun];
#pragma GCC unroll 4
    for (size_t i = 0; i < kRun; ++i) run[i] = load<Floats>(values + first + i * kLanes) - peak;
    exponentials(run);
#pragma GCC unroll 4
    for (size_t i = 0; i < kRun; ++i) {
      store(values + first + i * kLanes, run[i]);
      totals += run[i];
    }
  }
  for (size_t i = in_runs; i < count; i += kLanes) {
    const Floats weights = exponential(load_up_to(values + i, count - i, -kInfinity) - peak);
    store_up_to(values + i, count - i, weights);
    totals += weights;
  }
  return sum_of_lanes(totals);
}

}  // namespace tandem::cpu::TANDEM_ISA

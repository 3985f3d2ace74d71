#include "compute/cpu/kernels/entry_points.h"
#include "compute/cpu/kernels/vector_math.h"

namespace tandem::cpu::TANDEM_ISA {
namespace {

constexpr float kLargestCode = 127;

struct Scale {
  float step;
  float inverse;
};

/// Magnitudes are compared as integers, where NaN is the largest: it then reaches the result and is reported.
Scale scale_for(const float* values, size_t count) {
  Bits peaks{};
  for (size_t i = 0; i < count; i += kLanes) peaks = larger_of(peaks, load<Bits>(values + i) & 0x7FFFFFFF);
  const uint32_t bits = largest_lane(peaks);
  const auto peak = load<float>(&bits);
  return {peak / kLargestCode, peak > 1e-35F ? kLargestCode / peak : 0};
}

/// Stores a group's codes, and returns the sums of their pairs.
TANDEM_INLINE Words encode_group(const float* values, float inverse, int8_t* codes) {
  Ints rounded[4];
#pragma GCC unroll 4
  for (size_t i = 0; i < 4; ++i) rounded[i] = round_to_ints(load<Floats>(values + i * kLanes) * inverse);
  const Bits bytes = pack_bytes(rounded);
  store(codes, bytes);
  return multiply_bytes(splat_bits(0x01010101), bytes);
}

void encode_slab(const float* values, SlabScaled& slab) {
  const Scale scale = scale_for(values, kSlabColumns);
  slab.scale = scale.step;
  for (size_t group = 0; group < kSlabGroups; ++group) {
    int16_t pairs[2][4][2];
    store(pairs, encode_group(values + group * kGroupColumns, scale.inverse, slab.codes + group * kGroupColumns));
    int total = 0;
#pragma GCC unroll 4
    for (size_t i = 0; i < 4; ++i) {
      const auto& half = pairs[i / 2];
      const int sum = half[0][i % 2] + half[1][i % 2] + half[2][i % 2] + half[3][i % 2];
      slab.centring[2 * group + i / 2][i % 2] = static_cast<int16_t>(-32 * sum);
      total += sum;
    }
    slab.group_sums[group] = static_cast<int16_t>(total);
  }
}

void encode_groups(const float* values, size_t groups, GroupScaled& slab) {
  for (size_t group = 0; group < groups; ++group, values += kGroupColumns) {
    const Scale scale = scale_for(values, kGroupColumns);
    const Words pairs = encode_group(values, scale.inverse, slab.codes + group * kGroupColumns);
    slab.scales[group] = scale.step;
    slab.sums[group] = sum_of_lanes(multiply_words(pairs, splat_bits(0x00010001)));
  }
}

}  // namespace

void encode(Encoding encoding, const float* values, size_t columns, std::byte* slabs, size_t slab_stride) {
  for (size_t first = 0; first < columns; first += kSlabColumns, slabs += slab_stride) {
    const size_t count = smaller(kSlabColumns, columns - first);
    switch (encoding) {
      case Encoding::Float: __builtin_memcpy(slabs, values + first, count * sizeof(float)); break;
      case Encoding::SlabScaled: encode_slab(values + first, *reinterpret_cast<SlabScaled*>(slabs)); break;
      case Encoding::GroupScaled:
        encode_groups(values + first, count / kGroupColumns, *reinterpret_cast<GroupScaled*>(slabs));
        break;
    }
  }
}

}  // namespace tandem::cpu::TANDEM_ISA

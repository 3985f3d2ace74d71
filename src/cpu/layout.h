#pragma once

#include <cstddef>
#include <cstdint>

/// How weights, activations and KV lie in memory. The layouts are the same for every instruction set.
///
/// Kernels put one output in each vector lane and walk along the summed dimension. No sum crosses lanes, so an
/// output's float operations come in one order whatever the batch size, the tile shape or the number of threads.
namespace tandem::cpu {

/// Matrices are cut into panels of this many rows, and KV into strips of this many keys or value channels.
inline constexpr size_t kPanelRows = 16;

/// Products advance by slabs of this many columns, each of eight groups.
inline constexpr size_t kSlabColumns = 256;
inline constexpr size_t kGroupColumns = 32;
inline constexpr size_t kSlabGroups = kSlabColumns / kGroupColumns;

/// The form in which a weight type takes its activations.
enum class Encoding { Float, SlabScaled, GroupScaled };

struct FloatSlab {
  float values[kSlabColumns];
};

/// 8-bit activations with one scale, for weights with 256-value blocks.
struct alignas(32) SlabScaled {
  int8_t codes[kSlabColumns];
  /// For each 16 codes, -32 times the sums of their even and their odd pairs. A 16-bit accumulator that starts from
  /// these ends as if 6-bit weights had been centred on zero, and so holds four products without overflow.
  int16_t centring[2 * kSlabGroups][2];
  int16_t group_sums[kSlabGroups];
  float scale;
};

/// 8-bit activations with a scale for each group, for weights with 32-value blocks.
struct alignas(32) GroupScaled {
  int8_t codes[kSlabColumns];
  float scales[kSlabGroups];
  int32_t sums[kSlabGroups];
};

/// Attention is computed in chunks of keys that start at multiples of this position, and merged in order.
inline constexpr size_t kChunkKeys = 256;

}  // namespace tandem::cpu
